"""Small documents, written out so that a test can break one thing in them."""

import base64
import copy
import json
import struct

import nntypes
from nntypes import HalVersion

FLAT = ("1.0", "1.1", "1.2")
VERSIONS = [version.value for version in HalVersion]


def b64(data):
    return base64.b64encode(data).decode()


def operand(type_name, dimensions=(), lifetime="TEMPORARY_VARIABLE", **more):
    return {"type": type_name, "dimensions": list(dimensions), "lifetime": lifetime, **more}


def document(version, operands, operations, **more):
    """A model in a version's form, from canonical's names. Its ends follow from the lifetimes."""
    operands = copy.deepcopy(operands)
    graph = subgraph(operands, operations)
    renames = {"CONSTANT_REFERENCE": "CONSTANT_POOL"} if version.startswith("aidl") else {}
    if version in FLAT:
        renames = {"SUBGRAPH_INPUT": "MODEL_INPUT", "SUBGRAPH_OUTPUT": "MODEL_OUTPUT"}
    for each in operands:
        each["lifetime"] = renames.get(each["lifetime"], each["lifetime"])
    return {"halVersion": version, **(graph if version in FLAT else {"main": graph}), **more}


def subgraph(operands, operations):
    def having(lifetime):
        return [index for index, each in enumerate(operands) if each["lifetime"] == lifetime]

    return {
        "operands": operands,
        "operations": [
            {"type": kind, "inputs": list(inputs), "outputs": list(outputs)}
            for kind, inputs, outputs in operations
        ],
        "inputIndexes": having("SUBGRAPH_INPUT"),
        "outputIndexes": having("SUBGRAPH_OUTPUT"),
    }


def tiny(version="canonical"):
    """relu(x + w), with w in a pool and the activation in operandValues. It needs only 1.0."""
    return document(
        version,
        [
            operand("TENSOR_FLOAT32", [2], "SUBGRAPH_INPUT"),
            operand("TENSOR_FLOAT32", [2], "CONSTANT_REFERENCE", location={"length": 8}),
            operand("INT32", [], "CONSTANT_COPY", location={"length": 4}),
            operand("TENSOR_FLOAT32", [2]),
            operand("TENSOR_FLOAT32", [2], "SUBGRAPH_OUTPUT"),
        ],
        [("ADD", [0, 1, 2], [3]), ("RELU", [3], [4])],
        operandValues=b64(bytes(4)),
        pools=[{"name": "ashmem", "size": 8, "data": b64(struct.pack("<2f", 1, -10))}],
    )


def one_operation(version, kind, inputs, outputs, **more):
    """A model whose operands, from `operand`, are all its inputs and outputs."""
    operands = [{**each, "lifetime": "SUBGRAPH_INPUT"} for each in inputs]
    operands += [{**each, "lifetime": "SUBGRAPH_OUTPUT"} for each in outputs]
    split = len(inputs)
    return document(version, operands, [(kind, range(split), range(split, len(operands)))], **more)


def counting_loop(version="1.3", size=(1,)):
    """while x < limit: x += x, for the inputs x and limit."""
    x, limit = (operand("TENSOR_FLOAT32", s, "SUBGRAPH_INPUT") for s in (size, size))
    result = operand("TENSOR_FLOAT32", size, "SUBGRAPH_OUTPUT")
    activation = operand("INT32", [], "CONSTANT_COPY", location={"length": 4})
    test = subgraph(
        [x, limit, operand("TENSOR_BOOL8", [1], "SUBGRAPH_OUTPUT")], [("LESS", [0, 1], [2])]
    )
    body = subgraph([x, limit, activation, result], [("ADD", [0, 0, 2], [3])])
    return document(
        version,
        [reference(0), reference(1), x, limit, result],
        [("WHILE", [0, 1, 2, 3], [4])],
        referenced=json.loads(json.dumps([test, body])),
        operandValues=b64(bytes(4)),
    )


def nested_ifs(depth, version="1.3"):
    """IFs within IFs, `depth` subgraphs deep, around one NEG. The inputs are a flag and x."""
    ends = [
        operand("TENSOR_BOOL8", [1], "SUBGRAPH_INPUT"),
        operand("TENSOR_FLOAT32", [1], "SUBGRAPH_INPUT"),
        operand("TENSOR_FLOAT32", [1], "SUBGRAPH_OUTPUT"),
    ]
    call = [("IF", [0, 3, 3, 0, 1], [2])]
    referenced = [subgraph([*ends, reference(level)], call) for level in range(1, depth)]
    referenced.append(subgraph(ends, [("NEG", [1], [2])]))
    referenced = json.loads(json.dumps(referenced))
    return document(version, [*ends, reference(0)], call, referenced=referenced)


def chain(length, version="1.0", kind="RELU", size=4):
    operands = [operand("TENSOR_FLOAT32", [size]) for _ in range(length + 1)]
    operands[0]["lifetime"], operands[-1]["lifetime"] = "SUBGRAPH_INPUT", "SUBGRAPH_OUTPUT"
    return document(version, operands, [(kind, [i], [i + 1]) for i in range(length)])


def reference(index):
    return operand("SUBGRAPH", [], "SUBGRAPH", location={"offset": index})


def tiny_request(version="canonical"):
    """A request for `tiny`, with the input [3, 4] and room for the output after it."""
    return {
        "halVersion": version,
        "inputs": [{"location": {"length": 8}}],
        "outputs": [{"location": {"offset": 8, "length": 8}}],
        "pools": [{"name": "ashmem", "size": 16, "data": b64(struct.pack("<4f", 3, 4, 0, 0))}],
    }


def tiny_memory_desc(version="canonical"):
    share = "frequency" if version == "1.3" else "probability"
    return {"halVersion": version, "inputRoles": [{"modelIndex": 0, "ioIndex": 0, share: 0.5}]}


DELETE = object()


def edited(source, changes):
    """A copy of a document with values set, by paths such as "main.operands.0.scale"."""
    result = copy.deepcopy(source)
    for path, value in changes.items():
        *steps, last = [int(step) if step.isdigit() else step for step in path.split(".")]
        parent = result
        for step in steps:
            parent = parent[step] if isinstance(step, int) else parent.setdefault(step, {})
        if value is DELETE:
            del parent[last]
        elif isinstance(last, int) and last == len(parent):
            parent.append(value)
        else:
            parent[last] = value
    return result


def load(source):
    return nntypes.loads(json.dumps(source))


def load_request(source):
    return nntypes.loads_request(json.dumps(source))


def load_memory_desc(source):
    return nntypes.loads_memory_desc(json.dumps(source))


def found(report):
    """A report's or an error's diagnostics as (rule, path) pairs."""
    return [(diagnostic.rule, diagnostic.path) for diagnostic in report.diagnostics]
