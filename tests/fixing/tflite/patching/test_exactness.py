"""Which patches may be made ahead of which operators. Dry runs show it, as they draw no inputs."""

import numpy as np
import pytest

import nntypes
from nntypes.fixing.editor import Settings
from nntypes.fixing.tflite.analysis.sensitivity import Sensitivity
from nntypes.fixing.tflite.running import litert_process
from nntypes.formats.tflite.format.records import Operator, TfliteFile, options_of
from nntypes.formats.tflite.format.writer import write_file
from tests.support.tflite_graphs import GraphSketch, chain
from tests.support.unverified import unverified_fix


def made(file, lossy=False):
    """Whether each rewrite is lossy, by subgraph and operator."""
    fixed = unverified_fix(file, "android-11", lossy=lossy)
    return {(r.subgraph, step): r.lossy for r in fixed.rewrites for step in r.operations}


def index(s, name, x, *others, **options):
    return s.op(name, x, *others, to=s.tensor("int32", (1, 2, 2)), **options)


def top_k(s, x):
    results = s.tensor(shape=(1, 2, 2, 1)), s.tensor("int32", (1, 2, 2, 1))
    s.operators.append(Operator("TOPK_V2", (x, s.constant(1, "int32")), results))
    return results[1]


def custom(s, x):
    s.operators.append(Operator("CUSTOM", (x,), (s.tensor(),), custom_code="Ours"))
    return s.operators[-1].outputs[0]


def hybrid(s, x):
    weights = s.constant(np.eye(8) * 100, "int8", scale=0.01)
    bias, result = s.constant(np.zeros(8)), s.tensor(shape=(1, 8))
    return s.op("FULLY_CONNECTED", x, weights, bias, to=result, version=3)


JUMPS = {
    "FLOOR": lambda s, x: s.op("FLOOR", x),
    "CEIL": lambda s, x: s.op("CEIL", x),
    "CAST": lambda s, x: s.op("CAST", x, to=s.tensor("int32")),
    "GREATER": lambda s, x: s.op("GREATER", x, s.input(), to=s.tensor("bool")),
    "ARG_MAX": lambda s, x: index(s, "ARG_MAX", x, s.constant(3, "int32"), output_type="int32"),
    "TOPK_V2": top_k,
    "custom": custom,
    "hybrid": hybrid,
}


@pytest.mark.parametrize("jump", JUMPS)
@pytest.mark.parametrize(("name", "rounds"), [("GELU", True), ("SQUARE", False)])
def test_only_a_bit_exact_patch_is_made_ahead_of_a_jump(jump, name, rounds):
    s = GraphSketch()
    file = s.file(JUMPS[jump](s, s.op("TANH", s.op(name, s.op("RELU", s.input())))))
    assert made(file).get((0, 1)) is (None if rounds else False)
    assert made(file, lossy=True)[0, 1] is rounds


def test_the_distance_does_not_matter_but_the_direction_does():
    assert made(chain("GELU", *["TANH"] * 900, "FLOOR")) == {}
    assert made(chain("FLOOR", "GELU")) == {(0, 1): False}


def test_a_constant_that_is_computed_inexactly_is_not_stored_ahead_of_a_jump():
    s = GraphSketch()
    y = s.op("MUL", s.input(), s.op("GELU", s.constant([1, 2])))
    assert made(s.file(y)) == {(0, 1): False}
    assert made(s.file(s.op("FLOOR", y))) == {}


@pytest.fixture
def branches_stay(monkeypatch):
    """Small branches would become a SELECT in the main graph."""
    monkeypatch.setattr("nntypes.fixing.tflite.loops.tracing.MOST_SPECULATED", -1)


def branching(inner, before=(), after=()):
    s, (branch,) = GraphSketch(), chain(*inner).subgraphs
    x = s.input()
    for name in before:
        x = s.op(name, x)
    options = options_of("IF", then_subgraph_index=1, else_subgraph_index=2)
    s.operators.append(Operator("IF", (s.input("bool", [1]), x), (y := s.tensor(),), options))
    for name in after:
        y = s.op(name, y)
    return TfliteFile([s.graph(y), branch, *chain("RELU").subgraphs])


def test_sensitivity_passes_into_and_out_of_subgraphs(branches_stay):
    assert made(branching(["GELU"])) == {(1, 0): False}
    assert made(branching(["GELU"], after=["FLOOR"])) == {}
    assert made(branching(["TANH"], before=["GELU"])) == {(0, 0): False}
    assert made(branching(["FLOOR"], before=["GELU"])) == {}


