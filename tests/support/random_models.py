"""Seeded random models, whose operations branch, join and have known sizes.

A model's tensors are all float32, float16, unsigned or signed. No operation has a gain much above
1 or a discontinuity, so a rounding that differs stays small in the outputs.
"""

import math
import random

import numpy as np

from nntypes import BuildError, OperandType
from nntypes.ir.arrays import dtype_of
from nntypes.ir.assembly import assemble
from nntypes.ir.constants import constant
from nntypes.ir.core import Block, Program, Value
from nntypes.ir.tape import Tape

FLOAT32 = OperandType.TENSOR_FLOAT32
FLOAT16 = OperandType.TENSOR_FLOAT16
UNSIGNED = OperandType.TENSOR_QUANT8_ASYMM
SIGNED = OperandType.TENSOR_QUANT8_ASYMM_SIGNED

_MOST_ELEMENTS = 2000


def random_model(seed, operations=None, type=None):
    """A canonical model, by default of 3 to 12 operations and of a random type."""
    rng = random.Random(seed)
    maker = _Maker(rng, type or rng.choice([FLOAT32, FLOAT32, FLOAT16, UNSIGNED, SIGNED]))
    wanted = operations or rng.randint(3, 12)
    while len(maker.tape.nodes) < wanted:
        maker.step()
    nodes = maker.tape.nodes
    read = {value for node in nodes for value in node.inputs}
    written = [value for node in nodes for value in node.outputs]
    outputs = [value for value in written if value not in read or rng.random() < 0.1]
    inputs = [value for value in maker.inputs if value in read]
    return assemble(Program(Block(inputs, nodes, outputs)))


