"""Warnings of operators that NNAPI can express, and that TFLite's delegate would not hand it."""

import numpy as np
import pytest

from nntypes.converters.tflite.importer import read_tflite
from nntypes.converters.tflite.importer.mappers import MAPPERS
from nntypes.converters.tflite.importer.operator_versions import NEWEST_VERSION
from tests.converters.tflite.importer.cases import BOOL, I32, I64, S8, U8, F, T, case
from tests.converters.tflite.importer.test_operators import SMALL, W8, layer, other

STRIDES = {"stride_w": 1, "stride_h": 1}
RNN = [F(2, 3), W8.const(4, 3), W8.const(4, 4), F.const(4), F.state(2, 4)]
BASIC_LSTM = [F(2, 3), F(2, 4), SMALL.const(16, 7), SMALL.const(16), F(2, 4)]


def pool(name, image, size, **options):
    return case(name, [image], image, filter_width=size, filter_height=size, **STRIDES, **options)


WARNED = {
    "does not map SQUARE": case("SQUARE", [F(2)]),
    "version 6, for a missing bias": case("FULLY_CONNECTED", [F(1, 3), F.const(2, 3)], version=6),
    "ADD above version 2 the file has version 4": case("ADD", [F(2), F(2)], version=4),
    "refuses ABS of int8": case("ABS", [S8(2)], S8),
    "refuses RELU of float16": case("RELU", [T((2,), "float16")], T(dtype="float16")),
    "refuses int64 tensors tensor 2": case("ARG_MAX", [F(3), 0], I64),
    "refuses int64 tensors tensor 1": case("TILE", [F(3), np.array([2])]),
    "CAST to bool": case("CAST", [F(3)], BOOL),
    "fused into int32": case("ADD", [I32(2), I32(2)], I32, fused_activation_function=1),
    "RNN with 8-bit weights": case("RNN", RNN),
    "EMBEDDING_LOOKUP of int8": case("EMBEDDING_LOOKUP", [I32(2), W8.const(5, 3)]),
    "RESHAPE with a computed argument": case("RESHAPE", [F(4), I32(2)]),
    "more than 4 dimensions": case("RESHAPE", [F(4), [1, 1, 1, 2, 2]], F(1, 1, 1, 2, 2)),
    "MEAN to a scalar": case("MEAN", [F(4), [0]]),
    "GATHER with this scalar": case("GATHER", [F(4, 2), 1]),
    "MAXIMUM with this scalar": case("MAXIMUM", [F(4), F()]),
    "UNPACK along the last axis": case("UNPACK", [F(3, 2)], [F, F], axis=1),
    "with crops": case("BATCH_TO_SPACE_ND", [F(4, 2, 2, 1), [2, 2], [[0, 1], [0, 0]]]),
    "SELECT that broadcasts": case("SELECT", [BOOL(2), F(2, 3), F(2, 3)]),
    "BATCH_MATMUL that broadcasts": case("BATCH_MATMUL", [F(2, 3, 4), F(4, 3)]),
    "CONV_2D without a bias": case("CONV_2D", [F(1, 2, 2, 1), F.const(1, 1, 1, 1)], **STRIDES),
    "more than 256 elements": pool("AVERAGE_POOL_2D", U8(1, 17, 17, 1), 17),
    "activation only from Android 10": pool(
        "L2_POOL_2D", F(1, 2, 2, 1), 2, fused_activation_function=1
    ),
    "float activations only from Android 10": case("FULLY_CONNECTED", [F(1, 3), W8.const(2, 3)]),
    "keep_num_dims only from Android 11": case(
        "FULLY_CONNECTED", [F(1, 3), F(2, 3)], keep_num_dims=True
    ),
    "output scale is at most": case(
        "CONV_2D", [U8(1, 2, 2, 1), *layer(U8, (2, 1, 1, 1))], U8(scale=1e-5), **STRIDES
    ),
    "quantized MEAN only from Android 10": case("MEAN", [U8(2, 2), [0]], U8(2)),
    "SPLIT_V only from Android 11": case("SPLIT_V", [F(3), [1, 2], 0], [F, F]),
    "along the last axis only from": case("PACK", [F(2), F(2)], axis=1),
    "not square": case("RESIZE_BILINEAR", [F(1, 2, 2, 1), [3, 4]]),
    "SQUEEZE without axes": case("SQUEEZE", [F(1, 2)]),
    "PADV2 only from": case("PADV2", [F(2), [[1, 1]], 0.0]),
    "relabelled with a CAST": case("RESHAPE", [U8(4), [2, 2]], other(U8)),
    "rounds twice": case("MEAN", [S8(2, 2), [0]], other(S8)(2)),
    "only one output scale": case("TANH", [S8(2)], S8),
    "no per-channel weights": case("FULLY_CONNECTED", [S8(1, 3), *layer(S8, (2, 3), 0)], S8),
    "can't pass on STRIDED_SLICE's ellipsis": case(
        "STRIDED_SLICE", [F(2), [0], [0], [1]], ellipsis_mask=1
    ),
    "two equal values": case("TOPK_V2", [F(4), 2], [F, I32]),
    "basic LSTM kernel in float": case(
        "LSTM", BASIC_LSTM, [F] * 4, kernel_type=1, fused_activation_function=4
    ),
}


@pytest.mark.parametrize("words", WARNED)
def test_a_warning_gives_the_cause_and_advice(words):
    operator = WARNED[words].operator()
    assert operator.refusal is None
    assert any(words in " ".join(note[:3]) and note.advice for note in operator.warnings)


@pytest.mark.parametrize(
    "one",
    [
        case("HARD_SWISH", [F(2)]),
        case("POW", [F(2), 2.0]),
        case("QUANTIZE", [F(2)], S8, version=2),
        case("DEQUANTIZE", [T(dtype="float16").const(2)], version=3),
        case("RESIZE_BILINEAR", [F(1, 2, 2, 1), [3, 4]], half_pixel_centers=True, version=3),
        case("FULLY_CONNECTED", [S8(1, 3), W8.const(2, 3)], S8, keep_num_dims=True, version=5),
    ],
    ids=lambda one: one.name,
)
def test_the_version_that_the_nodes_need_is_no_warning(one):
    assert one.operator().warnings == []


@pytest.mark.parametrize(
    ("words", "one"),
    [
        ("grows by 18 bytes", case("FULLY_CONNECTED", [F(1, 3), W8.const(2, 3)])),
        ('tensor 0 ("t0") is [?, 2]', case("RELU", [F(None, 2)])),
        ("start from zero on every run", case("RNN", RNN)),
        ("int64 output is int32", case("ARG_MAX", [F(3), 0], I64)),
    ],
    ids=range(4),
)
def test_what_concerns_the_whole_file(words, one):
    assert any(words in " ".join(note[:3]) for note in read_tflite(one.build()[0]).warnings)


def test_all_that_the_delegate_maps_is_mapped():
    assert set(NEWEST_VERSION) <= set(MAPPERS)
