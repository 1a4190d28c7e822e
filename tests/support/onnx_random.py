"""Seeded random ONNX graphs, which mix layouts, ranks and opsets as no exporter would."""

import math
import random

import numpy as np
from onnx import shape_inference

from tests.support.onnx_graphs import OnnxBuilder, floats, runtime_outputs


class _Grower:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.g = OnnxBuilder(self.random.choice([9, 10, 11, 12, 13, 17, 18, 19, 21]))
        self.shapes = {}

    def weights(self, *shape):
        return floats(*shape, seed=self.random.randrange(99)) * np.float32(0.5)

    def either(self, name, since, x, values, **attributes):
        """An operator with lists that are attributes before some opset, and inputs from it on."""
        if self.g.opset < since:
            return self.g(name, x, **values, **attributes)
        return self.g(name, x, *[np.array(v, np.int64) for v in values.values()], **attributes)

    def axis(self, shape):
        return self.random.randrange(-len(shape) * (self.g.opset >= 11), len(shape))

    def window(self, shape, *, dilated):
        pick, rank = self.random.choice, len(shape) - 2
        kernel = [min(pick([1, 2, 3]), size) for size in shape[2:]]
        options = {"kernel_shape": kernel, "strides": [pick([1, 1, 2, 3]) for _ in kernel]}
        if self.random.random() < 0.3:
            options["strides"] = list(map(min, options["strides"], kernel))
            return {**options, "auto_pad": pick(["SAME_UPPER", "SAME_LOWER", "VALID"])}
        if dilated and min(shape[2:]) > 4:
            options["dilations"] = [pick([1, 2]) for _ in range(rank)]
        return {**options, "pads": [self.random.randrange(taps) for taps in kernel * 2]}

    def convolve(self, x, shape):
        if len(shape) not in (3, 4):
            return None
        groups = self.random.choice([n for n in (1, 1, 2, shape[1]) if shape[1] % n == 0])
        options, units = self.window(shape, dilated=True), groups * self.random.choice([1, 2, 3])
        bias = [self.weights(units)] * self.random.randrange(2)
        if self.random.random() < 0.7:
            kernel = self.weights(units, shape[1] // groups, *options["kernel_shape"])
            return self.g("Conv", x, kernel, *bias, group=groups, **options)
        kernel = self.weights(shape[1], units // groups, *options["kernel_shape"])
        options["output_padding"] = [self.random.randrange(n) for n in options["strides"]]
        if "auto_pad" in options:
            del options["output_padding"]
        return self.g("ConvTranspose", x, kernel, *bias, group=groups, **options)

    def pool(self, x, shape):
        if len(shape) not in (3, 4):
            return None
        name = self.random.choice(["MaxPool", "AveragePool"])
        if self.random.random() < 0.15:
            return self.g("Global" + name, x)
        options = self.window(shape, dilated=self.g.opset >= (10 if name == "MaxPool" else 19))
        if self.g.opset >= 10 and "pads" in options:
            options["ceil_mode"] = self.random.randrange(2)
        if name == "AveragePool":
            options["count_include_pad"] = self.random.randrange(2)
        return self.g(name, x, **options)

    def resize(self, x, shape):
        if len(shape) != 4:
            return None
        pick = self.random.choice
        scales = np.array([1, 1, *(pick([1, 2, 3, 1.5, 0.5, 0.7]) for _ in "hw")], np.float32)
        if self.g.opset < 11:
            scales = np.maximum(scales, 1) if self.g.opset == 9 else scales
            name = "Upsample" if self.g.opset == 9 else "Resize"
            return self.g(name, x, scales, mode=pick(["nearest", "linear"]))
        modes = ["half_pixel", "asymmetric", "align_corners", "pytorch_half_pixel"]
        options = {
            "mode": pick(["nearest", "nearest", "linear", "linear", "cubic"]),
            "coordinate_transformation_mode": pick(
                modes + ["half_pixel_symmetric"] * (self.g.opset >= 19)
            ),
            "nearest_mode": pick(["floor", "ceil", "round_prefer_floor", "round_prefer_ceil"]),
        }
        none = np.zeros(0, np.float32)
        if self.random.random() < 0.5:
            return self.g("Resize", x, none, scales, **options)
        sizes = [*shape[:2], self.random.randint(1, 12), self.random.randint(1, 12)]
        return self.g("Resize", x, none, none if self.g.opset < 13 else None, sizes, **options)

    def reshape(self, x, shape):
        primes, sizes = [], []
        for size in shape:
            own = []
            for prime in range(2, size + 1):
                while size % prime == 0:
                    own, size = [*own, prime], size // prime
            primes += self.random.sample(own, len(own))
        if self.random.random() < 0.2:
            self.random.shuffle(primes)
        ends = sorted(self.random.choices(range(len(primes) + 1), k=self.random.randrange(6)))
        sizes = [math.prod(primes[a:b]) for a, b in zip([0, *ends], [*ends, None], strict=True)]
        sizes[self.random.randrange(len(sizes))] = -1
        return self.g("Reshape", x, sizes)

    def transpose(self, x, shape):
        return self.g("Transpose", x, perm=self.random.sample(range(len(shape)), len(shape)))

    def unary(self, x, shape):
        name = self.random.choice(
            ["Relu", "Sigmoid", "Tanh", "Abs", "Neg", "LeakyRelu", "Erf", "HardSigmoid", "Softplus"]
        )
        return self.g(name, x)

    def binary(self, x, shape):
        other = self.weights(
            *[self.random.choice([1, size]) for size in shape][self.random.randrange(len(shape)) :]
        )
        if self.random.random() < 0.5:
            fitting = [
                name
                for name, sizes in self.shapes.items()
                if len(sizes) <= len(shape)
                and all(a in (1, b) for a, b in zip(sizes[::-1], shape[::-1], strict=False))
            ]
            other = self.random.choice(fitting)
        pair = self.random.sample([x, other], 2)
        name = self.random.choice(["Add", "Mul", "Sub", "Max", "Where"])
        return (
            self.g("Where", self.weights(*shape) > 0, *pair)
            if name == "Where"
            else self.g(name, *pair)
        )

    def multiply(self, x, shape):
        if len(shape) > 1 and self.random.random() < 0.4:
            swapped = [*range(len(shape) - 2), len(shape) - 1, len(shape) - 2]
            return self.g("MatMul", x, self.g("Transpose", self.g("Tanh", x), perm=swapped))
        return self.g("MatMul", x, self.weights(shape[-1], self.random.choice([1, 3, 4])))

    def normalize(self, x, shape):
        name = self.random.choice(
            ["Softmax", "LogSoftmax", "BatchNormalization", "LayerNormalization"]
        )
        if name.endswith("max"):
            return self.g(name, x, axis=self.axis(shape))
        if name.startswith("Batch") and len(shape) > 1:
            return self.g(
                name,
                x,
                *(self.weights(shape[1]) for _ in range(3)),
                abs(self.weights(shape[1])) + 1,
            )
        if self.g.opset >= 17:
            axis = self.axis(shape)
            return self.g(
                "LayerNormalization", x, self.weights(*shape[axis:]), axis=axis, epsilon=0.1
            )
        return None

    def reduce(self, x, shape):
        name = self.random.choice(["ReduceMean", "ReduceSum", "ReduceMax", "ReduceL2"])
        axes = self.random.sample(range(len(shape)), self.random.randint(1, min(2, len(shape))))
        keeps = int(len(axes) == len(shape) or self.random.random() < 0.5)
        return self.either(
            name, 13 if name == "ReduceSum" else 18, x, {"axes": axes}, keepdims=keeps
        )

    def slice(self, x, shape):
        axes = self.random.sample(range(len(shape)), self.random.randint(1, min(2, len(shape))))
        starts = [self.random.randrange(-shape[axis], shape[axis]) for axis in axes]
        steps = [self.random.choice([1, 1, 2, -1]) if self.g.opset >= 10 else 1 for _ in axes]
        lists = {"starts": starts, "ends": [step * 2**40 for step in steps], "axes": axes}
        return self.either("Slice", 10, x, lists | ({"steps": steps} if self.g.opset >= 10 else {}))

    def gather(self, x, shape):
        axis = self.axis(shape)
        sizes = self.random.choice([(), (2,), (3,), (2, 2)][len(shape) == 1 :])
        indices = [
            self.random.randrange(-shape[axis], shape[axis]) for _ in range(math.prod(sizes))
        ]
        return self.g("Gather", x, np.reshape(indices, sizes), axis=axis)

    def join(self, x, shape):
        other = self.random.choice([name for name, sizes in self.shapes.items() if sizes == shape])
        if self.random.random() < 0.3:
            return self.g("Tile", x, [self.random.choice([1, 1, 2]) for _ in shape])
        return self.g(
            "Concat", x, self.random.choice([other, self.weights(*shape)]), axis=self.axis(shape)
        )

    def pad(self, x, shape):
        pads = [self.random.choice([0, 0, min(size - 1, 2)]) for size in shape * 2]
        mode = self.random.choice(["constant", "constant", "edge", "reflect"])
        return self.either("Pad", 11, x, {"pads": pads}, mode=mode)

    def grow(self):
        x = list(self.shapes)[max(-len(self.shapes), self.random.choice([-1, -1, -1, -2, -3]))]
        moves = [
            self.convolve,
            self.convolve,
            self.pool,
            self.resize,
            self.reshape,
            self.reshape,
            self.transpose,
            self.transpose,
        ]
        moves += [
            self.unary,
            self.binary,
            self.binary,
            self.multiply,
            self.normalize,
            self.reduce,
            self.slice,
            self.gather,
            self.join,
            self.pad,
        ]
        if name := self.random.choice(moves)(x, self.shapes[x]):
            shape = runtime_outputs(self.g.model(name), self.g.feeds)[0].shape
            # Older opsets infer a size for ceil_mode that ONNX Runtime neither gives nor overlooks.
            (output,) = shape_inference.infer_shapes(self.g.model(name)).graph.output
            is_agreed = shape == tuple(n.dim_value for n in output.type.tensor_type.shape.dim)
            if is_agreed and 0 < len(shape) <= 6 and 0 < math.prod(shape) < 5000:
                self.shapes[name] = shape
            else:
                del self.g.nodes[-1]


def random_graph(seed, steps=10):
    """A builder, and the names of some of its tensors to have as outputs."""
    grower = _Grower(seed)
    pick = grower.random.choice
    shape = (pick([1, 1, 2]), pick([1, 3, 4]), pick([1, 5, 6, 8]), pick([4, 6, 7]))
    grower.shapes[grower.g.input(floats(*shape))] = shape
    while len(grower.shapes) <= steps:
        grower.grow()
    names = list(grower.shapes)[1:]
    return grower.g, list(dict.fromkeys([names[-1], pick(names), pick(names)]))
