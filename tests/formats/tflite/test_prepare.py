"""Whole graphs: real ones, resized ones, subgraphs, and damaged ones."""

import json
import random
import struct

import numpy as np
import pytest

import nntypes
from nntypes.formats.tflite.format.reader import read_file
from nntypes.formats.tflite.format.records import Operator, options_of
from nntypes.formats.tflite.format.schema import OPERATORS
from nntypes.formats.tflite.format.writer import write_file
from nntypes.formats.tflite.operators import multiply_adds
from nntypes.formats.tflite.operators.terms.preparing import Dynamic, DynamicCause
from nntypes.formats.tflite.prepare import prepare_graph
from tests.formats.tflite.operators.uses import USES, sketched
from tests.support.shared import SHARED, shared_path
from tests.support.tflite_preparing import allocated, judged
from tests.support.tflite_records import Sketch, delegate_cases


def model(name):
    return read_file(shared_path(f"models/{name}.tflite").read_bytes())


def test_the_delegate_finds_the_same_dynamic_tensors_and_litert_the_same_shapes():
    files = [(case["tflite"], case["expect"]) for case in delegate_cases()]
    models = json.loads(shared_path("delegate/models.json").read_text())
    files += [((SHARED / name).read_bytes(), expect) for name, expect in models.items()]
    for data, expect in files:
        file = read_file(data)
        is_runnable = b"Convolution2DTransposeBias" not in data
        prepared = judged(file) if is_runnable else prepare_graph(file)
        assert bool(prepared.dynamic) == (expect["33"].get("error") == "dynamic-tensors")


def test_shape_arithmetic_comes_through_for_another_batch():
    prepared = judged(model("published/ultraface_rfb320"), {0: [3, 240, 320, 3]}, invoke=True)
    assert prepared.dynamic
    assert not prepared.unsized
    assert {prepared.shapes[index][0] for index in prepared.graph.outputs} == {3}


def test_mediapipes_transposed_convolution_has_the_stored_shape():
    prepared = prepare_graph(model("tflite/selfie_segmentation_fp16"))
    assert list(prepared.shapes) == [tensor.shape for tensor in prepared.graph.tensors]
    assert not prepared.unsized


@pytest.mark.parametrize("use", USES, ids=lambda use: use[0])
def test_a_larger_batch_fits_exactly_where_litert_can_prepare_it(use):
    file = sketched(*use).file()
    graph = file.subgraphs[0]
    shape = graph.inputs and graph.tensors[graph.inputs[0]].shape
    resized = {0: [shape[0] + 2, *shape[1:]]} if shape else {}
    if prepare_graph(file, 0, resized).error is None:
        judged(file, resized)
    else:
        with pytest.raises(RuntimeError):
            allocated(file, resized)[0].invoke()


@pytest.mark.parametrize(
    ("fields", "shape"),
    [({"options": {"keep_dims": True}}, (1, 3)), ({"options": {}}, (3,)), ({}, (3,))],
)
def test_an_operator_made_with_only_some_options(fields, shape):
    sketch = Sketch()
    inputs, result = (sketch.input([2, 3]), sketch.constant([0])), sketch.tensor()
    sketch.operators.append(Operator("SUM", inputs, (result,), **fields))
    assert judged(sketch.file()).shapes[result] == shape


def test_a_misfit_says_why_and_what_follows_is_a_guess():
    sketch = Sketch()
    flat = sketch.op("RESHAPE", sketch.input([1, 6]), [6])
    last = sketch.op("SPLIT", [5], flat, num_splits=1, results=["float32"])
    prepared = prepare_graph(sketch.file(), 0, {0: [2, 6]})
    assert (prepared.error.spot.operator, prepared.error.cause.summary) == (
        0,
        "it can't reshape [2, 6] to [6]",
    )
    assert prepared.unsized == {flat, last}


@pytest.mark.parametrize("shapes", [{1: [1]}, {-1: [1]}, {0: [-1]}, {0: [2**31]}, {0: [1] * 33}])
def test_impossible_input_shapes_are_refused(shapes):
    with pytest.raises(nntypes.FormatError, match="input"):
        prepare_graph(sketched(*USES[0]).file(), 0, shapes)


def test_an_unknown_operators_stored_shapes_hold_only_for_its_stored_inputs():
    sketch = Sketch()
    x, result = sketch.input([1, 4]), sketch.tensor([1, 2])
    sketch.operators.append(Operator("CUSTOM", (x,), (result,), custom_code="ADD"))
    sizes = sketch.op("SHAPE", result, results=["int32"])
    assert prepare_graph(sketch.file()).values == {sizes: (1, 2)}
    resized = prepare_graph(sketch.file(), 0, {0: [3, 4]})
    assert (resized.unsized, resized.values, resized.dynamic) == ({result}, {}, {})


def test_strings_and_tables_are_dynamic():
    sketch = Sketch()
    table = sketch.op("HASHTABLE", results=["resource"], key_dtype="int64", value_dtype="string")
    default = sketch.input([1], "string")
    words = sketch.op(
        "HASHTABLE_FIND", table, sketch.input([3], "int64"), default, results=["string"]
    )
    size = sketch.op("HASHTABLE_SIZE", table, results=["int64"])
    prepared = judged(sketch.file()._replace(subgraphs=[sketch.graph(size, default)]))
    assert prepared.dynamic == {
        index: Dynamic(operator, DynamicCause.STRINGS)
        for index, operator in ((table, 0), (words, 1), (default, None))
    }
    assert [prepared.shapes[index] for index in (table, words, size)] == [(1,), (3,), (1,)]


