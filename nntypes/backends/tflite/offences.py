"""The tests that the table of requirements puts to an operator."""

from collections.abc import Callable

from nntypes._plumbing.bulk import whole
from nntypes.backends.tflite.requirement_kinds import Offence
from nntypes.backends.tflite.views import EIGHT_BITS, SeenOperator, SeenTensor
from nntypes.formats.tflite.format.records import AbsentOptions
from nntypes.hal.catalog import INT32_RANGE
from nntypes.hal.fields import to_float32

Condition = Callable[[SeenOperator], Offence]

MOST_POOLED = 256


def where(test: Callable[[SeenTensor], object], *positions: int) -> Condition:
    """Finds the first of some inputs that passes a test. Without positions, tries input 0."""
    return lambda op: next(filter(test, map(op.input, positions or (0,))), None)


def where_output(test: Callable[[SeenTensor], object], position: int = 0) -> Condition:
    """Finds an output if it passes a test."""
    return lambda op: test(op.output(position)) is True and op.output(position)


def has_option(name: str) -> Condition:
    """Whether an option is switched on."""
    return lambda op: bool(op.option(name))


def input_count_not(*counts: int) -> Condition:
    """Whether the operator lists some other number of inputs, omitted ones included."""
    return lambda op: len(op.inputs) not in counts


def is_computed(tensor: SeenTensor) -> bool:
    """Whether a tensor's value is not stored in the file."""
    return not tensor.is_constant


def is_no_int32_constant(tensor: SeenTensor) -> bool:
    """Whether a tensor is computed, or of another type than int32."""
    return tensor.type != "int32" or not tensor.is_constant


def exceeds_int32(tensor: SeenTensor) -> bool:
    """Whether a tensor is an int64 constant with a value that int32 can't hold."""
    is_wide = tensor.type == "int64" and tensor.is_constant
    return is_wide and not all(value in INT32_RANGE for value in tensor.integers())


def is_unusable_axis(tensor: SeenTensor) -> bool:
    """Whether an axis is neither int32, nor an int64 constant that the delegate can narrow."""
    narrows = tensor.type == "int64" and tensor.is_constant and not exceeds_int32(tensor)
    return tensor.type != "int32" and not narrows


def is_unscaled(tensor: SeenTensor) -> bool:
    """Whether a tensor lacks a single scale above 0."""
    return not tensor.scale > 0


def is_not_signed_unit(tensor: SeenTensor) -> bool:
    """Whether a uint8 tensor spans anything but -1 to 1."""
    return (tensor.scale, tensor.zero_point) != (1 / 128, 128)


def has_activation(op: SeenOperator) -> bool:
    """Whether an activation is fused into the operator."""
    return op.activation != 0


def has_integer_activation(op: SeenOperator) -> bool:
    """Whether an activation is fused into an operator on int32."""
    return op.input(0).type == "int32" and has_activation(op)


def is_dilated(op: SeenOperator) -> bool:
    """Whether a convolution's filter has gaps."""
    return op.dilation != (1, 1)


def grouped_filter(op: SeenOperator) -> Offence:
    """Finds a filter that covers only some of the input's channels."""
    return op.input(0).shape[3:4] != op.input(1).shape[3:4] and op.input(1)


def hybrid_weights(op: SeenOperator) -> Offence:
    """Finds 8-bit weights that meet a float32 input."""
    weights = op.input(2 if op.name.endswith("LSTM") else 1)
    return op.input(0).type == "float32" and weights.type in EIGHT_BITS and weights


def small_output_scale(op: SeenOperator) -> Offence:
    """Finds a uint8 layer's output if its scale is not above the input's times the weights'."""
    product = to_float32(op.input(0).scale * op.input(1).scale)
    return op.input(0).type == "uint8" and not product < op.output(0).scale and op.output(0)


def has_large_window(op: SeenOperator) -> bool:
    """Whether a quantized pool sums more elements than Android's 16-bit accumulator holds."""
    window = op.integer("filter_width") * op.integer("filter_height")
    return op.input(0).type in EIGHT_BITS and window > MOST_POOLED


def other_quantization(op: SeenOperator) -> Offence:
    """Finds an input whose scale or zero point differs from that of a uint8 first input."""
    first = op.input(0)
    others = (t for t in op.inputs if t and t.quantization != first.quantization)
    return first.type == "uint8" and next(others, None)


def reshapes_by_option_to_scalar(op: SeenOperator) -> bool:
    """Whether a RESHAPE has no shape input, and its option is empty or the old [0]."""
    return len(op.inputs) == 1 and op.integers("new_shape") in ((), (0,))


def crops(op: SeenOperator) -> Offence:
    """Finds a crop table that is anything but 16 bytes of zeros."""
    table = op.input(2)
    return (table.data is None or bytes(whole(table.data)[:17]) != bytes(16)) and table


def is_sparse_projection(op: SeenOperator) -> bool:
    """Whether an LSH_PROJECTION packs the bits of each hash into one number."""
    return op.option("type") == "SPARSE"


def has_unknown_mode(op: SeenOperator) -> bool:
    """Whether a MIRROR_PAD lacks its options, or has a mode that the schema lacks."""
    is_known = op.option("mode") in ("REFLECT", "SYMMETRIC")
    return not is_known or isinstance(op.record.options, AbsentOptions)


def is_bad_split_table(tensor: SeenTensor) -> bool:
    """Whether SPLIT_V's sizes are anything but a constant int32 vector."""
    return is_no_int32_constant(tensor) or len(tensor.shape) != 1


def _has_fixed_splits(op: SeenOperator) -> bool:
    return not (is_bad_split_table(op.input(1)) or is_no_int32_constant(op.input(2)))


def stated_empty_split(op: SeenOperator) -> Offence:
    """Finds SPLIT_V's sizes if one is 0."""
    return _has_fixed_splits(op) and 0 in op.input(1).integers() and op.input(1)


def implied_empty_split(op: SeenOperator) -> Offence:
    """Finds SPLIT_V's sizes if the others leave nothing for a -1."""
    if not _has_fixed_splits(op):
        return None
    splits = op.input(1).integers()
    size = op.size(op.input(0), op.integer_element(2))
    return -1 in splits and sum(n for n in splits if n != -1) == size and op.input(1)


def is_on_last_axis(op: SeenOperator) -> bool:
    """Whether PACK adds the last dimension, or UNPACK removes it."""
    return op.integer("axis") in (-1, len(op.input(0).shape) - (op.name == "UNPACK"))


def broadcast_matrices(op: SeenOperator) -> Offence:
    """Finds BATCH_MATMUL's second operand if its rank or batch sizes differ from the first's."""
    a, b = op.input(0).shape, op.input(1).shape
    return (len(a) != len(b) or a[:-2] != b[:-2]) and op.input(1)
