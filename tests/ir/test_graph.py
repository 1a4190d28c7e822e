import contextlib
import copy
import pickle
import random

import numpy as np
import pytest

import nntypes
from nntypes import Activation, BuildError, ConversionError, OperationType, Padding
from nntypes.ir import Graph
from tests.support import documents

X = np.array([[-2.0, 9.0]], "f")


def chain(*operations, shape=(1, 2)):
    b = nntypes.ModelBuilder()
    x = b.input(shape, name="x")
    for operation in operations:
        x = b.op(operation, x, name=operation.lower())
    b.output(x)
    return b.finish()


def names(graph):
    return [node.type.name for node in graph.nodes]


def results(graph, *inputs):
    return [array.tolist() for array in nntypes.run(graph.finish(), list(inputs or [X]))]


def assert_links_are_true(graph):
    nodes, written = graph.nodes, set(graph.inputs)
    for node in nodes:
        assert all(value in written or value.producer is None for value in node.inputs)
        written.update(node.outputs)
        assert all(value.producer is node for value in node.outputs)
        for value in (*node.inputs, *node.outputs):
            assert set(value.consumers) == {each for each in nodes if value in each.inputs}


def test_arguments_are_decoded_and_constants_are_arrays():
    graph = Graph()
    weights = np.arange(6, dtype="f").reshape(2, 1, 1, 3)
    stride = graph.input([], "INT32")
    out = graph.op(
        "CONV_2D", graph.input([1, 4, 4, 3]), weights, [0, 1], "same", 2, stride, "relu6"
    )
    graph.outputs.append(out)
    (node,) = nntypes.edit(graph.finish("1.0")).nodes
    arguments = node.arguments
    assert arguments["padding"] is Padding.SAME and arguments["activation"] is Activation.RELU6
    assert (arguments["stride_width"], arguments["dilation_width"]) == (2, 1)
    assert arguments["nchw"] is False
    assert arguments["stride_height"].array() is None
    assert np.array_equal(arguments["filter"].array(), weights)
    assert node.outputs[0].shape == (1, None, 2, 2)


def test_a_run_is_a_list_and_an_omitted_argument_is_none():
    graph = Graph()
    x = graph.input([1, 2])
    assert graph.op("CONCATENATION", [x, x], 1).producer.arguments == {"inputs": [x, x], "axis": 1}
    assert graph.op("TRANSPOSE", x, None).producer.arguments["permutation"] is None


def test_replacing_a_value_by_a_function_of_it_inserts_a_node():
    model = chain("NEG", "ABS")
    before = nntypes.dumps(model)
    graph = nntypes.edit(model)
    negated = graph.nodes[0].outputs[0]
    graph.replace_uses(negated, graph.op("RELU6", graph.op("ADD", negated, negated)))
    assert names(graph) == ["NEG", "ADD", "RELU6", "ABS"]
    assert results(graph) == [[[4, 0]]]
    assert_links_are_true(graph)
    assert nntypes.dumps(model) == before


def test_an_output_is_replaced_and_keeps_its_name():
    graph = nntypes.edit(chain("NEG"))
    graph.replace_uses(graph.outputs[0], graph.op("RELU", graph.inputs[0]))
    model = graph.finish("1.0")
    assert [op.type for op in model.operations] == [OperationType.RELU]
    assert model.operand_name(model.output_indexes[0]) == "neg"
    assert [operand.number_of_consumers for operand in model.operands] == [1, 0]


def test_outputs_that_no_node_writes_are_copied():
    graph = nntypes.edit(chain("NEG"))
    graph.outputs.extend([graph.inputs[0], graph.outputs[0], graph.constant([1.0])])
    assert results(graph) == [[[2, -9]], [[-2, 9]], [[2, -9]], [1]]
    assert names(graph) == ["NEG"]


def test_finish_names_what_a_version_lacks_and_the_graph_stays_editable():
    graph = nntypes.edit(chain("ABS"))
    with pytest.raises(ConversionError, match=r"ABS, which needs HAL 1\.2"):
        graph.finish("1.1")
    assert graph.finish("android-10").hal_version == "1.2"


def test_remove():
    graph = nntypes.edit(chain("NEG", "ABS"))
    neg, absolute = graph.nodes
    for node, user in ((neg, "ABS"), (absolute, "the graph")):
        with pytest.raises(BuildError, match=f"{user} still uses"):
            graph.remove(node)
    graph.replace_uses(neg.outputs[0], neg.inputs[0])
    graph.remove(neg)
    assert names(graph) == ["ABS"] and graph.inputs[0].consumers == [absolute]
    with pytest.raises(BuildError, match="not in the graph"):
        graph.remove(neg)
    with pytest.raises(BuildError, match="its node was removed"):
        graph.op("RELU", neg.outputs[0])


