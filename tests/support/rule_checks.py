"""Properties that any shape rule has, checked around one set of arguments that fits it."""

import random

import numpy as np

import nntypes
from nntypes.ir.arrays import dtype_of
from nntypes.ir.core import Value
from nntypes.ir.tape import Tape
from nntypes.validation.shapes.call import Call, OperandFacts
from nntypes.validation.shapes.rules import infer
from nntypes.validation.shapes.sizes import agree
from tests.support.operations import operation_model


def _node(name, arguments):
    tape = Tape()
    tape.multi(name, **arguments)
    return tape.nodes[0]


def assert_knowing_less_is_no_fault(name, arguments):
    """With sizes, ranks, values and omissions hidden, the rule passes and contradicts nothing."""
    node, rng = _node(name, arguments), random.Random(0)
    outputs = [OperandFacts(v.type, None, v.scale, v.zero_point) for v in node.outputs]
    for _ in range(200):
        inputs, hiding = [], rng.random()
        for value in node.inputs:
            tensor = OperandFacts(value.type, value.shape, value.scale, value.zero_point)
            tensor.present = None if rng.random() < hiding / 2 else value.present
            tensor.data = None if rng.random() < hiding else value.data
            if value.shape:
                sizes = tuple(None if rng.random() < hiding else size for size in value.shape)
                tensor.shape = None if rng.random() < hiding / 2 else sizes
            inputs.append(tensor)
        for shape, output in zip(
            infer(Call(node.type, inputs, outputs)), node.outputs, strict=True
        ):
            assert agree(shape, output.shape)


def assert_no_shape_crashes_the_kernel(name, arguments):
    """Each tensor in turn gets other sizes and ranks. The run succeeds, or a check refuses it."""
    node = _node(name, arguments)
    for argument, value in zip(node.form.index_of, node.inputs, strict=True):
        if not value.present or not value.shape:
            continue
        unknown = Value(value.type, None, value.scale, value.zero_point)
        out = [Value(v.type, None, v.scale, v.zero_point) for v in node.outputs]
        model = nntypes.prepare(
            operation_model(name, **arguments | {argument: unknown, "out": out})
        )
        shapes = [(*value.shape, 1), (*value.shape, 2), value.shape[1:] or (1,), value.shape[::-1]]
        for axis, size in enumerate(value.shape):
            shapes += [(*value.shape[:axis], n, *value.shape[axis + 1 :]) for n in (0, 1, size + 1)]
        for shape in shapes:
            try:
                model.run([np.zeros(shape, dtype_of(value.type))])
            except nntypes.ExecutionError as error:
                assert error.__cause__ is None, (argument, shape)
