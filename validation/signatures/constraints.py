"""The few demands on operations that types and ranks can't state.

Each takes operands that already fit the operation's signature.
"""

import math
from collections.abc import Callable, Iterator

from nntypes._plumbing.wording import sizes
from nntypes.errors import Consequence, Diagnostic, Rule
from nntypes.hal.enums import OperandType, OperationType
from nntypes.hal.fields import short_float32, to_float32
from nntypes.validation.features import Feature, FeatureKind
from nntypes.validation.report import Need
from nntypes.validation.signatures.shorthand import Q8, Q8_CHANNEL, Q8_SIGNED, V1_2
from nntypes.validation.signatures.terms import (
    ARGUMENT_RANK,
    CONCERNED_TYPES,
    Constraint,
    Described,
    Operands,
)

ARGUMENT_SIZES = Rule(
    "argument-sizes",
    "Android's validator compares some sizes of CAST, FULLY_CONNECTED, MIRROR_PAD and REVERSE, "
    "where they are known.",
)
ARGUMENT_QUANTIZATION = Rule(
    "argument-quantization",
    "Some operations limit their operands' quantization: a filter's channel dimension, MUL's "
    "output scale, and the equal scales and zero points of PACK, MIRROR_PAD and REVERSE.",
)
HAL_PROSE = Rule(
    "hal-prose",
    "Android's validator accepts this, but the HAL's documentation forbids it, so a driver written "
    "from the documentation may refuse it.",
    consequence=Consequence.NOTE,
)

_Found = Iterator[Diagnostic]
_UINT32 = 2**32


def _only_with(*types: OperandType) -> Callable[[Constraint], Constraint]:
    """Give a constraint only those operations whose first two inputs include one of `types`."""

    def limit(constraint: Constraint) -> Constraint:
        CONCERNED_TYPES[constraint] = frozenset(types)
        return constraint

    return limit


def _product_of_scales(inputs: Operands) -> float:
    return to_float32(inputs[0].scale * inputs[1].scale)


def _scales(output: Described, inputs: Operands) -> str:
    return (
        f"output scale, {short_float32(output.scale)}, is not above the product of its first two "
        f"inputs' scales, {short_float32(_product_of_scales(inputs))}"
    )


def _same_quantization(a: Described, b: Described) -> bool:
    return a.scale == b.scale and a.zero_point == b.zero_point


def broadcast_rank(code: int, inputs: Operands, outputs: Operands) -> _Found:
    """Where both inputs have a known rank, neither is above 4."""
    ranks = len(inputs[0].dimensions), len(inputs[1].dimensions)
    for position, rank in enumerate(ranks):
        if rank > 4:
            message = f"{code}'s {'ab'[position]} has rank {rank}; it may have at most 4"
            yield (ARGUMENT_RANK if all(ranks) else HAL_PROSE).at(("inputs", position), message)


@_only_with(Q8, Q8_SIGNED)
def product_scale(code: int, inputs: Operands, outputs: Operands) -> _Found:
    """A quantized output's scale is above the product of the inputs' scales."""
    if not outputs[0].scale > _product_of_scales(inputs):
        message = f"{code}'s {_scales(outputs[0], inputs)}; it must be"
        yield ARGUMENT_QUANTIZATION.at(("outputs", 0), message)


@_only_with(Q8)
def early_product_scale(code: int, inputs: Operands, outputs: Operands) -> _Found:
    """Before 1.2, a quantized output's scale is above the input's times the weights'."""
    if not outputs[0].scale > _product_of_scales(inputs):
        cause = Feature.of(FeatureKind.SMALL_OUTPUT_SCALE, code)
        yield Need.of(V1_2, ("outputs", 0), f"{code}'s {_scales(outputs[0], inputs)}", cause)


