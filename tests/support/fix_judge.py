"""Holds a result of `fix` to its promises, with none of the code that `fix` checks itself with.

Both files are run in LiteRT, in a forked process, as its kernels abort on some files. They get
inputs that `fix` did not draw: other magnitudes, ties, masks and other sizes. All runs share one
interpreter and the first is repeated at the end, so that state which is kept or lost shows.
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
DRAWS = (
    *("normal", "normal", "normal", "wide", "small", "zeros", "ties", "negative", "ends"),
    *("mask", "outlier", "constant"),
)
FLOAT_SHARE, STEPS = 1e-4, 2
# Each run draws this many samples if the inputs are tiny, so that an output shows its range.
_SAMPLES, _TINY = 4, 256
_SECONDS = 120


def complaints(data, fixed, target, feeds=None, *, draws=DRAWS, kernels=KERNELS, twice=True):
    """Each promise that a result breaks, as a word and its details. `twice` fixes it again.

    A lossy result promises nothing for inputs that it was not tried on, so it only has to run.
    """
    if not fixed.rewrites:
        return [] if fixed.data == data else ["bytes: changed without a rewrite"]
    old = [o for r, o in delegate_releases(read_file(data)).items() if r > fixed.before.release]
    if all(graph.whole for each in (fixed.before, *old) for graph in each.graphs.values()):
        return ["bytes: a whole file was changed"]
    found = [*_interface(data, fixed.data), *_releases(data, fixed)]
    if twice and (again := nntypes.fix(fixed.data, target)).rewrites:
        found.append(f"twice: {[each.name for each in again.rewrites]}")
    if any(each.name == "repair-scales" for each in fixed.rewrites):
        # LiteRT gives the original of such a file no results to compare with.
        return found
    lossy = any(each.lossy for each in fixed.rewrites)
    return found + differences(data, fixed.data, feeds, draws, kernels, lossy)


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
    releases = [release for release in old if release >= fixed.before.release]
    # To end a failure on one release, `fix` may split the file on another, but never break it.
    compared = 2 if any(new[each].works > old[each].works for each in releases) else None
    for release in releases:
        if _standing(new[release])[:compared] < _standing(old[release])[:compared]:
            yield f"worse: on Android {release.android}"
        if any(bug.rule == "delegate-crashes" for bug in new[release].bugs):
            yield f"crashes: on Android {release.android}"
    outcomes = [(fixed.before, fixed.after), *((old[each.release], each) for each in fixed.later)]
    pairs = [(graph, b.graphs[i]) for a, b in outcomes for i, graph in a.graphs.items()]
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
        if kind == "outlier":
            x = x * np.where(generator.random(shape) < 0.05, 200, 0.1)
        elif kind in ("ties", "mask", "negative"):
            x = {"ties": np.round(x * 2) / 2, "mask": x > 0.3, "negative": -abs(x) * 4}[kind]
        elif kind == "constant":
            x = np.full(shape, generator.integers(1, 30))
        return np.asarray(
            x * {"wide": 300, "small": 1e-3, "zeros": 0, "ends": 20}.get(kind, 1), dtype
        )
    least, most = np.iinfo(dtype).min, np.iinfo(dtype).max
    if dtype.itemsize > 2:
        spans = {"wide": (-30_000, 30_000), "small": (0, 1), "ties": (1, 2), "negative": (-9, -1)}
        least, most = (spans | {"zeros": (0, 0), "ends": (-(2**30), 2**30)}).get(kind, (-9, 9))
        least = max(least, 0) if dtype.kind == "u" else least
        most = max(least, most)
    elif kind in ("ends", "ties", "zeros"):
        picks = {"ends": [least, most], "ties": [3, 4, 100], "zeros": [0]}[kind]
        return np.asarray(generator.choice(picks, shape), dtype)
    return np.asarray(generator.integers(least, most, shape, endpoint=True), dtype)


def _resized(inputs):
    """Other shapes for the inputs: each dynamic size, and a batch that the file calls static."""
    yield [(3 * t.fixed_shape[0], *t.fixed_shape[1:]) if t.shape else () for t in inputs]
    for batch, more in (5, 0), (1, 7), (2, 96):
        yield [
            tuple(
                size if known else size + more if axis else batch
                for axis, (size, known) in enumerate(
                    zip(t.fixed_shape, t.partial_shape, strict=True)
                )
            )
            for t in inputs
        ]


def _runs(graph, seed, feeds, draws):
    """Each run's kind, whether the new file may refuse it, and its inputs."""
    inputs = [graph.tensors[index] for index in graph.inputs]
    generator, stored = np.random.default_rng(seed), [tensor.fixed_shape for tensor in inputs]

    def arrays(kind, shapes):
        return [
            np.asarray(_draw(generator, kind, tensor.type, shape))
            if (fed := feeds.get(str(position))) is None
            else np.resize(np.array(fed, tensor.type), shape)
            for position, (tensor, shape) in enumerate(zip(inputs, shapes, strict=True))
        ]

    samples = _SAMPLES if sum(tensor.size for tensor in inputs) <= _TINY else 1
    runs = [(kind, False, arrays(kind, stored)) for kind in draws for _ in range(samples)]
    runs += [("again", *run[1:]) for run in runs[:1]]
    for shapes in dict.fromkeys(map(tuple, _resized(inputs))):
        if list(shapes) != stored:
            is_closed = any(
                known not in (None, size)
                for tensor, shape in zip(inputs, shapes, strict=True)
                for known, size in zip(tensor.partial_shape, shape, strict=True)
            )
            runs.append((f"resized to {shapes}", is_closed, arrays("normal", shapes)))
    # A file may well crash on sizes that it does not declare, so those come last.
    return sorted(runs, key=lambda run: run[1])


