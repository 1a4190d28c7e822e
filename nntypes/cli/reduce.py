"""`nntypes reduce`."""

from argparse import Namespace

from nntypes._plumbing.wording import count, near_miss, quote
from nntypes.cli import OK
from nntypes.cli.files import InputFile, is_stdout, title_of, write_output
from nntypes.cli.terminal import print_lines
from nntypes.errors import FormatError
from nntypes.hal.base import ModelBase
from nntypes.hal.json.pool_files import holding_own_pools
from nntypes.hal.json.writing import dump, dumps
from nntypes.reports.reference import RULES
from nntypes.testing.predicates import breaks_rule, fails_command
from nntypes.testing.reduction import reduce


def execute(options: Namespace) -> int:
    """Shrink one model, and write the result as readable JSON."""
    if bool(options.rule) == bool(options.test):
        raise FormatError("give either --rule RULE, or -- and then a command with {} in it")
    if options.rule and options.rule not in RULES:
        raise FormatError(f"there is no rule {quote(options.rule)}{near_miss(options.rule, RULES)}")
    keep = breaks_rule(options.rule) if options.rule else fails_command(options.test)
    with InputFile.model_in(options).named_in_errors() as file:
        model = holding_own_pools(file.model_to_run()[0])
    small = reduce(model, keep)
    if to_stdout := is_stdout(options.output):
        write_output(None, dumps(small, readable=True).encode())
    else:
        dump(small, options.output, readable=True)
    name = "standard output" if to_stdout else title_of(options.output)
    words = f", with {_operations(small):,} of {count(_operations(model), 'operation')}."
    print_lines([["Wrote ", (name, "bold"), words]], to_stderr=to_stdout)
    return OK


def _operations(model: ModelBase) -> int:
    return sum(len(graph.operations) for _, graph in model.subgraphs())