@pytest.mark.parametrize("shape", [(), (2,)])
def test_a_variable_is_static_if_it_has_a_rank(shape):
    sketch = Sketch()
    handle = sketch.op("VAR_HANDLE", results=[sketch.tensor([1], "resource")], shared_name="v")
    sketch.op("READ_VARIABLE", handle, results=[sketch.tensor(shape)])
    assert bool(judged(sketch.file()).dynamic) == (not shape)


def branch(kind):
    sketch = Sketch()
    x = sketch.input([1])
    if kind == "doubles":
        sketch.op("TILE", x, [2])
    elif kind == "dynamic":
        sketch.op("RESHAPE", x, sketch.op("NEG", [1]))
    elif kind == "test":
        sketch.op("LESS", sketch.op("SUM", x, [0]), np.float32([0]), results=["bool"])
    else:
        sketch.op("NEG", x)
    return sketch.graph()


@pytest.mark.parametrize(
    ("name", "kinds", "shape"),
    [
        ("IF", ("doubles", "doubles"), (6,)),
        ("IF", ("keeps", "doubles"), None),
        ("IF", ("keeps", "dynamic"), None),
        ("WHILE", ("test", "keeps"), (3,)),
        ("WHILE", ("test", "doubles"), None),
        ("WHILE", ("test", "dynamic"), None),
        ("STABLEHLO_CASE", ("doubles", "doubles"), (6,)),
        ("STABLEHLO_COMPOSITE", ("doubles",), (6,)),
        ("STABLEHLO_COMPOSITE", ("dynamic",), None),
    ],
)
def test_subgraphs_are_prepared_for_their_callers_shapes(name, kinds, shape):
    sketch = Sketch()
    choice, options = {
        "IF": (["bool"], {"then_subgraph_index": 1, "else_subgraph_index": 2}),
        "WHILE": ([], {"cond_subgraph_index": 1, "body_subgraph_index": 2}),
        "STABLEHLO_CASE": (["int32"], {"branch_subgraph_indices": (1, 2)}),
        "STABLEHLO_COMPOSITE": (
            [],
            {"decomposition_subgraph_index": 1, "composite_attributes": b""},
        ),
    }[name]
    inputs = [*[sketch.input([1], type) for type in choice], sketch.input([3])]
    result = sketch.op(name, *inputs, results=["float32"], **options)
    prepared = judged(sketch.file(*map(branch, kinds)))
    assert [callee.shapes[0] for callee in prepared.callees[0]] == [(3,)] * len(kinds)
    if shape:
        assert prepared.shapes[result] == shape
    else:
        assert prepared.dynamic == {result: Dynamic(0, DynamicCause.SUBGRAPH)}


def caller(callee, growths):
    """A graph that calls another once for each of some ever longer inputs."""
    sketch = Sketch()
    x = sketch.input([1, 1])
    for growth in growths:
        grown = sketch.op("PAD", x, [[0, growth], [0, callee * growth**2]])
        sketch.op("STABLEHLO_COMPOSITE", grown, decomposition_subgraph_index=callee)
    return sketch.graph()


def test_calls_cannot_make_it_run_for_ever():
    file = sketched(*USES[0]).file()
    endless = prepare_graph(file._replace(subgraphs=[caller(0, [0, 0, 0])]))
    assert endless.error.cause.summary == "its subgraphs call each other without end"
    fanning = [*[caller(callee, [1, 2, 3, 4]) for callee in range(1, 40)], file.subgraphs[0]]
    assert prepare_graph(file._replace(subgraphs=fanning)).unsized


def test_mutations_raise_only_format_errors():
    rng, prepared_files = random.Random(0), 0
    sources = [write_file(sketched(*use).file()) for use in USES]
    for _ in range(3000):
        data = bytearray(rng.choice(sources))
        for _ in range(rng.choice([1, 2])):
            number = rng.choice([0, 0, 1, 2, 3, -1, -1, 2**31 - 1])
            struct.pack_into("<i", data, 4 * rng.randrange(2, len(data) // 4), number)
        try:
            file = read_file(data)
        except nntypes.FormatError:
            continue
        prepared = prepare_graph(file)
        assert all(multiply_adds(op) >= 0 for op in prepared.operators)
        prepared_files += 1
    assert prepared_files > 500


def test_any_operator_on_any_inputs_is_prepared_or_is_a_misfit():
    rng, fitting = random.Random(0), 0

    def some_input(sketch):
        shape = [rng.choice([0, 1, 1, 2, 4]) for _ in range(rng.choice([0, 1, 1, 2, 4, 5]))]
        number = rng.choice([0, 1, 1, 2, -1, 2**31 - 1])
        constants = [
            np.full(shape, number, "int32"),
            np.full(shape, rng.choice([0.5, np.nan, np.inf]), "float32"),
        ]
        return rng.choice([None, sketch.input(shape), *constants, constants[0], constants[0]])

    for name in OPERATORS * 30:
        sketch = Sketch()
        inputs = [some_input(sketch) for _ in range(rng.choice([0, 1, 1, 2, 2, 3, 4]))]
        options = {
            key: rng.choice([-1, 0, 1, 2])
            for key, value in options_of(name).items()
            if type(value) is int and "subgraph" not in key
        }
        results = [rng.choice(["int32", "float32", "bool"])] * rng.choice([0, 1, 1, 1, 2])
        sketch.op(name, *inputs, results=results, **options)
        prepared = prepare_graph(sketch.file())
        assert multiply_adds(prepared.operators[0]) >= 0
        assert all(type(size) is int and size >= 0 for shape in prepared.shapes for size in shape)
        fitting += prepared.error is None
    assert 1000 < fitting < 5000
