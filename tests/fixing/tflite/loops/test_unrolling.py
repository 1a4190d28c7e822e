from collections import Counter

import numpy as np
import pytest

import nntypes
from nntypes.backends.backend import DEFAULT_OPTIONS, Phone
from nntypes.fixing.tflite.loops import unrolling
from nntypes.fixing.tflite.patching.target import DelegateTarget
from nntypes.formats.model_file import ModelFile
from nntypes.formats.tflite.format.reader import read_file
from nntypes.formats.tflite.format.records import Operator, SignatureDef, options_of
from nntypes.formats.tflite.format.writer import write_file
from tests.support.fix_judge import complaints, differences
from tests.support.shared import shared_path
from tests.support.tflite_loops import LoopFile, recurrent, written

DRAWS = "normal", "wide", "mask"


def whole(data, target="android-10", **options):
    fixed = nntypes.fix(data, target, **options)
    assert fixed.whole, fixed.remaining
    assert fixed.rewrites[0].name == "unroll-loop"
    assert fixed.verification.ok
    assert complaints(data, fixed, target, draws=DRAWS, twice=False) == []
    return fixed


def names(fixed):
    return Counter(operator.name for operator in read_file(fixed.data).subgraphs[0].operators)


def network(seed, masked=False, stacked=False, bidirectional=False, last=False, **layer):
    rng, file = np.random.default_rng(seed), LoopFile()
    batch, steps, features, units = (int(rng.integers(least, 6)) for least in (1, 2, 2, 2))
    s = file.main
    x = s.input(shape=(batch, steps, features))
    x, mask = s.do("TRANSPOSE", x, [1, 0, 2], shape=(steps, batch, features)), None
    if masked:
        used = s.do("GREATER", x, s.constant(1), type="bool")
        mask = s.do("REDUCE_ANY", used, [2], shape=(steps, batch, 1), keep_dims=True)
    sequence, state = recurrent(file, x, rng, units, mask=mask, **layer)
    if bidirectional:
        backward, _ = recurrent(file, s.do("REVERSE_V2", x, [0]), rng, units, **layer)
        parts = sequence, s.do("REVERSE_V2", backward, [0])
        sequence = s.do("CONCATENATION", *parts, shape=(steps, batch, 2 * units), axis=-1)
    if stacked:
        sequence, state = recurrent(file, sequence, rng, units, mask=mask, **layer)
    return file.data(state) if last else file.data(sequence, state)


KINDS = "last", "gru", "masked", "stacked", "bidirectional", "half", "in_place"


@pytest.mark.parametrize("seed", range(11))
def test_recurrent_layers_become_whole(seed):
    drawn = [kind for kind in KINDS if np.random.default_rng([seed, KINDS.index(kind)]).integers(2)]
    whole(network(seed, **dict.fromkeys(KINDS[seed : seed + 1] or drawn, True)))


@pytest.mark.parametrize("target", ["android-9", "android-13"])
def test_other_releases(target):
    whole(network(20, stacked=True), target)


@pytest.mark.parametrize("in_place", [False, True])
def test_steps_share_weights_and_a_tensor_array_is_joined_once(in_place):
    file = LoopFile()
    x = file.main.input(shape=(12, 2, 32))
    data = file.data(recurrent(file, x, np.random.default_rng(0), 32, in_place=in_place)[0])
    fixed = whole(data)
    assert names(fixed)["CONCATENATION"] == 1
    assert names(fixed)["SPLIT"] == 12 + 1
    graph = read_file(fixed.data).subgraphs[0]
    layers = [op for op in graph.operators if op.name == "FULLY_CONNECTED"]
    assert (len(layers), len({op.inputs[1] for op in layers})) == (24, 2)
    assert set(fixed.origins) == {0} and fixed.before.operator_names == ("WHILE",)


@pytest.mark.parametrize(
    "name",
    [
        "faults_0_2_0/keras_lstm_while.tflite",
        "faults_0_2_0/keras_lstm_sequences.tflite",
        "models/converted/lstm_f32.tflite",
    ],
)
def test_what_keras_writes(name):
    data = shared_path(name).read_bytes()
    assert len(whole(data).data) <= 3 * len(data)


def powers(steps, shape=(2, 3), body=lambda s, i, x: [s.do("TANH", x)]):
    file = LoopFile()
    x = file.main.open(file.main.input, "float32", shape)
    return file.data(*file.repeat(file.main, steps, [x], body))


@pytest.mark.parametrize("shape", [(2, 3), (None, 3)])
@pytest.mark.parametrize("steps", [0, 1, 4])
def test_a_loop_that_needs_no_size_can_still_be_resized(steps, shape):
    fixed = whole(powers(steps, shape))
    assert names(fixed) == ({"TANH": steps} if steps else {"CONCATENATION": 1})


