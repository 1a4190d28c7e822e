"""Seeded mutations of sound files, of which only `nntypes.Error` or a valid model may come."""

import os
import random
from contextlib import suppress

import numpy as np
import onnx
from onnx import AttributeProto, numpy_helper

import nntypes
from nntypes.formats.onnx import read_onnx
from nntypes.formats.onnx.context import MAPPERS
from tests.support.onnx_random import random_graph
from tests.support.shared import assert_none

ROUNDS = int(os.environ.get("NNTYPES_FUZZ_ROUNDS", "400"))
NUMBERS = [0, 0, 1, 1, 2, 3, 4, 5, -1, -2, 64, 2**16, 2**31 - 1, 2**31, -(2**31), 2**62, -(2**63)]
FLOATS = [0.0, -1.0, 1e-40, 1e9, 3e38, np.inf, np.nan]


def flip_bytes(model, draw):
    data = bytearray(model.SerializeToString())
    for _ in range(draw.choice([1, 1, 2, 5])):
        # Most of a file is weights, and its operators come first.
        place = int(len(data) * draw.random() ** 3)
        data[place : place + draw.choice([1, 1, 1, 0, 2])] = draw.randbytes(1)
    return bytes(data[: draw.randrange(len(data))] if draw.random() < 0.1 else data)


def change_a_field(model, draw):
    graph = model.graph
    node, kind = draw.choice(graph.node), draw.randrange(8)
    names = [
        "",
        *(x.name for x in (*graph.input, *graph.initializer)),
        *(n.output[0] for n in graph.node if n.output),
    ]
    if kind == 0:
        node.domain, _, node.op_type = draw.choice(sorted(MAPPERS)).rpartition(".")
        model.opset_import.add(domain="com.microsoft", version=1)
        del node.attribute[: draw.choice([0, 99])]
    elif kind == 1:
        node.input[draw.randrange(len(node.input) + 1) :] = draw.choices(names, k=draw.randrange(3))
    elif kind == 2 and node.attribute:
        attribute = draw.choice(node.attribute)
        if attribute.type == AttributeProto.INTS:
            place = draw.randrange(len(attribute.ints) + 1)
            attribute.ints[place : place + draw.choice([1, 1, 1, 9])] = draw.choices(
                NUMBERS, k=draw.choice([1, 1, 1, 0])
            )
        attribute.i, attribute.f = draw.choice(NUMBERS), draw.choice(FLOATS)
    elif kind == 3 and graph.input and (sizes := graph.input[0].type.tensor_type.shape.dim):
        draw.choice(sizes).dim_value = draw.choice(NUMBERS)
        del sizes[: draw.choice([0, 0, 0, 1, 9])]
    elif kind == 4 and graph.input:
        graph.input[0].type.tensor_type.elem_type = draw.randrange(28)
    elif kind == 5:
        model.opset_import[0].version = draw.randrange(-1, 31)
    elif graph.initializer:
        tensor = draw.choice(graph.initializer)
        array = numpy_helper.to_array(tensor).copy()
        with np.errstate(all="ignore"):
            if kind == 6 and array.size:
                array.flat[draw.randrange(array.size)] = np.array(
                    draw.choice(FLOATS if array.dtype.kind == "f" else NUMBERS)
                ).astype(array.dtype)
            else:
                array = draw.choice(
                    [
                        array.ravel(),
                        array[None],
                        array.ravel()[:0],
                        array.ravel()[:1],
                        np.zeros((), array.dtype),
                        array.astype(draw.choice("?bBhilefd")),
                    ]
                )
        tensor.CopyFrom(numpy_helper.from_array(array, tensor.name))


def mutated(model, draw):
    model = onnx.ModelProto.FromString(model.SerializeToString())
    if draw.random() < 0.3:
        return flip_bytes(model, draw)
    for _ in range(draw.choice([1, 1, 2])):
        change_a_field(model, draw)
    return model.SerializeToString()


def outcome(data):
    """How far a file gets. Whatever imports must be valid."""
    try:
        source = read_onnx(data)
    except nntypes.FormatError:
        return "unreadable"
    if source.refusals():
        with suppress(nntypes.Error):
            nntypes.partition(source, "aidl-4")
        return "refused"
    report = nntypes.validate(source.as_model(), shapes=True)
    assert report.ok, report.diagnostics
    return "imported"


def test_a_damaged_file_gives_a_format_error_a_refusal_or_a_valid_model():
    failures, seen = [], set()
    for seed in range(ROUNDS):
        if seed % 10 == 0:
            g, outputs = random_graph(seed, steps=5)
        try:
            seen.add(outcome(mutated(g.model(*outputs), random.Random(seed))))
        except Exception as error:
            failures.append((seed, repr(error)))
    assert_none(failures)
    assert seen == {"unreadable", "refused", "imported"}