class _Maker:
    def __init__(self, rng, type):
        self.rng = rng
        self.numbers = np.random.default_rng(rng.getrandbits(32))
        self.type = type
        self.is_float = type in (FLOAT32, FLOAT16)
        self.tape = Tape()
        self.inputs = []
        self.values = []
        self.new_input([rng.randint(1, 2), *(rng.randint(2, 6) for _ in range(3))])

    def step(self):
        """Try to add an operation. The tape refuses those whose arguments don't go together."""
        rng = self.rng
        x = rng.choice(self.values[-2:] if rng.random() < 0.7 else self.values)
        steps = [self.unary, self.binary, self.along_axis, self.reduce, self.move, self.matrix]
        steps += [self.convolve, self.convolve, self.pool, self.image] * (len(x.shape) == 4)
        before = len(self.tape.nodes)
        try:
            rng.choice(steps)(x)
        except BuildError:
            return
        for output in self.tape.nodes[before].outputs:
            if not 0 < math.prod(output.shape) <= _MOST_ELEMENTS or len(output.shape) > 4:
                self.tape.nodes.pop()
                return
        self.values += self.tape.nodes[before].outputs

    def value(self, shape=None, scale=None):
        if self.is_float:
            return Value(self.type, shape)
        middle = 128 if self.type == UNSIGNED else 0
        return Value(self.type, shape, scale or 1 / 32, middle + self.rng.randint(-30, 30))

    def result(self, *inputs):
        """An output whose steps are no finer than its inputs' together."""
        return self.value(scale=sum(x.scale for x in inputs) * self.rng.uniform(1, 1.3))

    def new_input(self, shape):
        value = self.value(tuple(shape))
        self.inputs.append(value)
        self.values.append(value)
        return value

    def weights(self, shape, largest=1.0):
        if self.is_float:
            return constant(self.numbers.uniform(-largest, largest, shape), self.type)
        like, info = self.value(scale=largest / 160), np.iinfo(dtype_of(self.type))
        stored = self.numbers.integers(info.min, info.max, shape, endpoint=True)
        return constant(stored, self.type, like.scale, like.zero_point)

    def bias(self, count):
        return self.weights([count]) if self.is_float else self.numbers.integers(-999, 999, count)

    def axis(self, x):
        return self.rng.randrange(len(x.shape))

    def activation(self):
        return self.rng.choice(["none", "none", "relu", "relu1", "relu6"])

    def unary(self, x):
        names = ["RELU", "RELU6", "HARD_SWISH", "PRELU"]
        name = self.rng.choice(names + ["ABS", "NEG", "ELU", "TANH", "LOGISTIC"] * self.is_float)
        if name == "PRELU":
            self.tape.op(name, x, self.weights(x.shape[-1:]), out=self.result(x))
        else:
            self.tape.op(name, x, out=self.result(x) if name == "HARD_SWISH" else None)

    def binary(self, x):
        rng = self.rng
        name = rng.choice(["ADD", "SUB", "MUL", "MAXIMUM", "MINIMUM"])
        if name == "MUL" or rng.random() < 0.3:
            other = self.weights([rng.choice([1, size]) for size in x.shape[self.axis(x) :]])
        else:
            alike = [v for v in self.values if v.shape == x.shape and v is not x]
            other = rng.choice(alike) if alike else self.new_input(x.shape)
        fused = [self.activation()] * (len(name) == 3)
        pair = rng.sample([x, other], 2)
        self.tape.op(name, *pair, *fused, out=self.result(*pair))

    def along_axis(self, x):
        if not self.is_float:
            raise BuildError("a quantized softmax has steps too fine for its input's")
        if self.rng.random() < 0.6:
            self.tape.op("SOFTMAX", x, axis=self.axis(x))
        else:
            self.tape.op("LOCAL_RESPONSE_NORMALIZATION", x, 2, 1.0, 0.1, 0.5, self.axis(x))

    def reduce(self, x):
        name = self.rng.choice(["MEAN", "REDUCE_MAX", "REDUCE_MIN", "REDUCE_SUM"])
        axes = {self.axis(x) for _ in range(1 if name == "REDUCE_SUM" else 2)}
        self.tape.op(name, x, sorted(axes), self.rng.randint(0, 1))

    def move(self, x):
        rng, op, axis, rank = self.rng, self.tape.op, self.axis(x), len(x.shape)
        paddings = [[rng.randint(0, 1), rng.randint(0, 2)] for _ in x.shape]
        begin = [rng.randrange(size) // 2 for size in x.shape]
        twin = rng.choice([v for v in self.values if v.shape == x.shape])
        moves = [
            lambda: op("TRANSPOSE", x, rng.sample(range(rank), rank)),
            lambda: op("RESHAPE", x, rng.sample(x.shape, rank)),
            lambda: op("EXPAND_DIMS", x, axis),
            lambda: op("SQUEEZE", x, [axis]),
            lambda: op("SLICE", x, begin, [rng.choice([-1, (n + 1) // 2]) for n in x.shape]),
            lambda: op("STRIDED_SLICE", x, begin, x.shape, [rng.randint(1, 2) for _ in x.shape]),
            lambda: self.tape.multi("SPLIT", x, axis, rng.randint(2, 3)),
            lambda: op("TILE", x, [rng.randint(1, 2) for _ in x.shape]),
            lambda: op("CHANNEL_SHUFFLE", x, rng.randint(2, 3), axis),
            lambda: op("REVERSE", x, [axis]),
            lambda: op("GATHER", x, axis, rng.choices(range(x.shape[axis]), k=3)),
            lambda: op("PAD", x, paddings),
            lambda: op("PAD_V2", x, paddings, 3),
            lambda: op("MIRROR_PAD", x, paddings, rng.randint(0, 1)),
            lambda: op("PACK", axis, [x, twin]),
            lambda: op("CONCATENATION", [x, twin], axis, out=max(x, twin, key=_scale).like()),
        ]
        rng.choice(moves)()

    def matrix(self, x):
        units, depth, out = self.rng.randint(1, 5), x.shape[-1], self.result(x)
        if self.rng.random() < 0.5:
            weights = self.weights([units, depth], 1 / depth)
            self.tape.op("FULLY_CONNECTED", x, weights, self.bias(units), out=out)
        else:
            weights = self.weights([*x.shape[:-2], depth, units], 1 / depth)
            self.tape.op("BATCH_MATMUL", x, weights, out=out)

    def window(self):
        rng = self.rng
        arguments = {"nchw": rng.random() < 0.5, "activation": self.activation()}
        arguments |= {f"stride_{way}": rng.choice([1, 1, 2]) for way in ("width", "height")}
        if rng.random() < 0.6:
            return arguments | {"padding": rng.choice(["same", "same", "valid"])}
        edges = ("left", "right", "top", "bottom")
        return arguments | {f"pad_{edge}": rng.randint(0, 1) for edge in edges}

    def convolve(self, x):
        rng, arguments = self.rng, self.window()
        depth = x.shape[1 if arguments["nchw"] else 3]
        taps = [rng.randint(1, 3), rng.randint(2, 3)]
        name = rng.choice(["CONV_2D", "DEPTHWISE_CONV_2D", "GROUPED_CONV_2D", "TRANSPOSE_CONV_2D"])
        count, shape = rng.randint(1, 6), None
        if name in ("CONV_2D", "DEPTHWISE_CONV_2D"):
            arguments |= {f"dilation_{way}": rng.choice([1, 2, 3]) for way in ("width", "height")}
        if name == "DEPTHWISE_CONV_2D":
            arguments["depth_multiplier"] = multiplier = rng.randint(1, 2)
            count, depth = depth * multiplier, 1
            shape = [1, *taps, count]
        elif name == "GROUPED_CONV_2D":
            groups = rng.choice([n for n in range(1, depth + 1) if depth % n == 0])
            arguments["groups"], count, depth = groups, groups * rng.randint(1, 2), depth // groups
        weights = self.weights(shape or [count, *taps, depth], 1 / (depth * math.prod(taps)))
        self.tape.op(name, x, weights, self.bias(count), out=self.result(x), **arguments)

    def pool(self, x):
        sizes = {f"filter_{way}": self.rng.randint(2, 3) for way in ("width", "height")}
        name = self.rng.choice(["AVERAGE_POOL_2D", "MAX_POOL_2D"])
        self.tape.op(name, x, **sizes, **self.window())

    def image(self, x):
        rng, op, nchw = self.rng, self.tape.op, self.rng.random() < 0.5
        resize = rng.choice(["RESIZE_BILINEAR", "RESIZE_NEAREST_NEIGHBOR"])
        flag = {rng.choice(["align_corners", "half_pixel_centers"]): rng.random() < 0.5}
        scales = {f"{way}_scale": rng.choice([0.5, 1.5, 2.0]) for way in ("width", "height")}
        block, paddings = [rng.randint(1, 2), 2], [[rng.randint(0, 1), 0], [0, rng.randint(0, 1)]]
        changes = [
            lambda: op(resize, x, rng.randint(1, 8), rng.randint(1, 8), nchw, **flag),
            lambda: op(resize, x, nchw=nchw, **scales, **flag),
            lambda: op(rng.choice(["DEPTH_TO_SPACE", "SPACE_TO_DEPTH"]), x, 2, nchw),
            lambda: op("SPACE_TO_BATCH_ND", x, block, paddings, nchw),
            lambda: op("BATCH_TO_SPACE_ND", x, block, nchw),
        ]
        rng.choice(changes)()


def _scale(value):
    return value.scale
