"""Building small models, and checking what lowering makes of them."""

import numpy as np
import pytest

import nntypes
from nntypes.ir.assembly import assemble
from nntypes.ir.core import Block, Program
from nntypes.lowering.comparison import verify
from nntypes.lowering.lower import lower
from tests.support.operations import tensor


def f32(*shape):
    return tensor("TENSOR_FLOAT32", shape)


def f16(*shape):
    return tensor("TENSOR_FLOAT16", shape)


def i32(*shape):
    return tensor("TENSOR_INT32", shape)


def u8(*shape, scale=0.05, zero_point=100):
    return tensor("TENSOR_QUANT8_ASYMM", shape or None, scale, zero_point)


def s8(*shape, scale=0.05, zero_point=-20):
    return tensor("TENSOR_QUANT8_ASYMM_SIGNED", shape or None, scale, zero_point)


def normal(*shape):
    return np.random.default_rng(len(shape)).standard_normal(shape).astype(np.float32)


def program_of(tape, *outputs):
    """A tape's nodes, numbered as origins. What they read and nothing writes is an input."""
    written = {value for node in tape.nodes for value in node.outputs}
    read = dict.fromkeys(value for node in tape.nodes for value in node.inputs)
    inputs = [v for v in read if v.present and not (v.is_constant or v.subgraph or v in written)]
    for index, node in enumerate(tape.nodes):
        node.origin = (index,)
    return Program(Block(inputs, tape.nodes, list(outputs or tape.nodes[-1].outputs)))


def model_of(tape, *outputs):
    return assemble(program_of(tape, *outputs))


def operation_names(model):
    return [operation.type.name for operation in model.main.operations]


def rewrite_names(lowered):
    return [rewrite.name for rewrite in lowered.rewrites]


def checked(model, version, lossy=False):
    """A lowered model, which is valid for its target."""
    lowered = lower(model, version, lossy=lossy)
    assert lowered.model.hal_version == version
    report = nntypes.validate(lowered.model, shapes=True)
    assert report.ok, report
    return lowered


def verified(model, version, lossy=False):
    """A valid lowered model that matches its source, bit for bit if its rewrites say so."""
    lowered = checked(model, version, lossy)
    verification = verify(model, lowered, runs=2)
    assert verification.ok, f"{verification}\nafter {', '.join(rewrite_names(lowered))}"
    if not any(rewrite.rounds or rewrite.lossy for rewrite in lowered.rewrites):
        largest = [difference.largest for difference in verification.differences]
        assert not any(largest), f"{rewrite_names(lowered)} are declared bit-exact"
    return lowered


def run_lowered(lowered, inputs):
    return lowered.convert_outputs(nntypes.run(lowered.model, lowered.convert_inputs(inputs)))


def refusal(model, version, lossy=False):
    """The text of the error that lowering a model raises."""
    with pytest.raises(nntypes.ConversionError) as caught:
        lower(model, version, lossy=lossy)
    assert {found.rule for found in caught.value.diagnostics} == {"cannot-lower"}
    return str(caught.value)