def test_a_callees_rounding_is_judged_on_the_callers_outputs(branches_stay):
    file = branching(["GELU"])
    s = GraphSketch()
    s.tensors, s.inputs, s.operators = (
        list(part) for part in file.subgraphs[0][:2] + file.subgraphs[0][3:4]
    )
    main = s.graph(s.op("SIN", s.op("MUL", file.subgraphs[0].outputs[0], s.constant([1e6]))))
    magnifying = file._replace(subgraphs=[main, *file.subgraphs[1:]])
    assert [each.subgraph for each in nntypes.fix(write_file(file), "api-30").rewrites] == [1]
    assert nntypes.fix(write_file(magnifying), "api-30").rewrites == []


def test_sensitivity_passes_through_a_variable_to_an_earlier_operator():
    s = GraphSketch()
    handle = s.op("VAR_HANDLE", to=s.tensor("resource", ()))
    floor = s.op("FLOOR", s.op("READ_VARIABLE", handle, to=s.tensor()))
    s.operators.append(Operator("ASSIGN_VARIABLE", (handle, kept := s.op("GELU", s.input())), ()))
    flipping = Sensitivity(s.file(floor)).flipping
    assert (0, kept) in flipping and (0, floor) not in flipping


@pytest.mark.parametrize(
    ("name", "scale", "is_magnified"),
    [("RELU", 0.1, False), ("RELU", 0.05, False), ("RELU", 0.02, True), ("EXP", 0.1, True)],
)
def test_a_step_is_magnified_by_a_finer_scale_or_an_unknown_slope(name, scale, is_magnified):
    s = GraphSketch()
    rounded = s.op("QUANTIZE", x := s.input(), to=s.tensor("int8", scale=0.1))
    result = s.op(name, rounded, to=s.tensor("int8", scale=scale))
    assert Sensitivity(s.file(result)).magnified == (
        {(0, x), (0, rounded)} if is_magnified else set()
    )


def squared_difference(*scales):
    s = GraphSketch()
    a, b = (s.input("int8", (2,), scale) for scale in scales[:2])
    return write_file(
        s.file(s.op("SQUARED_DIFFERENCE", a, b, to=s.tensor("int8", (2,), scales[2])))
    )


def test_a_kernel_that_is_seldom_some_steps_off_is_replaced_only_if_lossy():
    assert nntypes.fix(squared_difference(0.25, 0.125, 0.01), "api-29").after.whole
    coarse = nntypes.fix(squared_difference(1, 1 / 128, 1 / 128), "api-29")
    assert "some steps from the true result" in coarse.remaining[0][-1]
    assert coarse.with_lossy.after.whole


@pytest.mark.parametrize("lossy", [False, True])
def test_a_kernel_that_may_be_coarse_is_not_replaced_without_litert(monkeypatch, lossy):
    monkeypatch.setattr(litert_process, "is_installed", lambda: False)
    fixed = nntypes.fix(squared_difference(0.25, 0.125, 0.01), "api-29", lossy=lossy)
    assert "only nntypes[litert] can check" in fixed.remaining[0][-1]


def test_a_segmenter_that_ends_in_arg_max_is_reached_with_lossy():
    s = GraphSketch()
    size, large = s.constant([32, 32], "int32"), s.tensor(shape=(1, 32, 32, 5))
    s.op(
        "RESIZE_BILINEAR",
        s.input(shape=(1, 8, 8, 5)),
        size,
        to=large,
        half_pixel_centers=True,
        version=3,
    )
    classes = s.tensor("int32", (1, 32, 32))
    data = write_file(
        s.file(s.op("ARG_MAX", large, s.constant(3, "int32"), to=classes, output_type="int32"))
    )
    fixed = nntypes.fix(data, "android-10")
    assert not fixed.after.whole and fixed.with_lossy.after.whole
    assert nntypes.fix(data, "android-10", lossy=True).after.whole


def test_nothing_lossy_is_tried_where_nothing_lossy_was_left_out(monkeypatch):
    runs, run = [], Settings.at_any_loss
    monkeypatch.setattr(Settings, "at_any_loss", lambda *given: runs.append(given) or run(*given))
    s = GraphSketch()
    fixed = nntypes.fix(write_file(s.file(custom(s, s.op("SQUARE", s.input())))), "api-30")
    assert (len(runs), fixed.after.whole, fixed.with_lossy) == (0, False, None)
