"""Drawing one operation: its form, its operands, and the quantization of its results."""

import math
from collections.abc import Sequence
from typing import Protocol, cast

import numpy as np

from nntypes.hal.catalog import TYPE_FACTS
from nntypes.hal.enums import OperationType as Op
from nntypes.hal.fields import to_float32
from nntypes.hal.versions import HalVersion
from nntypes.ir.arrays import Array, dtype_of
from nntypes.ir.constants import channel_quant, omitted
from nntypes.ir.core import Node, Value
from nntypes.runtime.inputs import NEED_POSITIVE_INPUT
from nntypes.testing.generator import arguments
from nntypes.testing.generator.choices import HIGHEST_RANK, Binding, data_argument, data_ranks
from nntypes.testing.generator.tensors import Random, Tensor, evaluate, hold_real
from nntypes.validation.report import Need
from nntypes.validation.shapes.call import Call, Shape, ShapeError, Sizes
from nntypes.validation.shapes.rules import infer, required_quantization
from nntypes.validation.shapes.sizes import agree, merge
from nntypes.validation.signatures import SIGNATURES
from nntypes.validation.signatures.shorthand import I32, Q8_CHANNEL
from nntypes.validation.signatures.terms import Arg, Form

_MOST_ELEMENTS = 1024
# Inputs beyond the samples then still have room below float16's 65,504.
_LARGEST_VALUE = 512
_LEAST_VARIATION = 1 / 64

_POWERS = frozenset({Op.EXP, Op.POW, Op.REDUCE_PROD})
_PRODUCTS = frozenset({Op.MUL, Op.DIV, Op.BATCH_MATMUL, Op.PRELU})
_BOUNDED = frozenset(
    {Op.LOGISTIC, Op.TANH, Op.SIN, Op.RELU1, Op.RELU6, Op.SOFTMAX, Op.L2_NORMALIZATION}
)
_POSITIVE = frozenset({Op.EXP, Op.LOGISTIC, Op.SQRT, Op.RSQRT})
_SELDOM_VARYING = frozenset({Op.RANK, Op.FILL, Op.EQUAL, Op.NOT_EQUAL})


class Rejected(Exception):
    """What was drawn is invalid, or its numbers are of no use. The caller draws again."""


class Context(Protocol):
    """The graph that an operation is drawn for."""

    rng: Random
    version: HalVersion
    takes_inputs: bool
    """Whether the graph can get more inputs."""

    def size(self) -> int:
        """A random size."""

    def readable(self) -> Sequence[Tensor]:
        """The tensors that an operation may read."""


def new_input(
    context: Context, type: int, shape: Sequence[int], *, positive: bool = False
) -> Tensor:
    """A model input, with a random quantization that gives it about the range of a float one."""
    rng, tensor = context.rng, Tensor(type, shape)
    tensor.positive = positive
    high = rng.uniform(1, 5)
    tensor.calibrate(0 if positive else -high * rng.choice([0, 1, rng.uniform(0.5, 1)]), high)
    if type == Q8_CHANNEL:
        axis = rng.randrange(len(shape))
        tensor.channel_quant = channel_quant(rng.arrays.uniform(0.01, 0.04, shape[axis]), axis)
    return tensor.feed(rng)


def fits(code: Op, binding: Binding, x: Tensor) -> bool:
    """Whether an operation may be drawn on a tensor, as far as a quick look can tell."""
    name = data_argument(code)
    return (
        x.type == binding[SIGNATURES[code].args[name].types]
        and (not x.sizes or len(x.sizes) in data_ranks(code))
        and (x.positive or code not in NEED_POSITIVE_INPUT)
        and not (x.amplified and code in _POWERS)
        and arguments.QUANTIZATION.get(code, name) in (None, (x.scale, x.zero_point))
    )


def first_input(context: Context, code: Op, binding: Binding) -> Tensor:
    """A new model input for an operation to compute on."""
    name, ranks = data_argument(code), data_ranks(code)
    rank = context.rng.choices(ranks, [(1, 3, 3, 6, 1)[rank - 1] for rank in ranks])[0]
    shape = [context.size() for _ in range(rank)]
    while math.prod(shape) > _MOST_ELEMENTS // 4:
        shape[context.rng.randrange(rank)] = 1
    type = binding[SIGNATURES[code].args[name].types]
    tensor = new_input(context, type, shape, positive=code in NEED_POSITIVE_INPUT)
    if fixed := arguments.QUANTIZATION.get(code, name):
        tensor.scale, tensor.zero_point = fixed
    return tensor


def varies(tensor: Tensor) -> bool:
    """Whether a tensor depends on the model's inputs by enough for a test to see it."""
    reals = tensor.reals()
    return bool(np.ptp(reals, axis=0).max() > _LEAST_VARIATION * max(np.abs(reals).max(), 1))


def draw_operation(
    context: Context, code: Op, binding: Binding, x: Tensor, like: Tensor | None = None
) -> Node:
    """A node that reads `x`, and whose result is described as `like` is. Raises `Rejected`."""
    try:
        return _Draft(context, code, binding, x).finish(like)
    except ShapeError:
        raise Rejected from None


