"""The findings for results that an import can't keep, which only `lossy` accepts."""

from collections.abc import Sequence

from nntypes._plumbing.wording import printable
from nntypes.errors import Diagnostic, Rule
from nntypes.ir.core import Node
from nntypes.ir.infinities import observed_clamps
from nntypes.ir.source import FileOperator
from nntypes.rules import IMPORT_DIFFERS


def difference(cause: str, detail: str, advice: str, rule: Rule = IMPORT_DIFFERS) -> Diagnostic:
    """A finding that some inputs give other results. Its advice ends with the flag."""
    return rule.because(cause, detail, f"{advice} Or accept that with --lossy (lossy=True).")


def note_observed_clamps(operators: Sequence[FileOperator], nodes: Sequence[Node]) -> None:
    """Add a difference to each operator at which it matters that NNAPI gives no infinity.

    `nodes` are those of the operators, in the order in which they run.
    """
    owners = {node: operator for operator in operators for node in operator.nodes}
    for clamp, observer in observed_clamps(nodes):
        operator, reader = owners[clamp], owners[observer]
        found = difference(
            "NNAPI's arithmetic stops at the largest float, where the file's gives an infinity",
            f"operator {reader.index} ({printable(reader.name)}) can tell the two apart",
            "Keep the result finite, as by testing or bounding a divisor before the division.",
        )
        operator.warnings = list(dict.fromkeys([*operator.warnings, found]))
