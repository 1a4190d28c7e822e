"""What a fixed file does in LiteRT once an app resizes its inputs, beside its original."""

from collections import Counter

import numpy as np
from ai_edge_litert.interpreter import Interpreter, OpResolverType

from nntypes.formats.tflite.format.reader import read_file
from tests.support import fix_judge

KERNELS = "BUILTIN_WITHOUT_DEFAULT_DELEGATES", "AUTO"


def resizes(shapes, generator, most=8):
    """Named lists of other input shapes: the batch, one axis, and two with the same product."""
    axes = [(position, axis) for position, shape in enumerate(shapes) for axis in range(len(shape))]

    def changed(sizes):
        return [
            tuple(sizes.get((position, axis), size) for axis, size in enumerate(shape))
            for position, shape in enumerate(shapes)
        ]

    def with_like(position, axis, size):
        """An axis resized in all the inputs that have it alike, as an app would."""
        old = shapes[position][axis]
        return {(p, a): size for p, a in axes if a == axis and shapes[p][a] == old}

    others = []
    for position, axis in axes:
        old = shapes[position][axis]
        for size in old * 2, old + 1, old - 1, 1:
            others += [
                ("axis", {(position, axis): size}),
                ("axis", with_like(position, axis, size)),
            ]
        for other in range(axis):
            before = shapes[position][other]
            for a, b in (before, old), (old * before, 1), (1, old * before):
                sizes = with_like(position, axis, a) | with_like(position, other, b)
                others.append(("same count", sizes))
    found = {tuple(changed(sizes)): name for name, sizes in others if all(sizes.values())}
    picked = [list(found.items())[i] for i in generator.permutation(len(found))[:most]]
    if axes:
        first = axes[0][0]
        picked.insert(0, (changed(with_like(first, 0, shapes[first][0] * 3)), "batch"))
    return [(name, list(new)) for new, name in picked if list(new) != list(shapes)]


def outcomes(data, fixed, seed, feeds=None, *, stored=None, most=8):
    """How many resizes of each kind give the "same" result, a "wrong" one, "fail" or "crash".

    Only those count at which the original runs. `stored` has input shapes that `fix` was given.
    """
    graph, generator = read_file(data).subgraphs[0], np.random.default_rng(seed)
    inputs = [graph.tensors[index] for index in graph.inputs]
    if any(tensor.type in ("string", "resource", "int4") for tensor in inputs):
        return Counter()
    if any(each.name == "repair-scales" for each in fixed.rewrites):
        # LiteRT gives the original of such a file no results to compare with.
        return Counter()
    shapes = [tuple((stored or {}).get(p, tensor.fixed_shape)) for p, tensor in enumerate(inputs)]

    def arrays(new):
        return [
            np.asarray(fix_judge._draw(generator, "normal", tensor.type, shape))
            if (fed := (feeds or {}).get(str(position))) is None
            else np.resize(np.array(fed, tensor.type), shape)
            for position, (tensor, shape) in enumerate(zip(inputs, new, strict=True))
        ]

    runs = [(name, arrays(new)) for name, new in resizes(shapes, generator, most)]
    steps = {
        op.outputs[0]: graph.tensors[op.inputs[0]].quantization.scale
        for op in graph.operators
        if op.name == "DEQUANTIZE"
    }
    # XNNPACK never writes an output that only dequantizes weights, in either file.
    weights = {
        op.outputs[0]
        for op in graph.operators
        if op.name == "DEQUANTIZE" and graph.tensors[op.inputs[0]].data
    }
    lossy = any(each.lossy for each in fixed.rewrites)

    def is_same(old, new):
        gaps = zip(graph.outputs, old, new, strict=True)
        return not any(
            fix_judge._gap([a], [b], graph.tensors[i], steps.get(i, 0), lossy)
            for i, a, b in gaps
            if i not in weights
        )

    def results(file, kernels, runs):
        found = fix_judge._in_child(_resized_outputs(file, kernels, [run[1] for run in runs]))
        return found + [None] * (len(runs) - len(found))

    counts, originals = Counter(), [results(data, kernels, runs) for kernels in KERNELS]
    for kernels, expected in zip(KERNELS, originals, strict=True):
        # Kernels round differently, and a rewrite can change which of them an operator gets.
        cases = [
            c for c, old in zip(zip(runs, *originals, strict=True), expected, strict=True) if old
        ]
        actual = results(fixed.data, kernels, [run for run, *_ in cases])
        for ((name, _), *olds), new in zip(cases, actual, strict=True):
            if not new:
                counts[name, "crash" if new is None else "fail"] += 1
            else:
                counts[name, "same" if any(o and is_same(o, new) for o in olds) else "wrong"] += 1
    return counts


def _resized_outputs(data, kernels, runs):
    """Each run's outputs, or False. Every other interpreter has allocated before."""
    for number, arrays in enumerate(runs):
        try:
            resolver = OpResolverType[kernels]
            interpreter = Interpreter(model_content=data, experimental_op_resolver_type=resolver)
            if number % 2:
                interpreter.allocate_tensors()
            ports = [port["index"] for port in interpreter.get_input_details()]
            for port, array in zip(ports, arrays, strict=True):
                interpreter.resize_tensor_input(port, array.shape)
            interpreter.allocate_tensors()
            for port, array in zip(ports, arrays, strict=True):
                interpreter.set_tensor(port, array)
            interpreter.invoke()
            yield [interpreter.get_tensor(p["index"]) for p in interpreter.get_output_details()]
        except (RuntimeError, ValueError):
            yield False
