"""Whether a patch is bit-exact, and if it is not, whether that makes it lossy.

Each rewrite declares where it `rounds`. That leaves the way in and out of NNAPI's operations, on
which an operator may become a formula, or get other kernels. It is bit-exact if the operator has
only one right result, or if it comes back as itself.
"""

import math
from collections.abc import Collection, Hashable, Iterable, Sequence
from dataclasses import replace

from nntypes.errors import Diagnostic
from nntypes.fixing.editor import NEEDS_RUNTIME, Reasons
from nntypes.fixing.tflite.analysis.sensitivity import Sensitivity, is_hybrid, is_real
from nntypes.fixing.tflite.patching.patches import ZERO_POINTS, TflitePatch
from nntypes.fixing.tflite.rewrites.canonical import RESPELL, STORE_CONSTANTS, WIDEN_WEIGHTS
from nntypes.fixing.tflite.running import litert_process
from nntypes.formats.tflite.format.records import OMITTED, Operator, Subgraph, Tensor
from nntypes.formats.tflite.operators import entry_of
from nntypes.formats.tflite.operators.terms import numerics as num
from nntypes.lowering.comparison import QUANTIZED_STEPS
from nntypes.lowering.engine import NEEDS_LOSSY, Rewrite, merged, reason, would_flip

_DEQUANTIZES = f"{WIDEN_WEIGHTS.name} would dequantize its weights, which moves its results"
_NEEDS_LOSSY = reason(NEEDS_LOSSY, f"{_DEQUANTIZES}, so it needs --lossy (lossy=True)")
_NEEDS_LITERT = reason(
    "needs-runtime", f"{_DEQUANTIZES}, so it needs --lossy, and nntypes[litert] to measure that"
)
_TOO_COARSE = reason(
    NEEDS_LOSSY,
    "LiteRT's kernel is some steps from the true result, which its replacement gives, so that "
    "needs --lossy (lossy=True)",
)

# Optimized kernels narrow a sum to 16 bits, which 255 steps times this still fit.
_MOST_RESCALING = 64
_SHAPE_OPTIONS = "keep_dims", "keep_num_dims", "pot_scale_int16"


