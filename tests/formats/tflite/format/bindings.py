"""LiteRT's generated bindings, as an independent reader and writer."""

import numpy as np
import pytest

schema = pytest.importorskip("ai_edge_litert.schema_py_generated")
flatbuffers = pytest.importorskip("flatbuffers")


def packed_table(table):
    builder = flatbuffers.Builder()
    builder.Finish(table.Pack(builder), b"TFL3")
    return bytes(builder.Output())


def plain(value):
    """An object of the bindings as dicts and lists, without what is absent or empty."""
    if isinstance(value, np.ndarray):
        return value.tolist()
    if isinstance(value, list | tuple):
        return list(map(plain, value))
    if isinstance(value, str):
        return value.encode()
    if not hasattr(value, "__dict__"):
        return value
    fields = {name: plain(field) for name, field in vars(value).items()}
    return {name: field for name, field in fields.items() if field not in (None, [], b"")}


def meaning(data):
    """All that a file says, with each buffer and operator code in the place of its number."""
    model = schema.ModelT.InitFromPackedBuf(data, 0)
    buffers = [
        b.data.tobytes() if b.data is not None else data[b.offset : b.offset + b.size] if b.offset > 1 else None
        for b in model.buffers
    ]  # fmt: skip
    model.buffers = None
    found = plain(model)
    codes = [
        (max(code["builtinCode"], code["deprecatedBuiltinCode"]), code.get("customCode"), code["version"])
        for code in found.pop("operatorCodes", [])
    ]  # fmt: skip
    for entry in found.get("metadata", []):
        entry["buffer"] = buffers[entry["buffer"]]
    found["metadataBuffer"] = [buffers[number] for number in found.get("metadataBuffer", [])]
    for graph in found["subgraphs"]:
        for operator in graph.get("operators", []):
            operator["opcodeIndex"] = codes[operator["opcodeIndex"]]
        for tensor in graph["tensors"]:
            tensor["buffer"] = buffers[tensor["buffer"]] if tensor["buffer"] else None
            if tensor.get("quantization") == plain(schema.QuantizationParametersT()):
                del tensor["quantization"]
    return found
