import pickle

import numpy as np
import pytest

import nntypes
from nntypes import HalVersion, ModelBuilder
from nntypes.lowering import dry_run
from nntypes.lowering.dry_run import DryRun
from nntypes.lowering.lower import lower_program
from nntypes.lowering.targets.target import target_of
from nntypes.reports.operator_view import view_of


def both(model, version, lossy=False):
    program, target = view_of(model).source.program, target_of(HalVersion(version))
    attempt = lower_program(program, target, lossy=lossy)
    return DryRun(target, lossy).verdict(program), attempt


@pytest.mark.parametrize("seed", range(25))
def test_it_leaves_stuck_what_lowering_does(seed):
    for version, lossy in (("1.0", False), ("1.1", False), ("1.1", True), ("1.2", False)):
        predicted, lowered = both(nntypes.random_model(seed=seed), version, lossy)
        assert (list(predicted.remaining), predicted.obstacles) == (
            list(lowered.remaining),
            lowered.obstacles,
        )


def test_nodes_that_differ_only_in_a_constant_are_judged_apart():
    builder = ModelBuilder()
    x = builder.input([2])
    for divisor in (2, 0, 2, 0, 2):
        x = builder.op("DIV", x, np.float32([divisor]))
    builder.output(x)
    predicted, lowered = both(builder.finish(), "1.0")
    assert (predicted.remaining, list(predicted.remaining)) == (lowered.remaining, [1, 3])


def test_a_node_that_reads_what_follows_from_constants_is_judged_with_its_source():
    builder = ModelBuilder()
    x = builder.input([2])
    x = builder.op("DIV", x, builder.op("RELU", np.float32([1, 2])))
    x = builder.op("DIV", x, builder.op("RELU", x))
    builder.output(builder.op("RELU", x))
    predicted, lowered = both(builder.finish(), "1.0")
    assert (predicted.remaining, list(predicted.remaining)) == (lowered.remaining, [3])


def test_repeats_that_together_outgrow_the_budget_are_found(monkeypatch):
    monkeypatch.setattr("nntypes.ir.budget._TOTAL_GROWTH", 10_000)
    builder = ModelBuilder()
    x = builder.input([1, 20, 20, 1])
    for _ in range(20):
        filter = np.ones((1, 3, 3, 1))
        x = builder.op("CONV_2D", x, filter, [0.0], "same", dilation_width=9, dilation_height=9)
    builder.output(x)
    predicted, lowered = both(builder.finish(), "1.0")
    assert predicted.remaining == lowered.remaining
    assert 0 < len(predicted.remaining) < 20


def test_each_kind_is_lowered_once_and_a_part_only_when_it_is_asked_for(monkeypatch):
    sizes = []

    def counted(program, *args, **named):
        sizes.append(len(program.main.nodes))
        return lower_program(program, *args, **named)

    monkeypatch.setattr(dry_run, "lower_program", counted)
    monkeypatch.setattr("nntypes.lowering.partitioning.lower_program", counted)
    builder = ModelBuilder()
    x = builder.input([2])
    for _ in range(50):
        x = builder.op("HARD_SWISH", x)
    builder.output(x)
    result = nntypes.compatibility(builder.finish(), "1.1")
    assert (result.lowered_version, result.multiply_add_share, max(sizes)) == ("1.0", 1, 3)
    (part,) = pickle.loads(pickle.dumps(result)).parts
    assert (part.model.hal_version, part, sizes[-1]) == ("1.1", result.parts[0], 50)


def test_a_node_whose_input_becomes_a_float_does_not_share_the_verdict_of_its_kind():
    builder = ModelBuilder()
    x = builder.input([2, 2], "TENSOR_QUANT8_ASYMM", scale=1 / 128, zero_point=128)
    keys = builder.input([2], "TENSOR_INT32")
    for values in builder.op("TANH", x), builder.op("RELU", x):
        builder.output(*builder.multi_op("HASHTABLE_LOOKUP", keys, keys, values))
    predicted, lowered = both(builder.finish(), "1.1", lossy=True)
    assert (predicted.remaining, list(predicted.remaining)) == (lowered.remaining, [2])