def test_extract_is_independent_and_has_the_cut_as_its_interface():
    graph = nntypes.edit(chain("NEG", "RELU", "RELU6", "ABS"))
    part = graph.extract(graph.nodes[2:0:-1])
    assert names(part) == ["RELU", "RELU6"]
    assert [value.name for value in part.inputs + part.outputs] == ["neg", "relu6"]
    assert results(part) == [[[0, 6]]]
    part.replace_uses(part.outputs[0], part.inputs[0])
    assert results(graph) == [[[2, 0]]]
    assert_links_are_true(graph)


def test_dynamic_sizes_stay_dynamic():
    model = chain("NEG", "ABS")
    operands = [
        model.main.operands[0],
        *(o.model_copy(update={"dimensions": (0, 0)}) for o in model.main.operands[1:]),
    ]
    model = model.model_copy(
        update={"main": model.main.model_copy(update={"operands": tuple(operands)})}
    )
    graph = nntypes.edit(model)
    assert graph.finish() == model
    assert graph.outputs[0].shape == (1, 2)
    assert graph.extract(graph.nodes[1:]).finish().main.operands[0].dimensions == (1, 2)


def test_an_invalid_operation_can_be_mended_but_an_invalid_graph_is_refused():
    model = chain("NEG")

    def with_operation(**changes):
        operations = [model.main.operations[0].model_copy(update=changes)]
        return model.model_copy(
            update={"main": model.main.model_copy(update={"operations": operations})}
        )

    graph = nntypes.edit(with_operation(type=OperationType.ADD))
    assert graph.nodes[0].arguments == {"inputs": graph.inputs}
    graph.replace_uses(graph.outputs[0], graph.op("RELU", graph.inputs[0]))
    assert results(graph) == [[[0, 9]]]
    with pytest.raises(ConversionError, match="index-out-of-range"):
        nntypes.edit(with_operation(inputs=(7,)))


def test_a_subgraph_is_edited_through_its_caller():
    b = nntypes.ModelBuilder()
    condition, x = b.input([1], "TENSOR_BOOL8"), b.input([1, 2])
    branches = [b.add_operand("SUBGRAPH") for _ in "ab"]
    for branch, operation in zip(branches, ("NEG", "ABS"), strict=True):
        b.set_operand_value_from_model(branch, chain(operation))
    out = b.add_operand("TENSOR_FLOAT32", [1, 2])
    b.add_operation("IF", [condition, *branches, x], [out])
    b.output(out)
    graph = nntypes.edit(b.finish())
    then = graph.subgraph(graph.nodes[0].arguments["then"])
    then.replace_uses(then.outputs[0], then.op("RELU", then.outputs[0]))
    for each in (graph, graph.extract(graph.nodes), pickle.loads(pickle.dumps(graph))):
        assert results(each, np.array([True]), X) == [[[2, 0]]]
        assert results(each, np.array([False]), X) == [[[2, 9]]]


@pytest.mark.parametrize(
    ("misuse", "words"),
    [
        (lambda g, other: g.op("RELU", other.inputs[0]), "from another graph"),
        (lambda g, other: g.replace_uses(g.inputs[0], other.outputs[0]), "from another graph"),
        (lambda g, other: g.replace_uses(other.inputs[0], g.inputs[0]), "not in the graph"),
        (lambda g, other: g.replace_uses(0, g.inputs[0]), "expected a value"),
        (lambda g, other: g.extract(other.nodes), "not in the graph"),
        (lambda g, other: g.extract([]), "no nodes"),
        (lambda g, other: g.extract(3), "expected a list of nodes"),
        (lambda g, other: g.subgraph(g.inputs[0]), "names no subgraph"),
        (lambda g, other: g.op("RELUX", g.inputs[0]), "did you mean"),
        (lambda g, other: g.input([1], "FLOTA32"), "did you mean"),
        (lambda g, other: g.set_arguments(g.nodes[0], input=g.outputs[0]), "its own result"),
        (lambda g, other: g.set_arguments(g.nodes[0], inptu=g.inputs[0]), "did you mean"),
        (lambda g, other: g.set_arguments(g.nodes[0], input=np.ones(3, "f")), "declared as"),
    ],
)
def test_a_misuse_changes_nothing(misuse, words):
    model = chain("NEG", "ABS")
    graph = nntypes.edit(model)
    with pytest.raises(BuildError, match=words):
        misuse(graph, nntypes.edit(model))
    assert graph.finish() == model
    assert_links_are_true(graph)


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda g: pickle.loads(pickle.dumps(g))])
def test_a_long_graph_is_copied_with_its_links(duplicate):
    graph = nntypes.edit(chain(*["NEG"] * 1501))
    graph.replace_uses(graph.outputs[0], graph.op("ADD", graph.outputs[0], np.ones((1, 2), "f")))
    twin = duplicate(graph)
    assert twin.outputs[0].producer is twin.nodes[-1] is not graph.nodes[-1]
    assert results(twin) == [[[3, -8]]]


