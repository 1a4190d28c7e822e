"""Steering clear of the faults of old releases."""

import random

import numpy as np
import pytest

import nntypes
from nntypes import HalVersion, OperandType, OperationType
from nntypes.ir.assembly import disassemble
from nntypes.ir.constants import constant
from nntypes.ir.tape import Tape
from nntypes.lowering.catalog import WORKAROUNDS
from nntypes.lowering.comparison import verify
from nntypes.lowering.lower import lower, lower_program
from nntypes.lowering.targets.target import VersionTarget, target_of
from nntypes.validation.releases import RELEASE_FAULTS, release_faults
from tests.support.cells import BATCH, FEATURES, lstm_cell, prefixed
from tests.support.documents import load
from tests.support.lowering_checks import (
    checked,
    f16,
    f32,
    i32,
    model_of,
    normal,
    operation_names,
    program_of,
    rewrite_names,
    u8,
    verified,
)
from tests.support.model_files import model_path
from tests.support.operations import operation_model as op
from tests.support.operations import quantized
from tests.support.release_cases import cpu_warnings, judged_cases


def stored(*shape, scale=0.002, low=0, high=256):
    steps = np.random.default_rng(0).integers(low, high, shape, np.uint8)
    return quantized(steps, scale, 120)


def fine_convolution(name, weights, activation="none"):
    """One whose output's steps are finer than its sums', and that seldom saturates."""
    x, out = u8(1, 6, 6, 1, scale=0.5, zero_point=128), u8(scale=0.2, zero_point=110)
    return op(name, x, weights, [3], activation=activation, out=[out])


def depthwise(x, channels, multiplier=1, **named):
    shape = 1, 2, 2, channels * multiplier
    is_float = not x.scale
    weights = normal(*shape) if is_float else stored(*shape)
    bias = normal(shape[3]) if is_float else np.arange(shape[3])
    return op("DEPTHWISE_CONV_2D", x, weights, bias, depth_multiplier=multiplier, **named)


def pool(name, x, height, width, **named):
    return op(f"{name}_POOL_2D", x, filter_height=height, filter_width=width, **named)


def dense(x, weights):
    return op("FULLY_CONNECTED", x, weights, normal(2), "relu")


def svdf(rank, bias, activation):
    weights = normal(4, 3), normal(4, 5)
    return op("SVDF", f32(2, 3), *weights, bias, f32(2, 20), rank, activation)


def parallel_rnn(time_major, merge_outputs, aux_weights=(None, None)):
    batch = 3 if time_major else 2
    forward = normal(4, 5), normal(4, 4), normal(4), f32(batch, 4)
    backward = -normal(4, 5), normal(4, 4) / 2, -normal(4), f32(batch, 4)
    tape = Tape()
    rest = tape.op("RELU", f32(2, 3, 5)), *aux_weights, "tanh", time_major, merge_outputs
    tape.multi("BIDIRECTIONAL_SEQUENCE_RNN", f32(2, 3, 5), *forward, *backward, *rest)
    return model_of(tape)


def parallel_lstm():
    tape, draw = Tape(), np.random.default_rng(0)
    forward, backward = (prefixed(prefix, lstm_cell(draw)) for prefix in ("fw_", "bw_"))
    tape.multi(
        "BIDIRECTIONAL_SEQUENCE_LSTM",
        f32(4, BATCH, FEATURES),
        aux_input=tape.op("RELU", f32(4, BATCH, FEATURES)),
        activation="tanh",
        merge_outputs=False,
        time_major=True,
        **forward | backward,
    )
    return model_of(tape)


ONE = stored(1, 1, 1, 1, scale=0.5, low=121, high=122)
SAME = {"padding": "same", "stride_width": 2, "activation": "relu"}