def _outputs(data, kernels, runs):
    """Each run's outputs, or None where LiteRT refuses it."""
    interpreter = shapes = None
    for arrays in runs:
        try:
            if interpreter is None:
                resolver = OpResolverType[kernels]
                interpreter = Interpreter(
                    model_content=data, experimental_op_resolver_type=resolver
                )
                ports, results = interpreter.get_input_details(), interpreter.get_output_details()
            if shapes != (wanted := [array.shape for array in arrays]):
                for port, shape in zip(ports, wanted, strict=True):
                    if shapes or tuple(port["shape"]) != shape:
                        interpreter.resize_tensor_input(port["index"], shape)
                interpreter.allocate_tensors()
                shapes = wanted
            for port, array in zip(ports, arrays, strict=True):
                interpreter.set_tensor(port["index"], array)
            interpreter.invoke()
            yield [interpreter.get_tensor(port["index"]) for port in results]
        except (RuntimeError, ValueError):
            interpreter = shapes = None
            yield None


def _in_child(steps):
    """All that a generator yields before it ends or crashes."""
    reading, writing = os.pipe()
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        child = os.fork()
    if not child:
        status = 1
        try:
            os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
            for crash in (signal.SIGABRT, signal.SIGSEGV, signal.SIGFPE, signal.SIGALRM):
                signal.signal(crash, signal.SIG_DFL)
            signal.alarm(_SECONDS)
            for step in steps:
                os.write(writing, pickle.dumps(step))
            status = 0
        finally:
            os._exit(status)
    os.close(writing)
    results = []
    with os.fdopen(reading, "rb") as pipe:
        while pipe.peek(1):
            results.append(pickle.load(pipe))
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) != 1, "the judge itself failed"
    return results


