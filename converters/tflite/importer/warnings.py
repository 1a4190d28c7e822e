"""Where TFLite's NNAPI delegate is stricter than NNAPI, so that an operator stays on the CPU."""

import math
from collections.abc import Iterator

from nntypes._plumbing.wording import count, series, sizes
from nntypes.converters.refusal import FIX_SIZES
from nntypes.converters.source import Note
from nntypes.converters.tflite.format.records import Subgraph
from nntypes.converters.tflite.importer.mapping import Mapping
from nntypes.converters.tflite.importer.operator_versions import NEWER_FEATURES, NEWEST_VERSION
from nntypes.converters.tflite.importer.state import GraphImport, Held
from nntypes.hal.catalog import OPERATION_SINCE, TYPE_FACTS
from nntypes.hal.versions import HalVersion
from nntypes.ir.arrays import dtype_of
from nntypes.ir.idioms.failures import USUAL_MAX_RANK, fixed, ranked

_V1_1, _V1_2, _V1_3 = HalVersion.V1_1, HalVersion.V1_2, HalVersion.V1_3

_FLOAT_ONLY = "ABS COS DIV ELU EXP LOG LOG_SOFTMAX POW REDUCE_PROD SIN SQRT SUM"
_NO_INT32 = "CONCATENATION PAD PADV2 SQUEEZE STRIDED_SLICE TRANSPOSE UNPACK"
_REFUSED_TYPES = {
    **dict.fromkeys(_FLOAT_ONLY.split(), ("uint8", "int8", "int32")),
    **dict.fromkeys(_NO_INT32.split(), ("int32", "bool")),
    **dict.fromkeys(("CAST", "RESHAPE", "EXPAND_DIMS"), ("bool",)),
}
_TAKES_FLOAT16 = ("ARG_MAX", "ARG_MIN", "CONCATENATION", "EXPAND_DIMS", "GATHER")
_TAKES_INT64_CONSTANTS = ("ARG_MAX", "ARG_MIN", "FILL")

_CONSTANT_INPUTS = {"RESHAPE": (1,), "TRANSPOSE": (1,), "TRANSPOSE_CONV": (0, 1), "FILL": (0,)}

# The oldest version on which the delegate takes an operator that older ones can express.
_SINCE = {
    "LSTM": _V1_1,
    "SVDF": _V1_1,
    "SQUARED_DIFFERENCE": _V1_1,
    "RESIZE_NEAREST_NEIGHBOR": _V1_2,
    "QUANTIZE": _V1_2,
    "CAST": _V1_2,
    "EXPAND_DIMS": _V1_2,
    "FILL": _V1_3,
    "PACK": _V1_3,
    "SPLIT_V": _V1_3,
    "UNPACK": _V1_3,
    "BATCH_MATMUL": HalVersion.AIDL_2,
    "REVERSE_V2": HalVersion.AIDL_3,
}

_Notes = Iterator[Note]


def delegate_warnings(op: Mapping) -> list[Note]:
    """Why the delegate would leave an imported operator to the CPU."""
    if not op.scope.is_main:
        return []
    if op.operator.is_custom or op.name not in NEWEST_VERSION:
        advice = "Run the imported model, or replace the operator with ones that the delegate maps."
        return [Note(f"TFLite's delegate does not map {op.name}", advice=advice)]
    if op.name == "DEQUANTIZE" and op.tensor(0).type == "float16" and op.input().is_constant:
        return []
    notes = [*_version(op), *_types(op), *_arguments(op)]
    for since, what in _late_features(op):
        if since.feature_level > _feature_level(op):
            cause = f"TFLite's delegate takes {what} only from Android {since.android}"
            notes.append(Note(cause, advice="Expect older phones to run it on the CPU."))
    return notes


def _refuses(what: str, detail: str, advice: str) -> Note:
    return Note(f"TFLite's delegate refuses {what}", detail, advice)


def _version(op: Mapping) -> _Notes:
    version, newest = op.operator.version, NEWEST_VERSION[op.name]
    if version > newest:
        detail = f"the file has version {version}"
        advice = "Keep this operator to float32, rank 4 and its plainest options."
        if known := NEWER_FEATURES.get(op.name, {}).get(version):
            feature, advice = known
            detail += f", for {feature}"
        yield _refuses(f"{op.name} above version {newest}", detail, advice)


