"""What lowering does to whole models, and what it reports."""

import subprocess
import sys

import numpy as np
import pytest

import nntypes
from nntypes import ConversionError, Memory, OperationType
from nntypes.hal.base import ExtensionNameAndPrefix
from nntypes.hal.versions import HalVersion
from nntypes.ir.assembly import assemble
from nntypes.ir.constants import constant
from nntypes.ir.core import Block, Node, Program, Region
from nntypes.ir.tape import Tape
from nntypes.lowering.engine import Rewrite
from nntypes.lowering.lower import lower, lower_program
from nntypes.lowering.targets.target import target_of
from tests.support.lowering_checks import (
    checked,
    f16,
    f32,
    i32,
    model_of,
    normal,
    operation_names,
    program_of,
    refusal,
    rewrite_names,
    s8,
    u8,
    verified,
)
from tests.support.operations import operation_model as op
from tests.support.operations import quantized, tensor


def test_a_model_that_fits_is_only_converted():
    model = op("SOFTMAX", s8(2, 3), axis=1)
    lowered = lower(model, "android-11")
    assert (lowered.model, lowered.rewrites) == (nntypes.convert(model, "1.3"), [])


def test_only_what_the_target_lacks_is_rewritten():
    tape = Tape()
    tape.op("HARD_SWISH", tape.op("NEG", f16(4)))
    lowered = verified(model_of(tape), "1.2")
    assert lowered.rewrites == [Rewrite("hard-swish-to-mul", (1,))]
    assert operation_names(lowered.model)[0] == "NEG"
    assert not lowered.input_changes


def test_rewrites_read_well():
    assert str(Rewrite("a", (3,))) == "a: operation 3"
    assert str(Rewrite("a", (), lossy=True)) == "a (lossy)"
    assert str(Rewrite("a", tuple(range(12)))) == "a: operations 0, 1, 2, 3, 4, 5, 6, 7 and 4 more"


def test_type_changes_are_reported_and_converted():
    tape = Tape()
    outputs = [tape.op("RELU", x) for x in (f32(2), s8(2), f16(2))]
    lowered = verified(model_of(tape, *outputs), "1.0")
    assert lowered.rewrites == [
        Rewrite("signed-to-unsigned", (1,)),
        Rewrite("float16-to-float32", (2,)),
    ]
    assert list(map(str, lowered.input_changes)) == [
        "input 1: TENSOR_QUANT8_ASYMM_SIGNED (scale 0.05, zero point -20) becomes "
        "TENSOR_QUANT8_ASYMM (scale 0.05, zero point 108)",
        "input 2: TENSOR_FLOAT16 becomes TENSOR_FLOAT32",
    ]
    signed = np.array([-128, 127], np.int8)
    first, second, third = lowered.convert_inputs([normal(2), signed, None])
    assert (second.tolist(), second.dtype, third) == ([0, 255], np.uint8, None)
    back = lowered.convert_outputs([first, second, np.array([1e9, 1], np.float32)])
    assert (back[1].tolist(), back[2].tolist()) == ([-128, 127], [np.inf, 1])
    with pytest.raises(ConversionError, match="input 1 has the dtype uint8"):
        lowered.convert_inputs([first, second, None])
    with pytest.raises(ConversionError, match="has 3 outputs, not 1"):
        lowered.convert_outputs([first])


def test_a_float16_scalar_input_takes_a_number():
    lowered = checked(op("SOFTMAX", f16(2, 3), tensor("FLOAT16", ())), "1.0")
    beta = lowered.convert_inputs([None, 0.1])[1]
    assert (beta.dtype, beta) == (np.float32, np.float16(0.1))


def test_all_that_remains_is_listed_at_the_sources_paths():
    tape = Tape()
    tape.op("SIN", tape.op("NEG", tape.op("EXP", f16(4))))
    for model, prefix in (model_of(tape), "main."), (nntypes.convert(model_of(tape), "1.2"), ""):
        with pytest.raises(ConversionError) as caught:
            lower(model, "1.1")
        paths = [found.path for found in caught.value.diagnostics]
        assert paths == [f"{prefix}operations[0]", f"{prefix}operations[2]"]
        assert "the operation is EXP, which needs HAL 1.2" in str(caught.value)
        assert "lossy" not in str(caught.value)


