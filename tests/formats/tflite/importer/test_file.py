"""Corrupt files give a FormatError and nothing else."""

import random
import struct
import subprocess
import sys
import tracemalloc

import flatbuffers
import pytest

import nntypes
from nntypes.formats.tflite.importer import read_tflite
from nntypes.ir.assembly import assemble
from tests.formats.tflite.importer.test_importer import nested
from tests.formats.tflite.importer.test_operators import CASES
from tests.formats.tflite.importer.test_tensors import level, sparse
from tests.support.shared import ROOT
from tests.support.tflite_writer import Net, packed, schema

EXAMPLE = ROOT / "examples/classifier.tflite"
EXTREMES = [0, 1, 2, 3, 4, 5, -1, -2, 255, 65536, 2**31 - 1, -(2**31), 0x7F800000, 0x7FC00000]


def relu():
    net = Net()
    return net.output(net.op("RELU", [net.input([2])], net.tensor([2])))


def survives(data):
    """Whether a file can be read. All that is imported whole must be valid."""
    try:
        source = read_tflite(data)
    except nntypes.FormatError:
        return False
    if not any(operator.refusal for operator in source.operators):
        report = nntypes.validate(assemble(source.program), shapes=True)
        assert report.ok, report.diagnostics
    return True


def mutated(data, rng):
    data = bytearray(data)
    for _ in range(rng.choice([1, 1, 2, 4])):
        if rng.random() < 0.3:
            data[rng.randrange(len(data))] = rng.randrange(256)
        else:
            struct.pack_into("<i", data, rng.randrange(len(data) // 4) * 4, rng.choice(EXTREMES))
    return bytes(data)


def scrambled(data, rng):
    """A well-formed file with one nonsensical field, which reaches further than a random byte."""
    model = schema.ModelT.InitFromPackedBuf(data, 0)
    graph = rng.choice(model.subgraphs)
    tensor, operator = rng.choice(graph.tensors), rng.choice(graph.operators)
    match rng.randrange(6):
        case 0:
            tensor.shape = [
                rng.choice([0, 1, 1, 2, 3, 4, 2**31 - 1]) for _ in range(rng.randrange(6))
            ]
        case 1:
            tensor.type = rng.choice([0, 1, 2, 3, 4, 5, 6, 7, 9, 17])
        case 2:
            tensor.shapeSignature = [rng.choice([-1, size]) for size in tensor.shape]
        case 3:
            inputs = list(operator.inputs)
            inputs[rng.randrange(len(inputs))] = rng.choice([-1, *inputs])
            operator.inputs = inputs[: rng.choice([None, None, -1, 0])]
        case 4:
            model.operatorCodes[0].deprecatedBuiltinCode = 0
            model.operatorCodes[0].builtinCode = rng.randrange(153)
        case 5:
            operator.outputs = graph.outputs = list(operator.outputs)[1:]
    return packed(model)


def test_mutations_raise_only_format_errors_and_take_little_memory():
    rng = random.Random(0)
    files = [one.build()[0] for one in CASES]
    files += [EXAMPLE.read_bytes(), nested(2, "NEG").tobytes(), sparse(16, [level(4)] * 2)] * 20
    tracemalloc.start()
    try:
        read = [survives(change(data, rng)) for data in files for change in (mutated, scrambled)]
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert 0.2 < sum(read) / len(read) < 0.9
    assert peak < 256 << 20


def test_a_truncated_file_is_refused():
    data = EXAMPLE.read_bytes()
    assert not any(survives(data[:length]) for length in range(0, len(data) - 8, 7))


def test_one_table_behind_many_offsets_is_not_read_for_ever():
    builder = flatbuffers.Builder()

    def vector(table):
        builder.StartVector(4, 3000, 4)
        for _ in range(3000):
            builder.PrependUOffsetTRelative(table)
        return builder.EndVector()

    def table(slot=None, child=None):
        builder.StartObject(3)
        if slot == 2:
            builder.PrependUint32Slot(0, 3, 0)
        if child:
            builder.PrependUOffsetTRelativeSlot(slot, child, 0)
        return builder.EndObject()

    builder.Finish(table(2, vector(table(0, vector(table())))), b"TFL3")
    with pytest.raises(nntypes.FormatError, match="far more than a file of its size"):
        read_tflite(bytes(builder.Output()))


@pytest.mark.parametrize(
    ("place", "field", "value", "words"),
    [
        ("model", "version", 2, "schema version is 2"),
        ("model", "subgraphs", [], "no graph"),
        ("graph", "outputs", [2], "tensor 2, but has 2 tensors"),
        ("operator", "outputs", [0], "input and its output"),
        ("operator", "inputs", [-2], "tensor -2"),
        ("operator", "opcodeIndex", 1, "operator code 1"),
        ("tensor", "buffer", 5, "buffer 5"),
        ("tensor", "shape", [-7], r"the shape \[-7\]"),
    ],
)
def test_the_fault_is_named(place, field, value, words):
    net = relu()
    places = {"operator": net.graph.operators[0], "tensor": net.graph.tensors[0], **vars(net)}
    setattr(places[place], field, value)
    with pytest.raises(nntypes.FormatError, match=words):
        read_tflite(net.tobytes())


@pytest.mark.parametrize(
    ("old", "new", "name"), [(19, 0, "RELU"), (127, 152, "RELU_0_TO_1"), (127, 999, "BUILTIN_999")]
)
def test_the_code_is_the_larger_of_two_fields(old, new, name):
    net = relu()
    (code,) = net.model.operatorCodes
    code.deprecatedBuiltinCode, code.builtinCode = old, new
    assert read_tflite(net.tobytes()).operators[0].name == name


def test_reading_imports_neither_the_kernels_nor_the_bindings():
    script = (
        "import sys; from nntypes.formats.tflite.importer import read_tflite; "
        "read_tflite(open(sys.argv[1], 'rb').read()); "
        "heavy = 'nntypes.runtime.kernels', 'ai_edge', 'tflite'; "
        "print([m for m in sys.modules if m.startswith(heavy)])"
    )
    assert subprocess.check_output([sys.executable, "-c", script, EXAMPLE], text=True) == "[]\n"
