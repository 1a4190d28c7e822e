"""Pruning removes only what nothing uses, and renumbers all that refers to a tensor."""

from nntypes.formats.tflite.format.pruning import pruned, without_dead_operators
from nntypes.formats.tflite.format.reader import read_file
from nntypes.formats.tflite.format.records import Metadata
from nntypes.formats.tflite.format.writer import write_file
from tests.formats.tflite.format.rich_file import RICH_FILE


def wiring(file):
    graph, (signature,) = file.subgraphs[0], file.signatures
    blocks = next(t.quantization.details for t in graph.tensors if t.name == "blocks")
    uses = [
        graph.inputs,
        graph.outputs,
        [index for _, index in signature.inputs + signature.outputs],
    ]
    uses += [o.inputs + o.outputs + o.intermediates for o in graph.operators]
    uses.append([blocks.fields["scales"], blocks.fields["zero_points"]])
    return [[graph.tensors[index].name if index >= 0 else None for index in use] for use in uses]


def test_an_unused_tensor_goes_with_its_weights():
    before = read_file(write_file(RICH_FILE))
    data = write_file(pruned(before))
    after = read_file(data)
    assert [t.name for t in after.subgraphs[0].tensors] == [
        t.name for t in before.subgraphs[0].tensors if t.name != "unused"
    ]
    assert wiring(after) == wiring(before)
    assert b"dead" not in data
    assert after.metadata == before.metadata
    assert after.buffers[1] == b"old metadata"


def test_control_dependencies_stay_as_no_operator_moves():
    stated = [Metadata("model_control_dependencies", b"\1")]
    assert pruned(RICH_FILE._replace(metadata=stated)).metadata == stated


def test_compression_tables_keep_every_number():
    graph = RICH_FILE.subgraphs[0]
    graph = graph._replace(tensors=[*graph.tensors, graph.tensors[0]])
    file = RICH_FILE._replace(subgraphs=[graph, *RICH_FILE.subgraphs[1:]])
    assert pruned(file).subgraphs != file.subgraphs
    file = file._replace(metadata=[Metadata("COMPRESSION_METADATA", b"\1")])
    assert pruned(file).subgraphs == file.subgraphs


def test_only_operators_without_any_effect_are_dead():
    graph = RICH_FILE.subgraphs[0]
    stateful = graph.operators[0]._replace(name="RNN", inputs=(8,), outputs=(1,), options={})
    alive = without_dead_operators(
        graph._replace(outputs=(10,), operators=[*graph.operators, stateful])
    )
    assert list(alive.operators) == [*graph.operators[:4], stateful]