def _types(op: Mapping) -> _Notes:
    source = op.tensor(1 if op.name in ("SPLIT", "SELECT") else 0)
    if source.type in _REFUSED_TYPES.get(op.name, ()) or (
        source.type == "float16" and op.name not in _TAKES_FLOAT16
    ):
        advice = "Keep this operator in float32."
        yield _refuses(f"{op.name} of {source.type}", f"{source.title} is {source.type}", advice)
    inputs = [op.tensor(i) for i in range(len(op.operator.inputs)) if op.has(i)]
    outputs = [op.output_tensor(i) for i in range(len(op.operator.outputs))]
    for tensor in [*([] if op.name in _TAKES_INT64_CONSTANTS else inputs), *outputs]:
        if tensor.type in ("int64", "int4"):
            advice = f"Use {'int32' if tensor.type == 'int64' else 'int8'} in its place."
            yield _refuses(f"{tensor.type} tensors", f"{tensor.title} is one", advice)
            break
    if op.name == "CAST" and outputs[0].type in ("bool", "float16"):
        yield _refuses(f"CAST to {outputs[0].type}", outputs[0].title, "Cast to float32 or int32.")
    if _is_hybrid(op) and ("RNN" in op.name or "SEQUENCE" in op.name or op.name == "SVDF"):
        yield _refuses(
            f"{op.name} with 8-bit weights", "", "Leave this layer's weights in float32."
        )
    if op.name in ("EMBEDDING_LOOKUP", "HASHTABLE_LOOKUP") and inputs[-1].type != "float32":
        yield _refuses(f"{op.name} of {inputs[-1].type}", inputs[-1].title, "Use a float32 table.")


def _arguments(op: Mapping) -> _Notes:
    name, result = op.name, op.output_tensor()
    for position in _CONSTANT_INPUTS.get(name, ()):
        if op.has(position) and op.tensor(position).record.data is None:
            detail = f"{op.tensor(position).title} is not stored in the file"
            yield _refuses(f"{name} with a computed argument", detail, FIX_SIZES)
    if name == "RESHAPE" and len(result.shape) > USUAL_MAX_RANK:
        yield _refuses(
            f"RESHAPE to more than {USUAL_MAX_RANK} dimensions",
            f"{result.title} is {sizes(result.signature)}",
            "Keep the tensor at rank 4, and reshape it in the app.",
        )
    if name in ("MEAN", "SUM", "REDUCE_PROD", "REDUCE_ANY") and not result.shape:
        yield _refuses(f"{name} to a scalar", f"{result.title} has rank 0", "Set keepdims.")
    if name in ("GATHER", "MAXIMUM", "MINIMUM"):
        for position in (1,) if name == "GATHER" else (0, 1):
            tensor = op.tensor(position)
            if not tensor.shape and (name == "GATHER" or tensor.record.data is None):
                detail = f"{tensor.title} has rank 0"
                yield _refuses(f"{name} with this scalar", detail, "Give it the shape [1].")
    if name == "UNPACK" and _is_last_axis(op, len(op.shape())):
        yield _refuses("UNPACK along the last axis", op.tensor(0).title, "Use SPLIT and RESHAPE.")
    if name == "BATCH_TO_SPACE_ND" and op.integers(2, "crop table") != [0, 0, 0, 0]:
        advice = "Use rank 4, and crop with a slice of its own."
        yield _refuses("BATCH_TO_SPACE_ND with crops or of rank 3", op.tensor(2).title, advice)
    if name == "SELECT" and op.tensor(0).shape != op.tensor(1).shape:
        yield _refuses("a SELECT that broadcasts", op.tensor(0).title, "Broadcast it beforehand.")
    if name == "BATCH_MATMUL" and (_is_hybrid(op) or op.shape(0)[:-2] != op.shape(1)[:-2]):
        advice = "Use a dense layer, or give both operands one type and the same batch sizes."
        yield _refuses("a BATCH_MATMUL that broadcasts or mixes types", op.tensor(1).title, advice)
    if name == "CONV_2D" and len(op.operator.inputs) != 3:
        yield _refuses("CONV_2D without a bias", "", "Give the layer a bias.")
    if name == "AVERAGE_POOL_2D" and op.tensor(0).type in ("uint8", "int8"):
        window = op.options["filter_height"], op.options["filter_width"]
        if window[0] * window[1] > 256:
            yield _refuses(
                "a quantized AVERAGE_POOL_2D over more than 256 elements",
                f"its window is {sizes(window)}",
                "Name an accelerator in the delegate's options, or use MEAN.",
            )