class Exactness:
    """Judges the patches of one graph, which has the index `number` in the file."""

    def __init__(
        self,
        graph: Subgraph,
        derived: Collection[int],
        sensitivity: Sensitivity,
        number: int,
        lossy: bool,
    ) -> None:
        self._graph, self._sensitivity, self._number = graph, sensitivity, number
        self._lossy = lossy
        self._inexact = set[int]()
        """The constants that the file computes, and that folding may round differently."""
        self._readers: dict[int, list[int | None]] = {index: [None] for index in graph.outputs}
        for step, operator in enumerate(graph.operators):
            for index in operator.inputs:
                self._readers.setdefault(index, []).append(step)
            if any(index in derived for index in operator.outputs) and not (
                has_one_result(operator, graph.tensors)
                and self._inexact.isdisjoint(operator.inputs)
            ):
                self._inexact.update(operator.outputs)

    def admitted(self, patch: TflitePatch) -> TflitePatch | Reasons:
        """A patch with its rewrites marked as they round or are lossy, or why it can't be made."""
        operators, tensors = self._graph.operators, self._graph.tensors
        coarse = [
            (i,) for i in patch.replaced if patch.sources and _is_coarse(operators[i], tensors)
        ]
        marked = list(self._marked(patch))
        stays_hybrid = any(is_hybrid(operator, tensors) for _, operator in patch.operators)
        if stays_hybrid and patch.sources:
            # The CPU gives the original's bits, but NNAPI does not round the layer's input.
            marked += [
                replace(each, lossy=True, rounds=True)
                for each in patch.rewrites
                if self._reaches(self._sensitivity.jumping, each)
            ]
        marked += [Rewrite(RESPELL.name, steps, lossy=True, rounds=True) for steps in coarse]
        only_rounds = all(each.rounds for each in marked if each.lossy)
        patch = replace(patch, rewrites=merged(marked))
        refusals = Reasons()
        for each in marked:
            why = None
            if each.name == WIDEN_WEIGHTS.name:
                why = why_not_dequantized(self._lossy)
            elif each.lossy and not self._lossy:
                why = _TOO_COARSE if each.operations in coarse else would_flip(each.name)
            elif each.rounds and only_rounds and self._may_exceed_bounds(each):
                # Our executor runs an operator as the importer writes it, which is how its
                # replacement computes. Only LiteRT can show the steps in which they differ.
                patch = replace(patch, needs_runtime=True)
                why = None if litert_process.is_installed() else NEEDS_RUNTIME
            refusals |= {step: [why] for step in each.operations if why}
        if patch.sources and not refusals and not litert_process.is_installed():
            unknown = (i for i in patch.replaced if stays_hybrid or self._depends_on_kernel(i))
            refusals = {step: [NEEDS_RUNTIME] for step in unknown}
        is_sensitive = bool(patch.sources) and self._has_sensitive_results(patch)
        rounded = [operators[step] for each in marked if each.rounds for step in each.operations]
        layers = [op.name for op in rounded if is_sensitive and _is_8_bit_layer(op, tensors)]
        return refusals or replace(
            patch,
            is_hybrid=bool(patch.sources) and stays_hybrid,
            is_sensitive=is_sensitive,
            sampled_layers=frozenset(layers),
            needs_runtime=patch.needs_runtime or patch.dequantizes,
        )

    def _depends_on_kernel(self, step: int) -> bool:
        """Whether an operator's results can change with the kernel that LiteRT picks for it.

        Kernels differ in what they make of a NaN, in where a large rescaling overflows, and by a
        step in 8-bit arithmetic. Our executor has one kernel for each, so it shows none of that.
        """
        operator, tensors = self._graph.operators[step], self._graph.tensors
        results, entry = [(self._number, index) for index in operator.outputs], entry_of(operator)
        # A scalar gets axes by adding a zero that has them, and XNNPACK can drop them again.
        if entry.moves and not any(tensors[index].shape for index in operator.inputs[:1]):
            return True
        if not any(tensors[index].quantization.scale for index in operator.outputs):
            return not entry.moves and not self._sensitivity.non_finite.isdisjoint(results)
        # In floats, the SQRT of -1 is a NaN, which each QUANTIZE kernel rounds its own way.
        if entry.singular_input is not None:
            return True
        return not has_one_result(operator, tensors) and (
            _scales_up(operator, tensors) or not self._sensitivity.magnified.isdisjoint(results)
        )

    def _marked(self, patch: TflitePatch) -> Iterable[Rewrite]:
        operators, tensors = self._graph.operators, self._graph.tensors
        made: dict[int, list[Operator]] = {step: [] for step in patch.replaced}
        for step, operator in patch.operators:
            made[step].append(operator)
        rewrites = list(patch.rewrites)
        for step, new in made.items():
            if is_hybrid(operators[step], tensors) and not any(is_hybrid(x, tensors) for x in new):
                rewrites.append(WIDEN_WEIGHTS.at([step]))
            folded = self._inexact.intersection(operators[step].inputs)
            if folded.difference(*(operator.inputs for operator in new)):
                flips = any((self._number, i) in self._sensitivity.flipping for i in folded)
                rewrites.append(Rewrite(STORE_CONSTANTS.name, (step,), flips, rounds=True))
        explained = {
            step for each in patch.rewrites if each.rounds or each.lossy for step in each.operations
        }
        for step, source in zip(patch.replaced, patch.sources, strict=False):
            if step not in explained and not _is_respelt_exactly(source, made[step], tensors):
                respelt = Rewrite(RESPELL.name, (step,), rounds=True)
                if not self._reaches(self._sensitivity.flipping, respelt):
                    # Where it is not lossy, it is not worth listing beside other rewrites.
                    listed = (each.name for each in patch.rewrites if step in each.operations)
                    respelt = replace(respelt, name=next(listed, RESPELL.name))
                rewrites.append(respelt)
        for each in rewrites:
            flips = each.rounds and self._reaches(self._sensitivity.flipping, each)
            yield replace(each, lossy=each.lossy or flips)

    def _reaches(self, sensitive: Collection[tuple[int, int]], rewrite: Rewrite) -> bool:
        operators = map(self._graph.operators.__getitem__, rewrite.operations)
        return any((self._number, i) in sensitive for each in operators for i in each.outputs)

    def _may_exceed_bounds(self, rewrite: Rewrite) -> bool:
        """Whether a rewrite's rounding may be magnified, or be more than a step to begin with."""
        tensors = self._graph.tensors
        for operator in map(self._graph.operators.__getitem__, rewrite.operations):
            is_close = entry_of(operator).promises(num.WITHIN_A_STEP)
            if not is_close and any(tensors[i].quantization.scale for i in operator.outputs):
                return True
        return self._reaches(self._sensitivity.magnified, rewrite)

    def _has_sensitive_results(self, patch: TflitePatch) -> bool:
        inside, sensitivity = set(patch.replaced), self._sensitivity
        return any(
            (self._number, index) in sensitive
            for step in inside
            for index in self._graph.operators[step].outputs
            if not inside.issuperset(self._readers.get(index, ()))
            for sensitive in (sensitivity.flipping, sensitivity.magnified)
        )