class _LazyCall(Call[Tensor]):
    """A call whose tensors are drawn when the shape rule says what it expects of them."""

    __slots__ = ("draft",)
    draft: "_Draft"

    def shape(self, name: str, expected: Shape = None) -> Shape:
        if expected is not None and self.present(name) and not self[name].samples:
            if not agree(self[name].shape, expected):
                raise Rejected
            self.draft.fill(self.form.index_of[name], merge(self[name].shape, expected) or ())
        return super().shape(name)


class _Draft:
    """An operation whose operands are being drawn. The tables know it as a `Drawing`."""

    def __init__(self, context: Context, code: Op, binding: Binding, x: Tensor) -> None:
        self.context, self.code, self.binding, self.x = context, code, binding, x
        self.rng, self.size = context.rng, context.size
        self._signature = SIGNATURES[code]
        self._form = self._any_form(self._signature.input_forms)
        self.output_form = self._any_form(self._signature.output_forms)
        self._numbers: dict[str, Array] = {}
        self._options: dict[str, bool] = {}
        self._args = [
            arg
            for arg in self._form.args
            for _ in range(1 if arg.at_least is None else self.rng.choice([1, 2, 2, 2, 3, 4]))
        ]
        self._inputs = [Tensor(binding[arg.types]) for arg in self._args]

    def _any_form(self, forms: Sequence[Form]) -> Form:
        version = self.context.version
        return self.rng.choice([f for f in forms if all(arg.since <= version for arg in f.args)])

    def __getitem__(self, name: str) -> int:
        return int(self.numbers(name))

    def numbers(self, name: str) -> Array:
        if name not in self._numbers:
            arg, drawn = self._signature.args.get(name), object()
            if arg and arg.default is not None and name not in self._form.index_of:
                drawn = arg.default
            elif entry := arguments.VALUES.get(self.code, name):
                drawn = entry(self)
            else:
                drawn = self.rng.choice(list(arg.enum)) if arg and arg.enum else self.rng.chance()
            self._numbers[name] = np.asarray(drawn)
        return self._numbers[name]

    def has(self, name: str) -> bool:
        if name not in self._form.index_of or not self._signature.args[name].optional:
            return name in self._form.index_of
        options = arguments.OPTIONS.all(self.code, name) or [name]
        return all(self._options.setdefault(each, self.rng.chance(0.6)) for each in options)

    def finish(self, like: Tensor | None) -> Node:
        """Draw all the operands, check the node, and give its results their samples."""
        self._draw_inputs()
        form = self.output_form
        args = form.args * (1 if form.run is None else self["splits"])
        outputs = [Tensor(self.binding[arg.types]) for arg in args]
        free = [t for arg, t in zip(args, outputs, strict=True) if not self._quantize(arg, t)]
        call = _LazyCall(self.code, self._inputs, outputs)
        call.draft, call._fit = self, call.fit
        for output, shape in zip(outputs, infer(call), strict=True):
            if shape and None not in shape and not _is_modest(cast("Sequence[int]", shape)):
                raise Rejected
            output.shape = shape
        node = Node(self.code, self._inputs, outputs)
        self._mark_growth(outputs)
        if like:
            if (outputs[0].type, outputs[0].shape) != (like.type, like.shape):
                raise Rejected
            outputs[0].scale, outputs[0].zero_point = like.scale, like.zero_point
        elif free:
            self._calibrate(node, free)
        if like or free:
            infer(node)
        for finding in node.findings():
            if not isinstance(finding, Need) or finding.needs > self.context.version:
                raise Rejected
        for output, samples in zip(outputs, evaluate(node), strict=True):
            output.samples = samples
            require_in_range(output.real(np.concatenate(samples, axis=None)))
            output.positive = self.code in _POSITIVE and output.reals().min() > 1 / 256
        static = [output for output in outputs if None not in output.sizes]
        if static and self.code not in _SELDOM_VARYING and not any(map(varies, static)):
            raise Rejected
        if not all(sample.size for sample in outputs[0].samples):
            raise Rejected
        return node

    def _draw_inputs(self) -> None:
        """Draw all but the tensors whose shapes the shape rule will give."""
        names = [data_argument(self.code)]
        if names == ["a"] and self.code not in (Op.POW, Op.DIV, Op.BATCH_MATMUL):
            names.append("b")
        places = [position for position, arg in enumerate(self._args) if arg.name in names]
        self._inputs[self.rng.choice(places)] = self.x
        for position, (arg, tensor) in enumerate(zip(self._args, self._inputs, strict=True)):
            if tensor is self.x:
                continue
            tensor.scale, tensor.zero_point = self._fixed_quantization(position) or (0.0, 0)
            if not self.has(arg.name):
                nothing = omitted(tensor.type)
                tensor.shape, tensor.scale, tensor.present = nothing.shape, nothing.scale, False
            elif tensor.shape == () or (
                tensor.type == I32 and arguments.VALUES.get(self.code, arg.name)
            ):
                tensor.hold(self.numbers(arg.name))
            elif entry := arguments.SHAPES.get(self.code, arg.name):
                tensor.shape = entry(self)
                if None not in tensor.shape:
                    self.fill(position, tensor.shape)

    def fill(self, position: int, pattern: Sizes) -> None:
        """Make an input a tensor of the graph, a new input of the model, or a constant."""
        name, tensor, rng = self._args[position].name, self._inputs[position], self.rng
        tensor.shape = shape = tuple(size or self.size() for size in pattern)
        if math.prod(shape) > 4 * _MOST_ELEMENTS:
            raise Rejected
        fixed, is_divisor = self._fixed_quantization(position), self.code == Op.DIV
        if arguments.VARIABLE.get(self.code, name) and rng.chance(0.7):
            alike = [
                other
                for other in self.context.readable()
                if (other.type, other.shape) == (tensor.type, shape)
                and (other is not self.x or rng.chance(0.2))
                and (other.positive or not is_divisor)
                and fixed in (None, (other.scale, other.zero_point))
            ]
            if alike:
                self._inputs[position] = rng.choice(alike)
                return
            if self.context.takes_inputs and not is_divisor and rng.chance():
                self._inputs[position] = tensor = new_input(self.context, tensor.type, shape)
                self._share_quantization(name, tensor, fixed)
                return
        contents = arguments.CONTENTS.get(self.code, name)
        assert contents is not None
        real = contents(self, shape)
        tensor.calibrate(float(real.min()), float(real.max()))
        self._share_quantization(name, tensor, fixed)
        if tensor.type == Q8_CHANNEL:
            axis = 3 * (self.code == Op.DEPTHWISE_CONV_2D)
            peaks = np.abs(np.moveaxis(real, axis, 0)).reshape(shape[axis], -1).max(axis=1)
            tensor.channel_quant = channel_quant(peaks / 127, axis)
        elif name == "bias" and tensor.type == I32:
            weights = self._inputs[1]
            tensor.scale = to_float32(self.x.scale * weights.scale)
            scales = weights.channel_quant.scales if weights.channel_quant else [weights.scale]
            tensor.bias_scale = self.x.scale * np.array(scales)
        hold_real(tensor, real)

    def _fixed_quantization(self, position: int) -> tuple[float, int] | None:
        if TYPE_FACTS[self._inputs[position].type].scale == "zero":
            return None
        return arguments.QUANTIZATION.get(self.code, self._args[position].name)

    def _share_quantization(
        self, name: str, tensor: Tensor, fixed: tuple[float, int] | None
    ) -> None:
        """Some operations need equal quantizations, and drivers have paths of their own for it."""
        if fixed:
            tensor.scale, tensor.zero_point = fixed
        elif name == "inputs" and self._keeps_quantization():
            tensor.scale, tensor.zero_point = self.x.scale, self.x.zero_point

    def _keeps_quantization(self) -> bool:
        is_common = self.code in (Op.CONCATENATION, Op.PACK, Op.MAXIMUM, Op.MINIMUM)
        return is_common and self._options.setdefault("same quantization", self.rng.chance(0.6))

    def _quantize(self, arg: Arg, output: Tensor) -> bool:
        """Give an output its quantization. False if that is only a guess, to be calibrated."""
        if TYPE_FACTS[output.type].scale != "positive":
            return True
        fixed = required_quantization(arg, [self.x], output.type)
        if not fixed and (arg.like or arg.quantization):
            fixed = arguments.QUANTIZATION.get(self.code, arg.like or "cell_state_in")
        if not fixed and self.code == Op.CAST:
            # It converts stored values, whatever they stand for.
            fixed = (self.x.scale, self.x.zero_point) if self.x.type == output.type else (1.0, 0)
        if not fixed and self._keeps_quantization():
            fixed = self.x.scale, self.x.zero_point
        output.scale, output.zero_point = fixed or (1.0, 0)
        return fixed is not None

    def _calibrate(self, node: Node, outputs: Sequence[Value]) -> None:
        for output, samples in zip(node.outputs, evaluate(node, in_float=True), strict=True):
            if output in outputs:
                reals = np.array(samples)
                require_in_range(reals)
                cast("Tensor", output).calibrate(float(reals.min()), float(reals.max()))

    def _mark_growth(self, outputs: Sequence[Tensor]) -> None:
        """Keep a power from being raised again, which overflows on inputs that no sample shows."""
        variables = [t for t in self._inputs if t.present and not t.is_constant]
        inherited = any(tensor.amplified for tensor in variables)
        amplifies = self.code in _POWERS or (self.code in _PRODUCTS and len(variables) > 1)
        if amplifies and inherited:
            raise Rejected
        for output in outputs:
            is_unbounded = self.code not in _BOUNDED and dtype_of(output.type).kind != "b"
            output.amplified = (amplifies or inherited) and is_unbounded and not output.scale


def _is_modest(shape: Sequence[int]) -> bool:
    return len(shape) <= HIGHEST_RANK and 0 < math.prod(shape) <= _MOST_ELEMENTS


def require_in_range(reals: Array) -> None:
    """Reject numbers that are not finite, or that larger inputs could make overflow."""
    if not np.abs(reals).max(initial=0) <= _LARGEST_VALUE:
        raise Rejected
