"""What a model's owner should know of an import as a whole."""

import math

from nntypes._plumbing.wording import count, series, sizes
from nntypes.errors import Diagnostic
from nntypes.formats.refusal import FIX_SIZES
from nntypes.formats.tflite.format.records import Subgraph
from nntypes.formats.tflite.importer.state import GraphImport, Held
from nntypes.ir.arrays import dtype_of
from nntypes.ir.patterns.failures import fixed, ranked
from nntypes.rules import IMPORT_NOTE


def file_warnings(scope: GraphImport, graph: Subgraph) -> list[Diagnostic]:
    """What concerns the main graph as a whole."""
    tensors, notes = scope.tensors, []
    growth = sum(
        math.prod(fixed(ranked(narrow))) * (4 - dtype_of(narrow.type).itemsize)
        for narrow in scope.whole.widened
    )
    if growth:
        notes.append(
            IMPORT_NOTE.because(
                "float16 and 8-bit weights that meet float activations became float32",
                f"the model grows by {count(growth, 'byte')}",
                "Quantize the activations too, to keep the weights small.",
            )
        )
    if opened := [tensors[i] for i in graph.inputs if None in tensors[i].signature]:
        notes.append(
            IMPORT_NOTE.because(
                "TFLite's delegate fixes open sizes when it is applied, unless its option "
                "allow_dynamic_dimensions is set, and few drivers take open sizes",
                series([f"{t.title} is {sizes(t.signature)}" for t in opened[:3]], "and"),
                FIX_SIZES,
            )
        )
    if scope.changed:
        notes.append(
            IMPORT_NOTE.because(
                "variables start from zero on every run, where TFLite keeps them between runs",
                f"{tensors[next(iter(scope.changed))].title} is the first of {len(scope.changed)}",
                "To carry state from one run to the next, make it an input and an output.",
            )
        )
    for index in graph.outputs:
        if tensors[index].type == "int64" and isinstance(scope.held.get(index), Held):
            cause = "an int64 output is int32 in NNAPI, with the same values"
            notes.append(IMPORT_NOTE.because(cause, tensors[index].title, "Export it as int32."))
    return notes
