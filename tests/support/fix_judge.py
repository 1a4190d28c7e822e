"""Holds a result of `fix` to its promises, with none of the code that `fix` checks itself with.

Both files are run in LiteRT, in a forked process, as its kernels abort on some files.
"""

import os
import pickle
import signal
import warnings
import zlib

import numpy as np
from ai_edge_litert.interpreter import Interpreter, OpResolverType

import nntypes
from nntypes.backends.tflite.delegate import delegate_releases
from nntypes.formats.tflite.format.reader import read_file

KERNELS = ("BUILTIN_REF", "BUILTIN_WITHOUT_DEFAULT_DELEGATES", "AUTO")
DRAWS = ("normal", "normal", "normal", "wide", "small", "zeros", "ties", "negative", "ends")
FLOAT_SHARE, STEPS = 1e-4, 2
# LiteRT rounds the inputs of 8-bit weights as it runs, and not those of widened ones.
WIDENED_SHARE = 0.05
_SECONDS = 120


def complaints(data, fixed, target, feeds=None, *, draws=DRAWS, kernels=KERNELS):
    """Each promise that a result breaks, as a word and its details."""
    if not fixed.rewrites:
        return [] if fixed.data == data else ["bytes: changed without a rewrite"]
    if fixed.before.whole and all(each.whole for each in fixed.before.subgraphs.values()):
        return ["bytes: a whole file was changed"]
    found = [*_interface(data, fixed.data), *_releases(data, fixed)]
    again = nntypes.fix(fixed.data, target)
    if again.rewrites:
        found.append(f"twice: {[each.name for each in again.rewrites]}")
    widened = any(each.name == "widen-weights" for each in fixed.rewrites)
    # LiteRT gives the original of such a file no results to compare with.
    is_repaired = any(each.name == "repair-scales" for each in fixed.rewrites)
    for name in () if is_repaired else kernels:
        found += _results(data, fixed.data, name, feeds or {}, draws, widened)
    return found


def _ports(data):
    file = read_file(data)

    def port(graph, index):
        return file.subgraphs[graph].tensors[index]._replace(data=None)

    entries = sorted({0, *(signature.subgraph for signature in file.signatures)})
    return {
        "inputs": [[port(g, i) for i in file.subgraphs[g].inputs] for g in entries],
        "outputs": [[port(g, i) for i in file.subgraphs[g].outputs] for g in entries],
        "signatures": [
            (s.key, [(name, port(s.subgraph, i)) for name, i in s.inputs + s.outputs])
            for s in file.signatures
        ],
        "metadata": [(entry.name, bytes(entry.data or b"")) for entry in file.metadata],
        "description": file.description,
    }


def _interface(before, after):
    old, new = _ports(before), _ports(after)
    return [f"interface: {part}" for part in old if old[part] != new[part]]


def _standing(outcome):
    """What an app sees: whether it works, whether it is whole, and whether NNAPI does anything."""
    works = outcome.works
    return not outcome.error, works, outcome.whole, works and bool(outcome.partitions)


def _releases(data, fixed):
    old, new = (delegate_releases(read_file(each)) for each in (data, fixed.data))
    for release in old:
        if release >= fixed.before.release and _standing(new[release]) < _standing(old[release]):
            yield f"worse: on Android {release.android}"
        if release >= fixed.before.release and any(
            bug.rule == "delegate-crashes" for bug in new[release].bugs
        ):
            yield f"crashes: on Android {release.android}"
    pairs = [(fixed.before, fixed.after)]
    pairs += [(old, fixed.after.subgraphs[i]) for i, old in fixed.before.subgraphs.items()]
    if not any(_is_better(*pair) for pair in pairs):
        yield "needless: nothing was gained"


def _is_better(before, after):
    def left(outcome):
        return len(outcome.operator_names) - sum(map(len, outcome.partitions))

    if _standing(after) != _standing(before):
        return _standing(after) > _standing(before)
    return (
        len(after.faults + after.warnings) < len(before.faults + before.warnings)
        or len(after.bugs) < len(before.bugs)
        or len(after.partitions) < len(before.partitions)
        or after.multiply_add_share > before.multiply_add_share
        or left(after) < left(before)
    )


def _draw(generator, kind, dtype, shape):
    dtype = np.dtype(dtype)
    if dtype.kind == "b":
        return generator.random(shape) < {"zeros": 0, "ends": 1}.get(kind, 0.5)
    if dtype.kind == "f":
        x = generator.standard_normal(shape)
        forms = {"wide": x * 300, "small": x / 1000, "zeros": x * 0, "ties": np.round(x * 2) / 2}
        return np.asarray((forms | {"negative": -abs(x) * 4, "ends": x * 20}).get(kind, x), dtype)
    least, most = np.iinfo(dtype).min, np.iinfo(dtype).max
    if dtype.itemsize > 2:
        spans = {"wide": (-30_000, 30_000), "small": (0, 1), "ties": (1, 2), "negative": (-9, -1)}
        least, most = (spans | {"zeros": (0, 0), "ends": (-(2**30), 2**30)}).get(kind, (-9, 9))
    elif kind in ("ends", "ties", "zeros"):
        picks = {"ends": [least, most], "ties": [3, 4, 100], "zeros": [0]}[kind]
        return np.asarray(generator.choice(picks, shape), dtype)
    return np.asarray(generator.integers(least, most, shape, endpoint=True), dtype)


