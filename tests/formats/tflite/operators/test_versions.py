"""Operator versions: every rule can decide, and real files have the versions that they give."""

import re

import pytest

from nntypes.formats.tflite.format.reader import read_file
from nntypes.formats.tflite.format.records import (
    Operator,
    Quantization,
    Sparsity,
    Tensor,
    options_of,
)
from nntypes.formats.tflite.format.schema import OPERATORS, TYPES
from nntypes.formats.tflite.operators import ENTRIES, least_version
from tests.support.shared import shared_path

RULES = {name: entry.versions for name, entry in ENTRIES.items() if entry.versions != "1"}
SCALE, SCALES = Quantization((0.5,)), Quantization((0.5, 0.25))
# How to give each feature to an operator whose inputs are tensors 0 to 3, and outputs 4 and 5.
FEATURES = {
    "any_of_rank_5": {2: {"shape": (2,) * 5}},
    "broadcast_above_rank_4": {1: {"shape": (2,) * 5}},
    "dilated": {"options": {"dilation_h_factor": 2}},
    "fourth_input": {"operator": {"inputs": (0, 1, 2, 3)}},
    "grouped": {0: {"shape": (2, 2, 2, 4)}},
    "magnifying": {0: {"quantization": SCALE}, 1: {"quantization": SCALE}, 4: {"quantization": Quantization((0.25,))}},
    "per_channel_input": {0: {"quantization": SCALES}},
    "per_channel_output": {4: {"quantization": SCALES}},
    "per_channel_table": {1: {"quantization": SCALES}},
    "quantized": {0: {"quantization": SCALE}},
    "scale_for_each_column": {1: {"quantization": SCALES}},
    "scale_for_each_row": {1: {"quantization": SCALES}},
    "sparse_weights": {1: {"sparsity": Sparsity((), (), [])}},
    "two_inputs": {"operator": {"inputs": (0, 1)}},
    "!quantized": {},
    "!bool": {},
    "!rank>3": {0: {"shape": (2, 2, 2)}},
    "!pot_scale_int16": {"options": {"pot_scale_int16": False}},
    "fused_activation_function": {"options": {"fused_activation_function": "RELU"}},
    "kernel_type": {"options": {"kernel_type": "BASIC"}},
    "quantized_bias_type": {"options": {"quantized_bias_type": "int32"}},
    "weights_format": {"options": {"weights_format": "SHUFFLED4x16INT8"}},
}  # fmt: skip


def changes(name, term):
    """The ways to meet one condition."""
    if term in FEATURES:
        return [FEATURES[term]]
    if term in options_of(name):
        return [{"options": {term: 1}}]
    if term.startswith("rank>"):
        return [{0: {"shape": (2,) * (int(term[5:]) + 1)}}]
    side, position, types = re.fullmatch(r"(?:(in|out)(\d)=)?(.*)", term).groups()
    types = types.replace("float8", "float8_e5m2").split("|")
    assert set(types) <= set(TYPES)
    return [{int(position or 0) + 4 * (side == "out"): {"type": type}} for type in types]


def version_with(name, *edits):
    parts = {"options": {}, "operator": {"inputs": (0, 1, 2)}} | {index: {} for index in range(6)}
    for edit in edits:
        for part, fields in edit.items():
            parts[part].update(fields)
    tensors = [Tensor("", "complex128", (2, 2, 2, 2))._replace(**parts[n]) for n in range(6)]
    operator = Operator(name, outputs=(4, 5), options=parts["options"], **parts["operator"])
    return least_version(operator, tensors)


@pytest.mark.parametrize("name", RULES)
def test_no_rule_is_hidden_by_another(name):
    assert name in OPERATORS
    for version, *terms in (rule.split() for rule in RULES[name].split(";")):
        ways = [changes(name, term) for term in terms]
        quantized = (
            [FEATURES["quantized"]] if (name, version) in (("ADD", "3"), ("MUL", "4")) else []
        )
        for choice in (0, -1):
            assert version_with(name, *quantized, *[way[choice] for way in ways]) == int(version)


def test_plain_operators_are_version_1():
    assert {name for name in OPERATORS if version_with(name) != 1} == {"BROADCAST_TO", "WHERE"}


@pytest.mark.parametrize("name", ["CUSTOM", "BUILTIN_300"])
def test_an_unknown_operator_keeps_its_version(name):
    assert least_version(Operator(name, (), (), version=7), []) == 7


@pytest.mark.parametrize(
    "name",
    ["tflite/mobilenet_v2_224_int8", "tflite/ssd_mobilenet_v1_uint8", "published/deeplabv3_float", "published/ultraface_rfb320"],
)  # fmt: skip
def test_the_converter_gave_the_same_versions(name):
    graph = read_file(shared_path(f"models/{name}.tflite").read_bytes()).subgraphs[0]
    assert [least_version(o, graph.tensors) for o in graph.operators] == [o.version for o in graph.operators]  # fmt: skip
