"""Holding a prepared graph against LiteRT's interpreter."""

import numpy as np

from nntypes.formats.tflite.format.records import Operator, Tensor
from nntypes.formats.tflite.format.writer import write_file
from nntypes.formats.tflite.prepare import prepare_graph
from tests.support.tflite_records import interpreter


def shapes_in(run):
    return {found["index"]: tuple(found["shape"]) for found in run.get_tensor_details()}


def allocated(file, input_shapes=None):
    """LiteRT's interpreter after preparing, and whether it got past every operator.

    It stops at the first dynamic tensor. A last operator with a stale shape shows if it did.
    """
    graph = file.subgraphs[0]
    probe = len(graph.tensors)
    graph = graph._replace(
        tensors=[
            *graph.tensors,
            Tensor("a", "float32", (2,), bytes(8)),
            Tensor("b", "float32", (1,)),
        ],
        operators=[*graph.operators, Operator("NEG", (probe,), (probe + 1,))],
    )
    data = write_file(file._replace(subgraphs=[graph, *file.subgraphs[1:]]))
    run = interpreter(data, experimental_preserve_all_tensors=True)
    for position, shape in (input_shapes or {}).items():
        run.resize_tensor_input(graph.inputs[position], shape)
    run.allocate_tensors()
    return run, shapes_in(run)[probe + 1] == (2,)


def judged(file, input_shapes=None, *, invoke=False):
    """The prepared main graph, once LiteRT has agreed with it.

    With `invoke` it also runs on zeros, for the values and the shapes of dynamic tensors.
    """
    prepared = prepare_graph(file, 0, input_shapes)
    run, is_static = allocated(file, input_shapes)
    assert prepared.error is None
    assert is_static == (not prepared.dynamic)
    operators = prepared.graph.operators
    if invoke:
        for found in run.get_input_details():
            run.set_tensor(found["index"], np.zeros(found["shape"], found["dtype"]))
        run.invoke()
        assert prepared.values == {i: tuple(run.get_tensor(i).ravel()) for i in prepared.values}
    elif prepared.dynamic:
        operators = operators[: next(iter(prepared.dynamic.values())).operator]
    results = {index for operator in operators for index in operator.outputs} - prepared.unsized
    actual = shapes_in(run)
    assert {i: prepared.shapes[i] for i in results} == {i: actual[i] for i in results}
    assert not (is_static and prepared.unsized)
    return prepared