@_only_with(Q8)
def early_filter_scale(code: int, inputs: Operands, outputs: Operands) -> _Found:
    """Before 1.2, a quantized filter's scale is below 1."""
    source = inputs[0]
    product = _product_of_scales(inputs)
    # Android means to compare the output's scale here, but reads it from input 0.
    if not source.scale > product:
        finding = f"{code}'s filter has a scale of {short_float32(inputs[1].scale)}, not below 1"
        cause = Feature.of(FeatureKind.LARGE_FILTER_SCALE, code)
        yield Need.of(V1_2, ("inputs", 1), finding, cause)
    elif not outputs[0].scale > product and inputs[1].type == Q8:
        message = f"{code}'s {_scales(outputs[0], inputs)}; a driver before 1.2 may refuse that"
        yield HAL_PROSE.at(("outputs", 0), message)


@_only_with(Q8_CHANNEL)
def filter_channels(code: int, inputs: Operands, outputs: Operands) -> _Found:
    """A per-channel filter has its scales along the dimension of the output's channels."""
    params = inputs[1].channel_quant
    if params and params.channel_dim != (axis := 3 * (code == OperationType.DEPTHWISE_CONV_2D)):
        message = f"{code}'s filter has channelDim {params.channel_dim}; it must be {axis}"
        yield ARGUMENT_QUANTIZATION.at(("inputs", 1), message)


def image_rank(code: int, inputs: Operands, outputs: Operands) -> _Found:
    """The input should have rank 4, though Android's validator does not check it."""
    if (rank := len(inputs[0].dimensions)) not in (0, 4):
        yield HAL_PROSE.at(("inputs", 0), f"{code}'s input has rank {rank}; it should have 4")


def some_output(code: int, inputs: Operands, outputs: Operands) -> _Found:
    """There should be an output, though Android's validator does not check it."""
    if not outputs:
        yield HAL_PROSE.at(("outputs",), f"{code} has no output; it should have some")


@_only_with(Q8)
def early_equal_scales(code: int, inputs: Operands, outputs: Operands) -> _Found:
    """Before 1.2, quantized inputs have the output's scale and zero point."""
    for position, operand in enumerate(inputs[:-1]):
        if not _same_quantization(operand, outputs[0]):
            finding = f"{code}'s input {position} differs from its output in scale or zero point"
            cause = Feature.of(FeatureKind.DIFFERING_SCALES, code)
            yield Need.of(V1_2, ("inputs", position), finding, cause)
            return


def early_rank_4(code: int, inputs: Operands, outputs: Operands) -> _Found:
    """Before 1.2, the input has rank 4."""
    return _early_ranks(code, inputs[0], (4,))


def early_rank_2_or_4(code: int, inputs: Operands, outputs: Operands) -> _Found:
    """Before 1.2, the input has rank 2 or 4."""
    return _early_ranks(code, inputs[0], (2, 4))


def _early_ranks(code: int, operand: Described, ranks: tuple[int, ...]) -> _Found:
    if (rank := len(operand.dimensions)) in (1, 2, 3) and rank not in ranks:
        cause = Feature.of(FeatureKind.INPUT_RANK, code, rank=rank)
        yield Need.of(V1_2, ("inputs", 0), f"{code}'s input has rank {rank}", cause)


@_only_with(Q8)
def early_zero_point(code: int, inputs: Operands, outputs: Operands) -> _Found:
    """Before 1.2, a quantized input's zero point is 0."""
    if inputs[0].zero_point:
        finding = f"{code}'s input has a zero point of {inputs[0].zero_point}"
        yield Need.of(V1_2, ("inputs", 0), finding, Feature.of(FeatureKind.ZERO_POINT, code))


def cast_dimensions(code: int, inputs: Operands, outputs: Operands) -> _Found:
    """Where the output's sizes and the input's rank are known, their dimensions are equal."""
    before, after = inputs[0].dimensions, outputs[0].dimensions
    # Android counts elements in 32 bits, so a count that wraps to 0 passes as unknown.
    if before and after and math.prod(after) % _UINT32 and before != after:
        message = f"{code}'s output is {sizes(after)}; it must be as its input, {sizes(before)}"
        yield ARGUMENT_SIZES.at(("outputs", 0), message)