def differences(before, after, feeds=None, draws=DRAWS, kernels=KERNELS, lossy=False):
    """The first way in which two files differ in LiteRT, for each set of kernels."""
    graph = read_file(before).subgraphs[0]
    if any(graph.tensors[i].type in ("string", "resource", "int4") for i in graph.inputs):
        return []
    runs, found = _runs(graph, zlib.crc32(before), feeds or {}, draws), []
    # One child does it all, unless it crashes. Then the next leaves out the run that did that.
    pending = dict.fromkeys(kernels, len(runs))
    while pending:
        steps = (
            (name, *step)
            for name, count in list(pending.items())
            for step in _compared(before, after, graph, name, runs[:count], lossy)
        )
        reports = _in_child(steps)
        for name, event, detail in reports:
            if event == "done":
                del pending[name]
                found += [detail] if detail else []
        name, event, position = reports[-1]
        if event == "before" or (event == "after" and runs[position][1]):
            pending[name] = position
        elif event == "after":
            del pending[name]
            found.append(f"crashes: {name}, {runs[position][0]}")
    return found


def _compared(before, after, graph, kernels, runs, lossy):
    """Says which file is about to get which run, and at last what is wrong, if anything."""
    expected, actual = {}, {}
    outputs = _outputs(before, kernels, [arrays for *_, arrays in runs])
    for position in range(len(runs)):
        yield "before", position
        if (old := next(outputs)) is not None:
            expected[position] = old
    outputs = _outputs(after, kernels, [runs[position][2] for position in expected])
    for position in expected:
        yield "after", position
        if (new := next(outputs)) is not None:
            actual[position] = new
        elif not runs[position][1]:
            yield "done", f"fails: {kernels}, {runs[position][0]}"
            return
    steps = {
        operator.outputs[0]: graph.tensors[operator.inputs[0]].quantization.scale
        for operator in graph.operators
        if operator.name == "DEQUANTIZE"
    }
    # XNNPACK unpacks such weights for itself, and never writes the tensor.
    unwritten = set()
    for operator in graph.operators if kernels == "AUTO" else ():
        if operator.name in ("DEQUANTIZE", "DENSIFY"):
            source = operator.inputs[0]
            if source in unwritten or graph.tensors[source].data is not None:
                unwritten.add(operator.outputs[0])
    kinds = {}
    for position in actual:
        kinds.setdefault(runs[position][0].replace("again", runs[0][0]), []).append(position)
    for kind, positions in kinds.items():
        for number, index in enumerate(graph.outputs):
            if index in unwritten:
                continue
            old, new = ([side[each][number] for each in positions] for side in (expected, actual))
            if gap := _gap(old, new, graph.tensors[index], steps.get(index, 0), lossy):
                yield "done", f"differs: {kernels}, {kind}, output {number}, {gap}"
                return
    yield "done", None


def _gap(old, new, tensor, step, lossy):
    """How one output differs beyond its bound, over some runs on one kind of input."""
    for a, b in zip(old, new, strict=True):
        if (a.shape, a.dtype) != (b.shape, b.dtype):
            return f"{a.dtype} {a.shape} became {b.dtype} {b.shape}"
    dtype = old[0].dtype
    if lossy or dtype.kind not in "fiub":
        return None
    a, b = (np.concatenate([x.ravel() for x in side]) for side in (old, new))
    if np.array_equal(a, b):
        return None
    bound = STEPS if tensor.quantization.scale else 0
    if dtype.kind == "f" or bound:
        a, b = a.astype(np.float64), b.astype(np.float64)
    if dtype.kind == "f":
        finite = a[np.isfinite(a)]
        size, spread = (np.abs(finite).max(), np.ptp(finite)) if finite.size else (0, 0)
        # A float can't resolve a range that is far smaller than its magnitude.
        bound = FLOAT_SHARE * max(spread or size, size / 10) + STEPS * step
    wrong = ~np.isclose(a, b, rtol=0, atol=bound, equal_nan=True) if a.dtype.kind == "f" else a != b
    return f"{dtype} {a[wrong][0]:.9g} became {b[wrong][0]:.9g}" if wrong.any() else None
