"""The warnings on what ONNX Runtime's NNAPI provider takes."""

import re
from pathlib import Path

import numpy as np
import onnxruntime
import pytest

from nntypes.formats.onnx.provider import PROVIDER_LIST
from nntypes.reports.causes import CauseKind, kind_of
from nntypes.rules import ONNX_RUNTIME_LIMIT
from tests.support.onnx_graphs import OnnxBuilder, floats

IMAGE, LINE, BYTE = floats(1, 4, 4, 6), floats(1, 4, 6), np.uint8(0)
BYTES, KERNEL = np.ones((1, 4, 4, 6), np.uint8), np.ones((2, 4, 1, 1), np.uint8)
PAIR = (1.0, BYTE)


def test_the_list_is_the_one_that_onnx_runtime_documents():
    page = Path(onnxruntime.__file__).parent / "tools/mobile_helpers/nnapi_supported_ops.md"
    rows = re.findall(r"^\|([\w.]+):(\w+)\|(.*)\|$", page.read_text(), re.MULTILINE)
    listed = {
        f"{domain}.{name}".removeprefix("ai.onnx."): bool(note) for domain, name, note in rows
    }
    assert {name: bool(limits) for name, limits in PROVIDER_LIST.items()} == listed


def given(g, value):
    return g.input(np.float32(value) if isinstance(value, float) else np.asarray(value))


def microsoft(name, **options):
    return lambda g: g(
        f"com.microsoft.{name}", g.input(BYTES), given(g, 1.0), BYTE, *PAIR, **options
    )


BROKEN = [
    ("AveragePool", "two dimensions", lambda g: g("AveragePool", g.input(LINE), kernel_shape=[2])),
    ("Conv", "two dimensions", lambda g: g("Conv", g.input(LINE), floats(2, 4, 1))),
    ("Conv", "constant weights", lambda g: g("Conv", g.input(IMAGE), floats(2, 4, 1, 1), g.input(floats(2)))),
    ("DepthToSpace", "DCR", lambda g: g("DepthToSpace", g.input(IMAGE), blocksize=2, mode="CRD")),
    ("DequantizeLinear", "constant scales", lambda g: g("DequantizeLinear", g.input(BYTES), given(g, 1.0))),
    ("Gather", "constant or int32", lambda g: g("Gather", IMAGE, given(g, [0]))),
    ("Gemm", "constant or transposed", lambda g: g("Gemm", floats(2, 2), g.input(floats(2, 2)))),
    ("GlobalAveragePool", "two dimensions", lambda g: g("GlobalAveragePool", g.input(LINE))),
    ("GlobalMaxPool", "two dimensions", lambda g: g("GlobalMaxPool", g.input(LINE))),
    ("MaxPool", "two dimensions", lambda g: g("MaxPool", g.input(LINE), kernel_shape=[2])),
    ("Pad", "mode constant", lambda g: g("Pad", g.input(LINE), [1] * 6, mode="edge")),
    ("Pad", "constant pads", lambda g: g("Pad", g.input(LINE), [1] * 6, given(g, 1.0))),
    ("Pad", "negative", lambda g: g("Pad", g.input(LINE), [0] * 5 + [-1])),
    ("QLinearConv", "two dimensions", lambda g: g("QLinearConv", g.input(BYTES[0, None, :, 0]), *PAIR, KERNEL[..., 0], *PAIR, *PAIR)),
    ("QLinearConv", "constant weights", lambda g: g("QLinearConv", g.input(BYTES), *PAIR, g.input(KERNEL), *PAIR, *PAIR)),
    ("QLinearConv", "constant scales", lambda g: g("QLinearConv", g.input(BYTES), *PAIR, KERNEL, *PAIR, 1.0, given(g, BYTE))),
    ("QLinearMatMul", "constant scales", lambda g: g("QLinearMatMul", g.input(BYTES), *PAIR, BYTES[0, 0].T, given(g, 1.0), BYTE, *PAIR)),
    ("QuantizeLinear", "constant scales", lambda g: g("QuantizeLinear", g.input(IMAGE), given(g, 1.0))),
    ("Resize", "two dimensions", lambda g: g("Resize", g.input(LINE), None, [1.0, 1, 2])),
    ("Split", "divides the axis", lambda g: g("Split", g.input(LINE), [1, 1, 2], axis=1, outputs=3)),
    ("Split", "constant sizes", lambda g: g("Split", g.input(LINE), given(g, [2, 2]), axis=1, outputs=2)),
    ("Squeeze", "constant axes", lambda g: g("Squeeze", g.input(LINE), given(g, [0]))),
    ("Unsqueeze", "constant axes", lambda g: g("Unsqueeze", g.input(LINE), given(g, [0]))),
    ("com.microsoft.QLinearAdd", "constant scales", lambda g: g("com.microsoft.QLinearAdd", g.input(BYTES), *PAIR, BYTES, *PAIR, given(g, 1.0), BYTE)),
    ("com.microsoft.QLinearAveragePool", "two dimensions", lambda g: g("com.microsoft.QLinearAveragePool", g.input(BYTES[0]), *PAIR, *PAIR, kernel_shape=[2])),
    ("com.microsoft.QLinearAveragePool", "constant scales", microsoft("QLinearAveragePool", kernel_shape=[2, 2])),
    ("com.microsoft.QLinearSigmoid", "constant scales", microsoft("QLinearSigmoid")),
]  # fmt: skip


def notes_of(g, **options):
    operators = g.source(**options).operators
    return [note for op in operators for note in op.warnings if note.rule == ONNX_RUNTIME_LIMIT.id]


@pytest.mark.parametrize(("name", "words", "build"), BROKEN)
def test_each_limit_gives_its_own_warning(name, words, build):
    build(g := OnnxBuilder())
    (note,) = notes_of(g)
    assert re.search(f"takes {name} only .*{words}.*by its documentation", note.cause.summary)


def test_every_limit_has_a_case():
    assert sorted(case[0] for case in BROKEN) == sorted(
        name for name, limits in PROVIDER_LIST.items() for _ in limits
    )


def test_an_operator_that_is_not_listed_is_warned_of_though_nnapi_has_it():
    g = OnnxBuilder()
    g("Relu", g("HardSwish", g.input(IMAGE)))
    source = g.source()
    (note,), (summary,) = source.operators[0].warnings, source.warnings
    assert "does not take HardSwish" in note.cause.summary
    assert not source.refusals()
    assert (kind_of(summary), summary.detail) == (
        CauseKind.ONNX_RUNTIME,
        "that leaves 1 operator of this file to the CPU",
    )


def test_what_onnx_runtime_folds_first_is_not_warned_of():
    g = OnnxBuilder()
    x = g.input(IMAGE, ["n", 4, 4, 6])
    g("Add", g("Reshape", x, g("Shape", x)), g("Erf", floats(6)))
    assert not notes_of(g, input_shapes={0: IMAGE.shape})
    assert {
        note.cause.summary.partition("provider ")[2].partition(",")[0] for note in notes_of(g)
    } == {
        "does not take Shape",
        "takes no tensor with an open size",
    }


def test_a_rank_above_4_is_warned_of_though_the_import_avoids_it():
    g = OnnxBuilder()
    g("Flatten", g("Reshape", g.input(IMAGE), [1, 2, 2, 4, 6]))
    (note,) = notes_of(g)
    assert "rank above 4" in note.cause.summary
