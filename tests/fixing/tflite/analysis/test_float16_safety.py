from pathlib import Path

import pytest

import nntypes
from nntypes.cli import main
from nntypes.fixing.tflite.analysis.float16_safety import (
    MAY_OVERFLOW,
    PASSES_INTEGERS,
    why_needs_float32,
)
from nntypes.formats.tflite.format.records import Operator
from nntypes.formats.tflite.format.writer import write_file
from tests.support.tflite_graphs import GraphSketch, chain


def padded_integers():
    s = GraphSketch()
    x, paddings = s.input("int32", (1, 4)), s.constant([[0, 0], [0, 2]], "int32")
    return write_file(s.file(s.op("PAD", x, paddings, to=s.tensor("int32", (1, 6)))))


def divided_by(divisor):
    s = GraphSketch()
    return write_file(s.file(s.op("DIV", s.input(), s.constant([divisor]))))


@pytest.mark.parametrize(
    ("data", "target", "why"),
    [(padded_integers(), 30, PASSES_INTEGERS), (divided_by(2.0**-17), 27, MAY_OVERFLOW)],
    ids=["integers", "reciprocal"],
)
def test_such_a_rewrite_is_reported_or_else_not_made(data, target, why):
    fixed = nntypes.fix(data, target)
    assert fixed.whole
    assert [(each.spot.operator, each.cause) for each in fixed.needs_float32] == [(0, why.cause)]
    careful = nntypes.fix(data, target, allow_fp16=True)
    assert (careful.data, careful.needs_float32) == (data, [])
    assert why.cause.summary in careful.remaining[0]


@pytest.mark.parametrize("data", [divided_by(4), write_file(chain("ABS"))], ids=["DIV", "ABS"])
def test_other_rewrites_are_still_made(data):
    fixed = nntypes.fix(data, 27, allow_fp16=True)
    assert (fixed.whole, bool(fixed.rewrites), fixed.needs_float32) == (True, True, [])


@pytest.mark.parametrize(
    ("steps", "why"),
    [
        (["SQUARE", "SQRT"], MAY_OVERFLOW),
        ([4, 0.25], MAY_OVERFLOW),
        (["EXP", "RELU", "LOG"], MAY_OVERFLOW),
        ([0.25, 4], None),
        ([4, 2], None),
        (["SUM", "QUANTIZE"], None),
        ([4, 0.25, "TANH"], None),
        (["RELU6", 4, 0.25], None),
    ],
)
def test_an_overflow_counts_if_the_result_would_be_in_range(steps, why):
    s = GraphSketch()
    x = y = s.input()
    for step in steps:
        y = s.op(step, y) if isinstance(step, str) else s.op("MUL", y, s.constant([step]))
    source = Operator("GELU", (x,), (y,), {})
    assert why_needs_float32([source], s.operators, s.tensors) == why


def test_the_command_says_so(tmp_path, capsys):
    Path(model := tmp_path / "m.tflite").write_bytes(padded_integers())
    arguments = ["fix", str(model), "--target", "1.3", "-o", str(tmp_path / "out.tflite")]
    assert main(arguments) == 0
    assert "fix it with --allow-fp16" in capsys.readouterr().out
    assert main([*arguments, "--allow-fp16"]) == 1


@pytest.mark.parametrize(("weights", "why"), [([0.75, 0.25], None), ([0.25, 0.75], MAY_OVERFLOW)])
def test_a_blend_stays_in_range_if_its_weights_add_up_to_one(weights, why):
    s = GraphSketch()
    x = s.input()
    blend = s.op("ADD", *(s.op("MUL", x, s.constant(each)) for each in ([0.25, 0.75], weights)))
    source = Operator("RESIZE_BILINEAR", (x,), (s.op("MUL", blend, s.constant([0.5])),), {})
    assert why_needs_float32([source], s.operators, s.tensors) == why
