"""The offer of `nntypes fix`, which is made only where it is known to gain something."""

import math
from argparse import Namespace

from nntypes.cli import suggestions
from nntypes.cli.screen_layout import wrapped
from nntypes.cli.terminal import Line
from nntypes.formats.model_file import ModelFile
from nntypes.hal.versions import HalVersion
from nntypes.lowering.targets.profile import DriverProfile
from nntypes.reports.fix_forecast import forecast, is_worth_forecasting
from nntypes.reports.release_table import entry_points, outcome_words, passes, worst_of


def fix_offer(
    reading: ModelFile, target: HalVersion | DriverProfile, spelling: str, options: Namespace
) -> list[Line]:
    """Lines on what `fix` gains for the command's model, on a target that is spelt so."""
    if not is_worth_forecasting(reading, target):
        return [["The fix command may help. Trying that here would take too long."]]
    after = forecast(reading, target, options.lossy)
    if after is None and not options.lossy and _is_quantized(reading):
        return [["The fix command has no exact rewrite that helps here. --lossy looks further."]]
    if after is None:
        return [["The fix command has no rewrite that helps here."]]
    graphs = entry_points(after, options.signature)
    worst, flags = worst_of(graphs), ["--target", spelling, *["--lossy"] * options.lossy]
    # Without a share that it reaches, the command would write its file and then exit 1.
    if not worst.whole and passes(graphs, 0):
        flags += ["--min-share", str(math.floor(worst.multiply_add_share * 100))]
    output = suggestions.new_file(options.model, "fixed", ".tflite")
    command = suggestions.command("fix", options.model, options, *flags, output=output)
    if reading.tflite:
        gain = "makes it whole" if worst.whole else f"improves it ({outcome_words(worst)})"
    else:
        gain = f"makes a .tflite file for TFLite's delegate ({outcome_words(worst)})"
    # Only `fix` itself runs the file, so only it can tell what a lossy rewrite costs.
    condition = ", if that costs little enough accuracy" * options.lossy
    return [*wrapped(f"This {gain}{condition}:", "", "bold green"), [f"  {command}"]]


def _is_quantized(reading: ModelFile) -> bool:
    graphs = reading.tflite.subgraphs if reading.tflite else ()
    return any(tensor.quantization.scales for graph in graphs for tensor in graph.tensors)