def dense_sizes(code: int, inputs: Operands, outputs: Operands) -> _Found:
    """Where all ranks are known: input 2 to 4, weights 2, bias 1, and sizes that fit together."""
    data, weights, bias = shapes = [operand.dimensions for operand in inputs[:3]]
    if not all(shapes):
        return
    limits = (("input", (2, 3, 4), "2 to 4"), ("weights", (2,), "2"), ("bias", (1,), "1"))
    for position, (name, ranks, allowed) in enumerate(limits):
        if (rank := len(shapes[position])) not in ranks:
            message = f"{code}'s {name} has rank {rank}; it must have {allowed}"
            yield ARGUMENT_RANK.at(("inputs", position), message)
    if len(weights) != 2:
        return
    units, depth = weights
    if depth and math.prod(data) % _UINT32 % depth:
        message = f"{code}'s input {sizes(data)} does not divide into the weights' rows of {depth}"
        yield ARGUMENT_SIZES.at(("inputs", 0), message)
    if len(bias) == 1 and units and bias[0] and bias[0] != units:
        message = f"{code}'s bias has {bias[0]} elements; its weights need {units}"
        yield ARGUMENT_SIZES.at(("inputs", 2), message)


def same_rank_and_scale(code: int, inputs: Operands, outputs: Operands) -> _Found:
    """The output has the input's rank, scale and zero point."""
    before, after = len(inputs[0].dimensions), len(outputs[0].dimensions)
    if before and after and before != after:
        message = f"{code}'s output has rank {after}; it must have its input's, {before}"
        yield ARGUMENT_RANK.at(("outputs", 0), message)
    yield from _keeps_quantization(code, inputs, 0, outputs[0])


def _keeps_quantization(code: int, inputs: Operands, position: int, output: Described) -> _Found:
    operand = inputs[position]
    if operand.type in (Q8, Q8_SIGNED) and not _same_quantization(operand, output):
        message = (
            f"{code}'s input has the scale {short_float32(operand.scale)} and zero point "
            f"{operand.zero_point}; it must have its output's, {short_float32(output.scale)} and "
            f"{output.zero_point}"
        )
        yield ARGUMENT_QUANTIZATION.at(("inputs", position), message)


def padding_table(code: int, inputs: Operands, outputs: Operands) -> _Found:
    """`paddings` has two columns, and a row for each dimension of the input."""
    rank, table = len(inputs[0].dimensions), inputs[1].dimensions
    if len(table) == 2 and (table[1] not in (0, 2) or (rank and table[0] not in (0, rank))):
        message = f"{code}'s paddings is {sizes(table)}; it must be {sizes([rank or None, 2])}"
        yield ARGUMENT_SIZES.at(("inputs", 1), message)


def single_axis(code: int, inputs: Operands, outputs: Operands) -> _Found:
    """`axis` has one element."""
    if len(axes := inputs[1].dimensions) == 1 and axes[0] > 1:
        yield ARGUMENT_SIZES.at(("inputs", 1), f"{code}'s axis is {sizes(axes)}; it must be [1]")


def packed_alike(code: int, inputs: Operands, outputs: Operands) -> _Found:
    """The inputs have one rank, the output's less one, and the output's scale and zero point."""
    wanted = max(len(outputs[0].dimensions) - 1, 0)
    for position in range(1, len(inputs)):
        yield from _keeps_quantization(code, inputs, position, outputs[0])
        rank = len(inputs[position].dimensions)
        wanted = wanted or rank
        if rank not in (0, wanted):
            message = f"{code}'s input has rank {rank}; to match the others it must have {wanted}"
            yield ARGUMENT_RANK.at(("inputs", position), message)
