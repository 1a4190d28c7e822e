"""Small TFLite models of one operator, described in a line each."""

from dataclasses import dataclass, field

import numpy as np

import nntypes
from nntypes.formats.tflite.importer import read_tflite
from nntypes.ir.assembly import assemble
from tests.support.tflite_writer import Net, run_litert

DYNAMIC_SIZE = 3


@dataclass(frozen=True)
class T:
    """A tensor. As an input it has seeded values between `limits`, or else `values`."""

    shape: tuple = ()
    dtype: str = "float32"
    scale: object = None
    zero_point: int = 0
    limits: tuple | None = None
    axis: int = 0
    role: str = "input"
    values: object = None

    def __call__(self, *shape, **changes):
        return T(**{**vars(self), "shape": shape, **changes})

    def const(self, *shape, **changes):
        return self(*shape, role="constant", **changes)

    def state(self, *shape):
        return self(*shape, role="variable")

    def sample(self, rng):
        if self.values is not None:
            return np.array(self.values, self.dtype).reshape(self.shape)
        shape, dtype = [size or DYNAMIC_SIZE for size in self.shape], np.dtype(self.dtype)
        if dtype.kind == "f":
            return np.array(rng.uniform(*self.limits or (-3, 3), shape), dtype)
        whole = {"bool": (0, 1), "uint8": (0, 255), "int8": (-127, 127)}.get(self.dtype, (-40, 40))
        return np.array(rng.integers(*self.limits or whole, shape, endpoint=True), dtype)


F, I32, I64, BOOL = T(), T(dtype="int32"), T(dtype="int64"), T(dtype="bool")
U8, S8 = T(dtype="uint8", scale=0.03, zero_point=120), T(dtype="int8", scale=0.03, zero_point=-7)


@dataclass
class Case:
    """An operator. An input is a `T`, the value of a constant, or None to omit it."""

    name: str
    inputs: list
    outputs: object = F
    options: dict = field(default_factory=dict)
    steps: int = 1
    """How far a quantized result may be from LiteRT's, whose kernels round in their own ways."""
    tolerance: float = 1e-5

    def build(self):
        """The file, and inputs for it."""
        rng, net, arrays = np.random.default_rng(0), Net(), []

        def add(item):
            if not isinstance(item, T):
                return -1 if item is None else net.constant(item)
            if item.role == "constant":
                return net.constant(item.sample(rng), item.scale, item.zero_point, axis=item.axis)
            description = item.shape, item.dtype, item.scale, item.zero_point
            if item.role == "input":
                arrays.append(item.sample(rng))
                return net.input(*description)
            return net.tensor(*description, is_variable=item.role == "variable")

        def results(items):
            return [add(item(*item.shape, role="result")) for item in items]

        options = dict(self.options)
        options["intermediates"] = results(options.get("intermediates", ()))
        inputs = list(map(add, self.inputs))
        outputs = results(self.outputs if isinstance(self.outputs, list) else [self.outputs])
        net.op(self.name, inputs, outputs, **options)
        net.output(*outputs[: 2 if options.get("kernel_type") else None])
        return net.tobytes(), arrays

    def operator(self):
        """What the importer makes of it."""
        return read_tflite(self.build()[0]).operators[0]


def case(name, inputs, outputs=F, steps=1, tolerance=1e-5, **options):
    return Case(name, inputs, outputs, options, steps, tolerance)


def imported(data):
    """A file's model, which must be valid and survive a round trip through JSON."""
    source = read_tflite(data)
    assert [op.refusal for op in source.operators if op.refusal] == []
    assert all(node.origin == (op.index,) for op in source.operators for node in op.nodes)
    model = assemble(source.program)
    report = nntypes.validate(model, shapes=True)
    assert report.ok, report.diagnostics
    assert nntypes.loads(nntypes.dumps(model)) == model
    return model


def assert_same_as_litert(data, inputs, steps=0, tolerance=1e-5):
    expected = run_litert(data, inputs)
    for result, wanted in zip(nntypes.run(imported(data), inputs), expected, strict=True):
        assert result.shape == (wanted.shape or (1,))
        assert result.dtype == (np.int32 if wanted.dtype == np.int64 else wanted.dtype)
        allowed = steps if wanted.dtype in (np.int8, np.uint8, np.int16) else 0
        if wanted.dtype.kind == "f":
            allowed = tolerance * max(1, np.abs(wanted).max())
        assert np.abs(result.astype(np.float64) - wanted).max() <= allowed