def test_a_stuck_operation_leaves_its_neighbours_lowerable():
    tape = Tape()
    x = tape.op("HARD_SWISH", s8(4))
    tape.op("RELU", tape.op("PAD_V2", x, [[1, 1]], tensor("INT32", ())))
    attempt = lower_program(program_of(tape), target_of(HalVersion.V1_2))
    assert list(attempt.remaining) == [1]
    assert not attempt.ok


def test_an_invalid_model_is_refused():
    x = f32(2)
    model = assemble(Program(Block([x], [Node(OperationType.NEG, [x, x], [y := f32(2)])], [y])))
    with pytest.raises(ConversionError, match="invalid") as caught:
        lower(model, "1.0")
    assert [found.rule for found in caught.value.diagnostics] == ["argument-count"]


def test_an_operation_that_would_fail_is_not_made_to_work():
    x = f32(2)
    model = assemble(Program(Block([x], [Node(OperationType.NEG, [x], [y := f32(3)])], [y])))
    assert "it would fail to run" in refusal(model, "1.0")


def test_a_new_type_may_not_make_an_operation_fail():
    anchors = tensor("TENSOR_QUANT16_SYMM", (2, 4), 0.125)
    # Android insists on a scale of 0.125 here only beside unsigned scores.
    image_sizes = tensor("TENSOR_QUANT16_ASYMM", (1, 2), 0.25)
    tensors = s8(1, 2, 2, 2), s8(1, 2, 2, 8), anchors, image_sizes
    model = op("GENERATE_PROPOSALS", *tensors, 4.0, 4.0, 5, 5, 0.3, 1.0)
    assert "it would fail to run" in refusal(model, "1.2")


def test_unknown_ranks_are_filled_in():
    tape = Tape()
    outputs = [tape.op("SQUEEZE", tape.op("RELU", f32(1, 3)), None)]
    for node in tape.nodes:
        node.outputs[0].shape = None
    tape.nodes[1].inputs[1].shape = None
    lowered = verified(model_of(tape, *outputs), "1.1")
    assert lowered.rewrites == [
        Rewrite("fill-in-shapes", (0, 1)),
        Rewrite("unit-axes-to-reshape", (1,)),
    ]
    assert "unknown rank" in refusal(op("RELU", tensor("TENSOR_FLOAT32")), "1.1")


def test_a_dequantize_of_weights_is_folded_only_where_needed():
    def model(weights):
        tape = Tape()
        tape.op("FULLY_CONNECTED", f32(1, 3), tape.op("DEQUANTIZE", weights), normal(2))
        return model_of(tape)

    stored = np.arange(6, dtype=np.int8).reshape(2, 3)
    folded = verified(model(constant(stored, scale=[0.5, 0.25])), "1.0")
    assert operation_names(folded.model) == ["FULLY_CONNECTED"]
    kept = verified(model(quantized(stored, 0.5, 1)), "1.0")
    assert operation_names(kept.model) == ["DEQUANTIZE", "FULLY_CONNECTED"]


def test_an_argument_that_follows_from_constants_is_computed():
    tape = Tape()
    divisor = tape.op("ADD", tape.op("RELU", [1.0, 2.0]), [1.0])
    tape.op("DIV", f32(2), divisor)
    lowered = verified(model_of(tape), "1.0")
    assert operation_names(lowered.model) == ["MUL"]
    assert Rewrite("fold-constants", (0, 1)) in lowered.rewrites


def with_weights_in(memory, name="ADD", like=f32):
    weights = like(2)
    weights.region = Region(memory, 0, 8 if like is f32 else 4)
    return op(name, like(2), weights)


def test_hardware_buffers():
    model = with_weights_in(Memory(name="hardware_buffer_blob", size=8, data=normal(2).tobytes()))
    assert verified(model, "1.1").rewrites == [Rewrite("leave-hardware-buffers", (0,))]
    empty = with_weights_in(Memory(name="hardware_buffer_blob", size=8))
    assert "hardware buffer that has no contents" in refusal(empty, "1.1")