@pytest.mark.parametrize("seed", range(20))
def test_rebuilding_every_node_from_its_arguments_computes_the_same(seed):
    model = nntypes.random_model(seed=seed)
    graph = nntypes.edit(model)
    nodes = graph.nodes
    random.Random(seed).shuffle(nodes)
    for node in nodes:
        rebuilt = graph.multi_op(node.type, outputs=node.outputs, **node.arguments)
        for old, new in zip(node.outputs, rebuilt, strict=True):
            graph.replace_uses(old, new)
        graph.remove(node)
    assert_links_are_true(graph)
    inputs = nntypes.random_inputs(model)
    for expected, actual in zip(
        nntypes.run(model, inputs), nntypes.run(graph.finish(), inputs), strict=True
    ):
        assert np.array_equal(expected, actual, equal_nan=True)


@pytest.mark.parametrize("seed", range(40))
def test_random_edits_keep_the_links_true_and_raise_only_our_errors(seed):
    rng, graph = random.Random(seed), nntypes.edit(nntypes.random_model(seed=seed % 10))
    for _ in range(12):
        node = rng.choice(graph.nodes)
        a, b = (
            rng.choice([*each.inputs, *each.outputs]) for each in (node, rng.choice(graph.nodes))
        )
        edits = [
            (graph.replace_uses, a, b),
            (graph.op, rng.choice(list(OperationType)), a, b),
            (graph.remove, node),
            (lambda node, name, b: graph.set_arguments(node, **{name: b}), node, rng.choice(list(node.arguments)), b),
            (lambda nodes: graph.extract(nodes).finish(), rng.choices(graph.nodes, k=3)),
            (graph.finish, rng.choice(list(nntypes.HalVersion))),
        ]  # fmt: skip
        function, *arguments = rng.choice(edits)
        with contextlib.suppress(nntypes.Error):
            function(*arguments)
        assert_links_are_true(graph)
        if not graph.nodes:
            break


def test_arguments_can_be_pickled_and_offer_the_near_miss():
    (node,) = nntypes.edit(chain("SOFTMAX")).nodes
    assert pickle.loads(pickle.dumps(node.arguments))["beta"] == 1
    assert node.arguments.get("bet") is None
    with pytest.raises(BuildError, match='has no argument "bet"; did you mean "beta"'):
        node.arguments["bet"]


def test_control_flow_can_be_added_and_given_other_arguments():
    model = documents.load(documents.counting_loop())
    inputs = nntypes.random_inputs(model)
    graph = nntypes.edit(model)
    (loop,) = graph.nodes
    twin = graph.multi_op("WHILE", **loop.arguments, outputs=loop.outputs)
    for old, new in zip(loop.outputs, twin, strict=True):
        graph.replace_uses(old, new)
    graph.remove(loop)
    assert results(graph, *inputs) == [each.tolist() for each in nntypes.run(model, inputs)]

    (loop,) = graph.nodes
    start, *rest = loop.arguments["inputs"]
    late = graph.constant(np.full(start.shape, 1000), start.type)
    graph.set_arguments(loop, inputs=[late, *rest])
    assert results(graph, *inputs) == [[1000]]
    with pytest.raises(BuildError, match="WHILE"):
        graph.set_arguments(loop, body=loop.arguments["condition"])
    with pytest.raises(BuildError, match='did you mean "body"'):
        graph.set_arguments(loop, bodies=late)
    with pytest.raises(BuildError, match="pass outputs="):
        graph.multi_op("WHILE", *loop.inputs)


def test_an_extensions_operation_can_be_rewired():
    graph = Graph()
    x, y = graph.input([2]), graph.input([2])
    graph.outputs.extend(graph.multi_op(0x10001, x, outputs=[x]))
    graph.set_arguments(graph.nodes[0], inputs=[y, x])
    (operation,) = (main := graph.finish().main).operations
    assert (operation.type, operation.inputs) == (0x10001, main.input_indexes[::-1])


def test_an_invalid_operation_in_a_subgraph_can_be_reached():
    document = documents.counting_loop()
    document["referenced"][1]["operations"][0]["type"] = "RELU"
    graph = nntypes.edit(documents.load(document))
    assert names(graph.subgraph(graph.nodes[0].arguments["body"])) == ["RELU"]


def test_a_search_stops_early_in_a_graph_that_was_built_from_nothing():
    graph = Graph()
    x = graph.input([2])
    for _ in range(3):
        x = graph.op("RELU", x)
    assert [graph._uses._depths[node] for node in graph.nodes] == [0, 1, 2]


def test_a_name_must_be_text():
    graph, builder = Graph(), nntypes.ModelBuilder()
    for maker in (graph, builder):
        with pytest.raises(BuildError, match="expected text for a name, found int"):
            maker.input([1], name=0)
        with pytest.raises(BuildError, match="expected text for a name, found bytes"):
            maker.op("RELU", maker.input([1]), name=b"x")
    assert graph.nodes == []


def test_a_graph_of_a_model_comes_from_edit():
    with pytest.raises(BuildError, match=r"nntypes\.edit"):
        Graph(chain("RELU"))