def _late_features(op: Mapping) -> Iterator[tuple[HalVersion, str]]:
    """What the delegate takes only from some version on."""
    name, type = op.name, op.tensor(0).type
    if name in _SINCE:
        yield _SINCE[name], name
    if name in ("CONV_2D", "FULLY_CONNECTED", "LSTM") and _is_hybrid(op):
        yield _V1_3 if name == "LSTM" else _V1_2, "8-bit weights with float activations"
    if name == "FULLY_CONNECTED" and op.options["keep_num_dims"]:
        yield _V1_3, "FULLY_CONNECTED with keep_num_dims"
    if name in ("CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED") and type == "uint8":
        if op.input(0).scale * op.input(1).scale >= op.result().scale:
            yield _V1_2, f"{name} whose output scale is at most its input's times its weights'"
    elif name in ("MEAN", "PAD", "SQUARED_DIFFERENCE") and type == "uint8":
        yield _V1_2, f"a quantized {name}"
    elif name == "PACK" and (type == "uint8" or _is_last_axis(op, len(op.shape()) + 1)):
        yield HalVersion.AIDL_2, "PACK of uint8 or along the last axis"
    elif name == "RESIZE_BILINEAR" and len(set(op.integers(1, "size"))) > 1:
        yield _V1_2, "RESIZE_BILINEAR to a size that is not square"
    elif name == "L2_POOL_2D" and op.options["fused_activation_function"] != "NONE":
        yield _V1_2, "L2_POOL_2D with an activation"
    elif name == "SQUEEZE" and not op.options["squeeze_dims"]:
        yield _V1_2, "SQUEEZE without axes"
    elif name == "PADV2":
        yield _V1_2, "PADV2"
    elif name == "DENSIFY":
        yield _V1_3, "sparse weights"


def _is_last_axis(op: Mapping, rank: int) -> bool:
    return op.options["axis"] in (-1, rank - 1)


def _is_hybrid(op: Mapping) -> bool:
    position = 2 if "LSTM" in op.name else 1
    stored = op.tensor(position).type if op.has(position) else None
    return op.tensor(0).type == "float32" and stored in ("int8", "uint8")


def _feature_level(op: Mapping) -> int:
    """The level that the operator's nodes need."""
    needs = [HalVersion.V1_0]
    for node in op.tape.nodes:
        needs.append(OPERATION_SINCE[node.type])
        needs += [TYPE_FACTS[value.type].since for value in (*node.inputs, *node.outputs)]
        needs += [found.kind for found in node.findings() if isinstance(found.kind, HalVersion)]
    return max(version.feature_level for version in needs)


def file_warnings(scope: GraphImport, graph: Subgraph) -> list[Note]:
    """What concerns the main graph as a whole."""
    tensors, notes = scope.tensors, []
    growth = sum(
        math.prod(fixed(ranked(narrow))) * (4 - dtype_of(narrow.type).itemsize)
        for narrow in scope.whole.widened
    )
    if growth:
        notes.append(
            Note(
                "float16 and 8-bit weights that meet float activations became float32",
                f"the model grows by {count(growth, 'byte')}",
                "Quantize the activations too, to keep the weights small.",
            )
        )
    if opened := [tensors[i] for i in graph.inputs if None in tensors[i].signature]:
        notes.append(
            Note(
                "TFLite's delegate fixes open sizes when it is applied, unless its option "
                "allow_dynamic_dimensions is set, and few drivers take open sizes",
                series([f"{t.title} is {sizes(t.signature)}" for t in opened[:3]], "and"),
                FIX_SIZES,
            )
        )
    if scope.changed:
        notes.append(
            Note(
                "variables start from zero on every run, where TFLite keeps them between runs",
                f"{tensors[next(iter(scope.changed))].title} is the first of {len(scope.changed)}",
                "To carry state from one run to the next, make it an input and an output.",
            )
        )
    for index in graph.outputs:
        if tensors[index].type == "int64" and isinstance(scope.held.get(index), Held):
            cause = "an int64 output is int32 in NNAPI, with the same values"
            notes.append(Note(cause, tensors[index].title, "Export it as int32."))
    return notes
