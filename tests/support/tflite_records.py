"""Small TFLite files made from records, the shared ones, and LiteRT to judge them."""

import base64
import json
import lzma
import os
import random
from functools import cache

import numpy as np
import pytest

from nntypes.formats.tflite.format.records import (
    OMITTED,
    Operator,
    Subgraph,
    Tensor,
    TfliteFile,
    options_of,
)
from tests.support.shared import shared_path

_SAMPLE = 600


class Sketch:
    """A graph in the making. Each result is stored with no shape, for LiteRT to work out."""

    def __init__(self):
        self.tensors, self.operators, self.inputs = [], [], []

    def tensor(self, shape=(), type="float32", **fields):
        self.tensors.append(Tensor(f"t{len(self.tensors)}", type, tuple(shape), **fields))
        return len(self.tensors) - 1

    def input(self, shape, type="float32", **fields):
        self.inputs.append(self.tensor(shape, type, **fields))
        return self.inputs[-1]

    def constant(self, values, type="int32"):
        array = np.array(values, type)
        return self.tensor(array.shape, type, data=array.tobytes())

    def op(self, name, *inputs, results=None, **options):
        """Add an operator and give its first output.

        An input is a tensor's index, None, or a list or an array for a constant. `results` are
        types or tensors' indexes; by default there is one, of the first input's type.
        """
        indexes = tuple(map(self._index, inputs))
        results = [self.tensors[indexes[0]].type] if results is None else results
        outputs = tuple(self.tensor(type=r) if isinstance(r, str) else r for r in results)
        version = 2 if name == "BROADCAST_TO" else 1
        self.operators.append(
            Operator(name, indexes, outputs, options_of(name, **options), version)
        )
        return outputs[0] if outputs else None

    def _index(self, given):
        if given is None or type(given) is int:
            return OMITTED if given is None else given
        return self.constant(given, "int32" if isinstance(given, list) else given.dtype.name)

    def graph(self, *outputs):
        outputs = outputs or self.operators[-1].outputs
        return Subgraph(self.tensors, tuple(self.inputs), tuple(outputs), self.operators)

    def file(self, *subgraphs):
        return TfliteFile([self.graph(), *subgraphs])


def interpreter(data, **options):
    """LiteRT's interpreter for a file, with its own kernels alone. It has allocated nothing."""
    litert = pytest.importorskip("ai_edge_litert.interpreter")
    kernels = litert.OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
    source = {"model_content": data} if isinstance(data, bytes) else {"model_path": str(data)}
    return litert.Interpreter(**source, experimental_op_resolver_type=kernels, **options)


@cache
def delegate_cases():
    """A seeded sample of the delegate's cases with `tflite` decoded, or all if NNTYPES_ALL is set."""
    with lzma.open(shared_path("delegate/cases.jsonl.xz"), "rt") as file:
        lines = file.readlines()
    if not os.environ.get("NNTYPES_ALL"):
        lines = random.Random(0).sample(lines, _SAMPLE)
    return [case | {"tflite": base64.b64decode(case["tflite"])} for case in map(json.loads, lines)]


def model_paths():
    """The real models."""
    return sorted(shared_path("models").rglob("*.tflite"))