def _runs(data, feeds, draws):
    graph = read_file(data).subgraphs[0]
    inputs = [graph.tensors[index] for index in graph.inputs]
    generator = np.random.default_rng(zlib.crc32(data))
    is_open = any(None in tensor.open_shape[:1] for tensor in inputs)
    for kind, batch in [(kind, None) for kind in draws] + [("normal", 5)] * is_open:
        arrays = []
        for position, tensor in enumerate(inputs):
            shape = tensor.fixed_shape
            if batch and None in tensor.open_shape[:1]:
                shape = (batch, *shape[1:])
            if (fed := feeds.get(str(position))) is not None:
                arrays.append(np.resize(np.array(fed, tensor.type), shape))
            else:
                arrays.append(np.asarray(_draw(generator, kind, tensor.type, shape)))
        yield f"{kind}{' resized' * bool(batch)}", arrays


def _outputs(data, kernels, runs, report):
    """Report each run's outputs, or None where LiteRT refuses it."""
    interpreter = None
    for arrays in runs:
        try:
            interpreter = interpreter or Interpreter(
                model_content=data, experimental_op_resolver_type=OpResolverType[kernels]
            )
            ports = list(zip(interpreter.get_input_details(), arrays, strict=True))
            for port, array in ports:
                if tuple(port["shape"]) != array.shape:
                    interpreter.resize_tensor_input(port["index"], array.shape, strict=True)
            interpreter.allocate_tensors()
            for port, array in ports:
                interpreter.set_tensor(port["index"], array)
            interpreter.invoke()
            report([interpreter.get_tensor(p["index"]) for p in interpreter.get_output_details()])
        except (RuntimeError, ValueError):
            report(None)


def _in_child(data, kernels, runs, outputs=_outputs):
    """The outputs of each run. They are None from a crash on."""
    reading, writing = os.pipe()
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        child = os.fork()
    if not child:
        try:
            os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
            for crash in (signal.SIGABRT, signal.SIGSEGV, signal.SIGFPE, signal.SIGALRM):
                signal.signal(crash, signal.SIG_DFL)
            signal.alarm(_SECONDS)
            with os.fdopen(writing, "wb") as pipe:
                outputs(data, kernels, runs, lambda x: (pickle.dump(x, pipe), pipe.flush()))
        finally:
            os._exit(0)
    os.close(writing)
    results = []
    with os.fdopen(reading, "rb") as pipe:
        while pipe.peek(1):
            results.append(pickle.load(pipe))
    os.waitpid(child, 0)
    return results + [None] * (len(runs) - len(results))


def _results(before, after, kernels, feeds, draws, widened):
    graph = read_file(before).subgraphs[0]
    if any(graph.tensors[i].type in ("string", "resource", "int4") for i in graph.inputs):
        return
    runs = list(_runs(before, feeds, draws))
    expected = _in_child(before, kernels, [arrays for _, arrays in runs])
    runs = [(*run, old) for run, old in zip(runs, expected, strict=True) if old is not None]
    actual = _in_child(after, kernels, [arrays for _, arrays, _ in runs])
    steps = {
        operator.outputs[0]: graph.tensors[operator.inputs[0]].quantization.scale
        for operator in graph.operators
        if operator.name == "DEQUANTIZE"
    }
    for (kind, _, old), new in zip(runs, actual, strict=True):
        if new is None:
            yield f"fails: {kernels}, {kind}"
            return
        for index, a, b in zip(graph.outputs, old, new, strict=True):
            if gap := _gap(a, b, graph.tensors[index], steps.get(index, 0), widened):
                yield f"differs: {kernels}, {kind}, {gap}"
                return


def _gap(old, new, tensor, step, widened):
    if (old.shape, old.dtype) != (new.shape, new.dtype):
        return f"{old.dtype} {old.shape} became {new.dtype} {new.shape}"
    if old.dtype.kind not in "fiub":
        return None
    a, b = old.astype(np.float64), new.astype(np.float64)
    bound = STEPS if tensor.quantization.scale else 0
    if old.dtype.kind == "f":
        size = np.abs(a[np.isfinite(a)]).max(initial=1)
        bound = (WIDENED_SHARE if widened else FLOAT_SHARE) * size + STEPS * step
    wrong = ~np.isclose(a, b, rtol=0, atol=bound, equal_nan=True)
    return f"{old.dtype} {a[wrong][0]:g} became {b[wrong][0]:g}" if wrong.any() else None