def summing_rows(shape):
    """A loop over as many rows as its input has."""
    file = LoopFile()
    s = file.main
    x = s.open(s.input, "float32", shape)
    sizes = s.do("SHAPE", x, shape=[2], type="int32", out_type="int32")
    rows = s.do("GATHER", sizes, s.int(0), shape=())

    def step(s, i, rows, total, x):
        row = s.do("GATHER", x, i, shape=shape[1:])
        return s.do("ADD", i, s.int(1)), rows, s.do("ADD", total, row), x

    operands = [s.int(0), rows, s.constant(np.ones(shape[1:])), x]
    results = file.loop(s, operands, lambda s, i, n, *_: s.do("LESS", i, n, type="bool"), step)
    return file.data(results[2])


def test_a_number_of_steps_that_follows_from_a_size_gets_a_guard():
    assert "guard-sizes" in [each.name for each in whole(summing_rows((4, 3))).rewrites]


def test_a_dynamic_number_of_steps_needs_its_size():
    data = summing_rows((None, 3))
    fixed = nntypes.fix(data, "android-10")
    assert any("nor on a dynamic size" in why for why in fixed.remaining[2])
    fixed = nntypes.fix(data, "android-10", input_shapes={0: [5, 3]})
    assert fixed.whole and names(fixed)["ADD"] == 5
    assert read_file(fixed.data).subgraphs[0].tensors[0].partial_shape == (5, 3)


def test_nested_loops_and_a_branch_on_the_counter():
    file = LoopFile()

    def inner(s, i, x):
        branches = [file.subgraph(s, [x], lambda b, y, n=n: [b.do(n, y)]) for n in ("TANH", "NEG")]
        options = options_of("IF", then_subgraph_index=branches[0], else_subgraph_index=branches[1])
        is_first, result = s.do("EQUAL", i, s.int(0), type="bool"), s.tensor(shape=(2, 3))
        s.operators.append(Operator("IF", (is_first, x), (result,), options))
        return [result]

    x = file.main.input(shape=(2, 3))
    results = file.repeat(file.main, 2, [x], lambda s, i, y: file.repeat(s, 3, [y], inner))
    assert names(whole(file.data(*results))) == {"TANH": 2, "NEG": 4}


def test_an_array_that_is_partly_written_and_read_back():
    file = LoopFile()
    x = file.main.input(shape=(6, 2, 3))

    def step(s, i, array):
        row = s.do("TANH", s.do("GATHER", array, i, shape=(2, 3)))
        return [written(s, array, s.do("ADD", i, s.int(1)), row)]

    whole(file.data(*file.repeat(file.main, 3, [x], step)))


def test_every_signature_is_unrolled():
    file = read_file(powers(3))
    ports = (("x", file.subgraphs[0].inputs[0]),), (("y", file.subgraphs[0].outputs[0]),)
    signatures = [SignatureDef(key, index, *ports) for key, index in (("a", 0), ("b", 3))]
    both = file._replace(subgraphs=[*file.subgraphs, file.subgraphs[0]], signatures=signatures)
    assert [each.subgraph for each in whole(write_file(both)).rewrites] == [0, 3]


def until_small():
    file = LoopFile()

    def is_large(s, x):
        return s.do("GREATER", s.do("SUM", x, [0], shape=()), s.constant(0.1), type="bool")

    x = file.main.input(shape=[3])
    return file.data(
        *file.loop(file.main, [x], is_large, lambda s, y: [s.do("MUL", y, s.constant(0.5))])
    )


def noisy(s, i, x):
    return [s.do("ADD", x, s.do("RANDOM_UNIFORM", [2, 3], shape=(2, 3), type="float32", seed=1))]


def long_body(s, i, x):
    for _ in range(50):
        x = s.do("TANH", x)
    return [x]


@pytest.mark.parametrize(
    ("data", "why"),
    [
        (until_small(), "depends neither on the data"),
        (powers(2**31 - 1), "at most 1,024 steps"),
        (powers(500, body=long_body), "20,000 operators"),
        (powers(2, body=noisy), "random numbers"),
    ],
    ids=["data", "endless", "large", "random"],
)
def test_a_loop_that_cannot_be_unrolled_says_why(data, why):
    fixed = nntypes.fix(data, "android-10")
    assert not fixed.whole and "WHILE" in fixed.after.operator_names
    assert any(why in each for each in fixed.remaining[0])


def test_a_loop_that_doubles_a_constant_takes_no_memory_for_it():
    file = LoopFile()

    def doubled(s, i, x):
        return [s.do("CONCATENATION", x, x, shape=[None])]

    results = file.repeat(file.main, 24, [file.main.constant([1, 2])], doubled)
    main, entry = read_file(file.data(*results)), ModelFile(file.data(*results)).entry
    target = DelegateTarget(Phone.of("android-10", None), DEFAULT_OPTIONS)
    unrolled = unrolling.unroll_loops(main, entry, target)
    assert unrolled.origins and len(write_file(unrolled.file)) < 50_000


def test_a_wrong_unrolling_is_caught(monkeypatch):
    monkeypatch.setattr(unrolling.Tracer, "loop", lambda self, loop, values: values)
    fixed = nntypes.fix(data := powers(3), "android-10")
    assert "unrolled, it gave other results on the inputs tried" in fixed.remaining[0]
    assert differences(data, fixed.data, draws=DRAWS) == []
