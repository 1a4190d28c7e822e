"""The offer of `nntypes fix`, which is made only where it is known to gain something."""

import math
from argparse import Namespace

from nntypes.cli import suggestions
from nntypes.cli.layout import wrapped
from nntypes.cli.terminal import Line
from nntypes.reports.fix_forecast import forecast, is_worth_forecasting
from nntypes.reports.reading import Reading
from nntypes.reports.release_table import entry_points, outcome_words, passes


def fix_offer(reading: Reading, path: str, options: Namespace) -> list[Line]:
    """Lines on what `fix` gains for a .tflite file on the command's target."""
    if not is_worth_forecasting(reading, options.target):
        return [["The fix command may mend this. Trying that here would take too long."]]
    fixed = forecast(reading, options.target, options.lossy)
    if fixed is None:
        hint = "" if options.lossy or not _is_quantized(reading) else " exact"
        return [
            [
                f"The fix command has no{hint} rewrite that helps here."
                + " --lossy looks further." * bool(hint)
            ]
        ]
    graphs = entry_points(fixed.after, options.signature)
    worst = min(graphs, key=lambda graph: (graph.whole, graph.multiply_add_share))
    flags = ["--target", suggestions.target_as_given(options), *["--lossy"] * options.lossy]
    # Without a share that it reaches, the command would write its file and then exit 1.
    if not worst.whole and passes(graphs, 0):
        flags += ["--min-share", str(math.floor(worst.multiply_add_share * 100))]
    output = suggestions.new_file(path, "fixed", ".tflite")
    gain = "makes it whole" if worst.whole else f"improves it ({outcome_words(worst)})"
    command = suggestions.command("fix", path, options, *flags, output=output)
    return [*wrapped(f"This {gain}:", "", "bold green"), [f"  {command}"]]


def _is_quantized(reading: Reading) -> bool:
    graphs = reading.tflite.subgraphs if reading.tflite else ()
    return any(tensor.quantization.scales for graph in graphs for tensor in graph.tensors)
