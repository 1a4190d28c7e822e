"""Random graphs against ONNX Runtime. Set NNTYPES_FUZZ_ROUNDS to try more."""

import os
import random

import numpy as np
import onnx

import nntypes
from tests.support.onnx_graphs import runtime_outputs
from tests.support.onnx_random import random_graph
from tests.support.shared import assert_none

ROUNDS = int(os.environ.get("NNTYPES_FUZZ_ROUNDS", "400")) // 8


def runnable(first, change=lambda g, draw: None):
    """Graphs, each with its seed, its outputs' names and ONNX Runtime's results."""
    for seed in range(first, first + ROUNDS):
        g, outputs = random_graph(seed)
        change(g, random.Random(seed))
        yield seed, g, outputs, runtime_outputs(g.model(*outputs), g.feeds)


def test_every_graph_imports_and_matches():
    failures = []
    for seed, g, outputs, expected in runnable(0):
        try:
            g.check(*outputs, expected=expected)
        except (AssertionError, nntypes.Error) as error:
            failures.append((seed, str(error)))
    assert_none(failures)


def test_with_dynamic_shapes_a_graph_matches_or_is_refused_for_them():
    def open_sizes(g, draw):
        for axis in draw.choice([[0], [0], [0, 2, 3], [3]]):
            g.inputs[0].type.tensor_type.shape.dim[axis].dim_param = f"size{axis}"

    failures, whole = [], 0
    for seed, g, outputs, expected in runnable(10_000, open_sizes):
        refusal = next((op.refusal for op in g.source(*outputs).operators if op.refusal), None)
        try:
            assert refusal is None or "--input-shape" in refusal.cause.advice, refusal
            shapes = refusal and {0: g.feeds["in0"].shape}
            g.check(*outputs, expected=expected, input_shapes=shapes)
        except (AssertionError, nntypes.Error) as error:
            failures.append((seed, str(error)))
        whole += refusal is None
    assert_none(failures)
    assert whole > ROUNDS / 5


def test_the_parts_around_refused_operators_give_the_whole_result():
    def add_atan(g, draw):
        for step in sorted(draw.sample(range(len(g.nodes)), 2), reverse=True):
            name = g.nodes[step].output[0]
            g.nodes[step].output[0] = f"before_{name}"
            g.nodes.insert(step + 1, onnx.helper.make_node("Atan", [f"before_{name}"], [name]))

    for seed, g, outputs, expected in runnable(20_000, add_atan):
        source = g.source(*outputs)
        if {op.name for op in source.operators if op.refusal} != {"Atan"} or any(
            len(runtime_outputs(g.model(node.output[0]), g.feeds)[0].shape) > 4
            for node in g.nodes
            if node.op_type == "Atan"
        ):
            continue
        held = dict(zip(source.inputs, g.feeds.values(), strict=True))
        for part in nntypes.partition(source, "aidl-4"):
            if part.model is None:
                for operator in (source.operators[index] for index in part.operations):
                    held[operator.outputs[0]] = np.arctan(held[operator.inputs[0]])
            else:
                results = nntypes.run(
                    part.model, part.convert_inputs([held[i] for i in part.inputs])
                )
                held.update(zip(part.outputs, part.convert_outputs(results), strict=True))
        for index, wanted in zip(source.outputs, expected, strict=True):
            bound = 2e-5 * max(1, np.abs(wanted).max())
            np.testing.assert_allclose(held[index], wanted, atol=bound, err_msg=f"seed {seed}")