CASES = [
    ("rescale-after-convolution", "1.0", fine_convolution("CONV_2D", ONE)),
    ("rescale-after-convolution", "1.1", fine_convolution("DEPTHWISE_CONV_2D", ONE, "relu6")),
    ("rescale-after-convolution", "1.1", fine_convolution("CONV_2D", u8(1, 1, 1, 1, scale=0.4))),
    ("split-channels", "1.2", depthwise(u8(1, 2051, 3, 2), 2051, nchw=True)),
    ("split-channels", "1.1", depthwise(f32(None, 2, 3, 700), 700, 3)),
    ("split-channels", "1.0", depthwise(u8(None, 3, 3, 1152), 1152, **SAME)),
    ("split-channels", "1.0", depthwise(f32(1, 2, 3, 1152), 1152)),
    ("split-channels", "1.0", depthwise(u8(1, 2, 2, 1031), 1031)),
    ("split-channels", "1.0", depthwise(f32(None, None, 2, 1026), 1026)),
    ("split-channels", "1.1", pool("MAX", u8(None, None, 2, 2050), 2, 2)),
    ("flatten-rows", "1.1", dense(f32(2, 3, 3), normal(2, 3))),
    ("flatten-rows", "1.0", dense(f32(2, 6), normal(2, 4))),
    ("fully-connected-to-convolution", "1.0", dense(f32(3, 3), f32(2, 3))),
    ("fully-connected-to-convolution", "1.0", dense(f32(None, 3), normal(2, 3))),
    ("pool-rows-then-columns", "1.2", pool("AVERAGE", u8(1, 2, 20, 21), 17, 18, nchw=True, **SAME)),
    ("pool-rows-then-columns", "1.0", pool("MAX", u8(2, 3, 4, 2049), 2, 3, **SAME)),
    ("pool-in-stages", "1.0", pool("AVERAGE", u8(1, 1030, 2, 2), 1024, 1, stride_height=7)),
    ("pool-in-stages", "1.2", pool("AVERAGE", u8(1, 1, 1000, 2), 1, 300, stride_width=150)),
    ("pool-in-stages", "1.1", op("MEAN", u8(None, 30, 30), [1, 2])),
    ("average-to-convolution", "1.0", pool("AVERAGE", u8(1, 265, 2, 3), 263, 1)),
    ("channels-to-columns", "1.0", pool("AVERAGE", u8(None, 2, 3, 2050), 1, 2, stride_width=2)),
    ("channels-to-columns", "1.0", op("MAXIMUM", u8(2, 2053), u8(2, 2053))),
    ("unfuse-activation", "1.0", pool("L2", f32(1, 4, 4, 4), 2, 1, activation="relu1")),
    ("pad-at-rank-4", "1.1", op("PAD", f32(None, 2), [[0, 1], [2, 0]])),
    ("reduction-to-pooling", "1.1", op("MEAN", u8(1, 7, 7, 4), [1, 2])),
    ("supply-permutation", "1.1", op("TRANSPOSE", f32(None, None))),
    ("unit-axes-to-reshape", "1.1", op("SQUEEZE", f32(1, 3, 1))),
    ("unit-axes-to-reshape", "1.1", op("SQUEEZE", f32(1), [0])),
    ("reshape-single-element", "1.1", op("MEAN", f32(None, 3), [0, 1])),
    ("reshape-single-element", "1.1", op("STRIDED_SLICE", u8(3), [1], [2], [1], 0, 0, 1)),
    *(
        ("spell-out-instance-normalization", "1.2", op("INSTANCE_NORMALIZATION", x, *arguments))
        for x, *arguments in [(f32(2, 3, 4, 2), 2, -1, 0.1), (f16(None, 2, 3, 4), 1, 0, 0.01, True)]
    ),
    ("one-direction-at-a-time", "1.2", parallel_rnn(True, False)),
    ("one-direction-at-a-time", "1.2", parallel_rnn(False, True)),
    ("one-direction-at-a-time", "1.2", parallel_lstm()),
    ("spell-out-svdf", "1.0", svdf(2, normal(2), "sigmoid")),
    ("spell-out-svdf", "1.0", svdf(1, None, "none")),
    ("spell-out-svdf", "1.0", svdf(4, normal(1), "relu1")),
]


def assert_clear_and_within_a_step(model, version):
    lowered = checked(model, version)
    assert lowered.warnings == []
    for difference in verify(model, lowered, runs=2).differences:
        assert difference.largest <= (1 if difference.in_steps else difference.bound)
    return lowered


@pytest.mark.parametrize(("name", "version", "model"), CASES, ids=[case[0] for case in CASES])
def test_a_detour_avoids_the_fault_and_keeps_the_results(name, version, model):
    assert name in rewrite_names(assert_clear_and_within_a_step(model, version))


def test_every_detour_is_tested_and_is_for_an_operation_of_a_known_fault():
    faults = {fault.name: fault for fault in RELEASE_FAULTS}
    for name, rules in WORKAROUNDS.items():
        for rule in rules:
            assert rule.name in {case[0] for case in CASES}
            assert not rule.operations.isdisjoint(faults[name].operations)


@pytest.mark.parametrize("seed", range(24))
def test_random_large_poolings(seed):
    draw = random.Random(seed)
    is_deep = seed % 2
    window = [draw.randint(1, 3) if is_deep else draw.choice([17, 20, 32]) for _ in "hw"]
    image = [taps + draw.randint(0, 4) for taps in window]
    model = pool(
        draw.choice(["MAX", "AVERAGE"]) if is_deep else "AVERAGE",
        u8(draw.choice([1, 2, None]), *image, draw.randint(2049, 2100) if is_deep else 3),
        *window,
        padding=draw.choice(["same", "valid"]),
        stride_height=draw.randint(1, 3),
        stride_width=draw.randint(1, 3),
        activation=draw.choice(["none", "relu", "relu1"]),
    )
    assert assert_clear_and_within_a_step(model, draw.choice(["1.0", "1.1"])).rewrites