def why_not_dequantized(lossy: bool) -> Diagnostic | None:
    """Why hybrid operators must keep their weights, if they must. Our executor never rounds their
    inputs, so it can't measure what dequantizing costs.
    """
    if not litert_process.is_installed():
        return _NEEDS_LITERT
    return None if lossy else _NEEDS_LOSSY


def has_one_result(operator: Operator, tensors: Sequence[Tensor]) -> bool:
    """Whether every right implementation of an operator gives the same bits."""
    used = (tensors[index] for index in operator.inputs + operator.outputs if index != OMITTED)
    kinds, entry = {_numbers(tensor) for tensor in used if is_real(tensor)}, entry_of(operator)
    if not kinds or operator.name in ("DEQUANTIZE", "CAST", "EMBEDDING_LOOKUP"):
        return True
    if kinds == {"float32"} and entry.promises(num.CORRECTLY_ROUNDED):
        return True
    return len(kinds) == 1 and entry.promises(num.KEEPS_NUMBERS)


def _is_8_bit_layer(operator: Operator, tensors: Sequence[Tensor]) -> bool:
    return bool(entry_of(operator).work and tensors[operator.outputs[0]].quantization.scale)


def _scales_up(operator: Operator, tensors: Sequence[Tensor]) -> bool:
    """Whether a quantized operator's result has so fine a scale that a kernel can overflow."""
    inputs = (tensors[index].quantization.scales for index in operator.inputs if index != OMITTED)
    scales = [max(each) for each in inputs if each]
    result = tensors[operator.outputs[0]].quantization.scale
    if operator.name == "MUL" or entry_of(operator).work:
        return math.prod(scales[:2]) > result
    return max(scales, default=0) > _MOST_RESCALING * result


def _is_coarse(operator: Operator, tensors: Sequence[Tensor]) -> bool:
    """Whether LiteRT's kernel can be over two steps off, which it is for too few inputs to draw.

    Its SQUARED_DIFFERENCE rounds the finer input to 64ths of the other's step before it squares.
    """
    if operator.name != "SQUARED_DIFFERENCE" or len(operator.inputs + operator.outputs) != 3:
        return False
    a, b, result = (tensors[i].quantization.scale for i in operator.inputs + operator.outputs)
    if not (min(a, b, result) > 0 and 64 * min(a, b) / max(a, b) % 1):
        return False
    # It rounds twice, and the largest difference whose square does not saturate magnifies most.
    error, largest = 0.75 * max(a, b) / 64, math.sqrt(255 * result)
    return 2 * largest * error > QUANTIZED_STEPS * result


def _is_respelt_exactly(
    source: Operator, made: Iterable[Operator], tensors: Sequence[Tensor]
) -> bool:
    def described(operator: Operator) -> object:
        used = [tensors[i] for i in operator.outputs + operator.inputs if i != OMITTED]
        # A constant may be a bias that was left out, or an argument in another form.
        real = [each for each in used if is_real(each) and each.data is None]
        types = {each.type for each in real}
        if entry_of(operator).promises(num.ALIKE_IN_BOTH_SIGNS) or "float32" in types:
            types = set()
        elif operator.name == "QUANTIZE" and types in ({"int8"}, {"uint8"}):
            types = {"int8"}
        # Other options may get it another kernel, which adds up in another order.
        options = {
            k: v for k, v in operator.with_defaults().options.items() if k not in _SHAPE_OPTIONS
        }
        return operator.name, set(map(_numbers, real)), types, options

    if source.name == "CONCATENATION":
        # It is imported as it is, and the rewrite that rescales its inputs knows where that rounds.
        return True
    return has_one_result(source, tensors) or described(source) in map(described, made)


def _numbers(tensor: Tensor) -> Hashable:
    """What is equal for tensors that can hold the very same real numbers."""
    if not (scale := tensor.quantization.scale):
        return tensor.type
    offset = ZERO_POINTS.get(tensor.type)
    return scale, tensor.quantization.zero_point - (offset or 0), offset is None and tensor.type