def test_pools_without_contents():
    pool = Memory(name="ashmem", size=8)
    lowered = checked(with_weights_in(pool, "SUB"), "1.0")
    assert (operation_names(lowered.model), lowered.model.pools) == (["MUL", "ADD"], (pool,))
    assert "whose pool has none" in refusal(with_weights_in(pool, like=f16), "1.0")


def test_what_is_unused_is_dropped():
    tape = Tape()
    tape.op("RELU", f32(2))
    program, spare = program_of(tape), tensor("SUBGRAPH", ())
    spare.subgraph = program_of(tape).main
    program.extensions = [ExtensionNameAndPrefix(name="com.example.ops", prefix=1)]
    model = assemble(program, [*program.main.values(), spare, constant(np.zeros(2, bool))])
    assert verified(model, "1.0").rewrites == [Rewrite("drop-unused", ())]


def test_an_unread_input_stays():
    tape = Tape()
    tape.op("RELU", f32(2))
    program = program_of(tape)
    program.main.inputs.append(s8(2))
    lowered = verified(assemble(program), "1.0")
    assert rewrite_names(lowered) == ["signed-to-unsigned"]
    program.main.inputs.append(tensor("TENSOR_BOOL8", (1,)))
    assert "main.inputIndexes[2]: input 2 is TENSOR_BOOL8" in refusal(assemble(program), "1.0")


def opaque(code, like):
    x, y = like(2), like(2)
    return assemble(Program(Block([x], [Node(code, [x], [y])], [y])))


def test_opaque_operations():
    oem = OperationType.OEM_OPERATION
    assert "which AIDL lacks" in refusal(opaque(oem, f32), "aidl-4")
    assert "to know what OEM_OPERATION does" in refusal(opaque(oem, f16), "1.1")
    assert "signed-to-unsigned needs to know" in refusal(opaque(0x10001, s8), "1.2")
    assert "extension" in refusal(opaque(0x10001, u8), "1.1")


def test_the_relax_flag_is_kept_where_it_can_be():
    tape = Tape()
    tape.op("NEG", f32(2))
    model = assemble(Program(program_of(tape).main, relaxed=True))
    assert checked(model, "1.1").model.relax_computation_float32_to_float16
    assert not checked(model, "1.0").model.relax_computation_float32_to_float16


def test_a_constant_output_is_still_written_by_an_operation():
    assert operation_names(verified(op("ABS", constant([-1, 2])), "1.2").model) == ["CAST"]
    assert refusal(op("NEG", i32(2)), "1.1")


def test_a_long_chain_takes_no_stack():
    start = x = f16(2)
    nodes = [Node(OperationType.CAST, [x], [x := f16(2)]) for _ in range(5000)]
    lowered = verified(assemble(Program(Block([start], nodes, [x]))), "1.0")
    assert operation_names(lowered.model) == ["RESHAPE"]


def test_the_executor_is_imported_only_to_fold():
    script = (
        "import sys, nntypes\n"
        "nntypes.lower(nntypes.loads(sys.stdin.read()), '1.0')\n"
        "assert 'nntypes.runtime.kernels' not in sys.modules"
    )
    document = nntypes.dumps(op("HARD_SWISH", f16(2)))
    subprocess.run([sys.executable, "-c", script], input=document, text=True, check=True)


def test_a_signed_padding_value_wraps_as_it_does_on_android():
    builder = nntypes.ModelBuilder()
    x = builder.input([1, 2], "TENSOR_QUANT8_ASYMM_SIGNED", scale=0.5)
    builder.output(builder.op("PAD_V2", x, [[0, 0], [0, 1]], 200))
    model = builder.finish()
    for version in "1.2", "1.1":
        lowered = lower(model, version)
        outputs = nntypes.run(lowered.model, lowered.convert_inputs([np.zeros((1, 2), np.int8)]))
        assert lowered.convert_outputs(outputs)[0].tolist() == [[0, 0, 200 - 256]]