def test_the_cases_that_some_release_gets_wrong_are_mended():
    bad, _ = judged_cases()
    clear = 0
    for case in bad:
        lowered = verified(load(case["source"] or case["model"]), case["model"]["halVersion"])
        clear += not cpu_warnings(lowered.model)
    assert clear >= 276


def test_what_has_no_detour_is_kept_as_it_is_and_warned_of():
    model = op("LSH_PROJECTION", normal(2, 2), i32(3), None, 3)
    lowered = lower(model, "1.0")
    assert (lowered.model, lowered.rewrites) == (nntypes.convert(model, "1.0"), [])
    assert [(found.rule, found.path) for found in lowered.warnings] == [
        ("android-cpu-fault", "operations[0]")
    ]


@pytest.mark.parametrize(
    ("model", "version"),
    [
        (svdf(1, f32(4), "none"), "1.0"),
        (parallel_rnn(True, False, [f32(None, None), f32(None, None)]), "1.2"),
    ],
)
def test_an_optional_input_that_a_run_may_omit_stays_optional(model, version):
    lowered = lower(model, version)
    assert (lowered.rewrites, len(lowered.warnings)) == ([], 1)


def test_a_fault_is_made_only_where_no_other_way_exists():
    tape = Tape()
    x = tape.op("PAD_V2", f32(None, None), [[1, 0], [0, 1]], 0.0)
    tape.op("PAD_V2", f32(2, 2), [[1, 0], [0, 1]], 0.0)
    model = model_of(tape, x, *tape.nodes[1].outputs)
    lowered = verified(model, "1.1")
    assert operation_names(lowered.model) == ["PAD", "RESHAPE", "PAD", "RESHAPE"]
    assert [found.path for found in lowered.warnings] == ["operations[0]"]
    attempt = lower_program(disassemble(model)[0], target_of(HalVersion.V1_1))
    assert {i: [f.name for f in faults] for i, faults in attempt.known_faults.items()} == {
        0: ["pad-rank"]
    }


def test_a_lossy_rewrite_avoids_a_fault_only_if_it_is_allowed():
    model = op("MEAN", u8(None, 3), [0])
    assert len(lower(model, "1.1").warnings) == 1
    lowered = verified(model, "1.1", lossy=True)
    assert (rewrite_names(lowered), lowered.warnings) == (["quantized-to-float"], [])


def test_a_fault_is_found_through_sizes_and_arguments_that_must_be_worked_out():
    tape = Tape()
    x = tape.op("RELU", u8(1, 1, 2, 2050))
    tape.op("MAX_POOL_2D", x, filter_height=1, filter_width=2)
    x.shape = (None,) * 4
    assert "channels-to-columns" in rewrite_names(verified(model_of(tape), "1.0"))

    tape = Tape()
    paddings = tape.op("RESHAPE", np.array([1, 0], np.int32), [1, 2])
    tape.op("PAD", f32(2), paddings, out=f32(3))
    assert verified(model_of(tape), "1.1").warnings == []


def test_a_cast_gets_its_rank():
    tape = Tape()
    tape.op("CAST", f32(3), out=i32(3)).shape = None
    lowered = verified(model_of(tape), "1.2")
    assert (rewrite_names(lowered), lowered.warnings) == (["fill-in-shapes"], [])


def test_the_target_alone_says_what_to_avoid():
    class Android9Alone(VersionTarget):
        def known_faults(self, node, graph_outputs):
            return release_faults(node, HalVersion.V1_1, graph_outputs)

    program, _ = disassemble(dense(f32(3, 3), normal(2, 3)))
    (node,) = lower_program(program, Android9Alone(HalVersion.V1_0)).program.main.nodes
    assert node.type == OperationType.FULLY_CONNECTED


def test_a_dry_run_finds_what_remains_and_reads_no_weights():
    tape = Tape()
    weights = constant(np.ones((3, 3)), OperandType.TENSOR_FLOAT16)
    tape.op("SIN", tape.op("FULLY_CONNECTED", f16(3, 3), weights, [0, 0, 0]))
    tape.op("PAD_V2", f32(2), [[0, 5]], 1.0)
    program = program_of(tape, *tape.nodes[1].outputs, *tape.nodes[2].outputs)
    real, predicted = (
        lower_program(program, target_of(HalVersion.V1_0), dry_run=flag) for flag in (False, True)
    )
    assert list(real.remaining) == [1]
    assert (predicted.remaining, predicted.growth) == (real.remaining, 20)
    assert predicted.program.main.nodes[0]["weights"]._contents._kept is None


def test_a_transposed_convolution_pads_at_rank_4():
    lowered = checked(nntypes.load(model_path("selfie_segmentation_fp16")), "1.1")
    assert lowered.warnings == []
    assert "pad-at-rank-4" not in rewrite_names(lowered)
