"""Proposing the cheapest patch that removes each operator's obstacles.

A canonical form of the operator is tried first. Failing that, it is replaced, with the neighbours
that share an unsupported tensor. Failing that too, it is kept on the CPU if NNAPI would fail on it.
"""

import math
from collections import ChainMap
from collections.abc import Collection, Container, Hashable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cache, cached_property, partial

from nntypes.errors import Diagnostic
from nntypes.fixing.editor import Patch, Proposal, Reasons
from nntypes.fixing.tflite.analysis.float16_safety import (
    MAY_OVERFLOW,
    PASSES_INTEGERS,
    why_needs_float32,
)
from nntypes.fixing.tflite.analysis.integer_ranges import IntegerRanges
from nntypes.fixing.tflite.analysis.sensitivity import Sensitivity, is_hybrid
from nntypes.fixing.tflite.analysis.variables import final_assignments
from nntypes.fixing.tflite.patching.exactness import Exactness, why_not_dequantized
from nntypes.fixing.tflite.patching.matching import Matcher
from nntypes.fixing.tflite.patching.patches import Placed, TflitePatch, is_conversion
from nntypes.fixing.tflite.patching.relowering import Relowerer
from nntypes.fixing.tflite.patching.target import DelegateTarget
from nntypes.fixing.tflite.rewrites import canonical
from nntypes.fixing.tflite.rewrites.builder import GraphBuilder
from nntypes.fixing.tflite.rewrites.constants import Constants
from nntypes.fixing.tflite.rewrites.search import OperatorSearch
from nntypes.fixing.tflite.subgraphs import Connectivity
from nntypes.fixing.verification import INEXACT, ROUNDING_GROWS
from nntypes.formats.tflite.cost import cost_of, graph_cost
from nntypes.formats.tflite.exporter.appending import Appender
from nntypes.formats.tflite.format.records import Operator, Tensor, TfliteFile
from nntypes.formats.tflite.importer.fragments import Fragments
from nntypes.formats.tflite.operators.terms.preparing import PreparedGraph
from nntypes.hal.versions import HalVersion
from nntypes.ir.budget import Budget
from nntypes.ir.cost import Cost, cheapest
from nntypes.ir.patterns.failures import USUAL_MAX_RANK
from nntypes.lowering.engine import Rewrite, RewriteRule, merged, reason

_FILTER_AXES = {"CONV_2D": 0, "DEPTHWISE_CONV_2D": 3}
_DYNAMIC_GROUPS = reason("dynamic-groups", "its groups depend on a dynamic number of channels")
_DATA_DEPENDENT = reason("data-dependent-shape", "its shapes depend on the data")


class Proposer:
    """Makes the patches of a file's main graph, all over one list of tensors that only grows.

    `harmful_layers` gathers the types of layers whose patches changed the whole graph's results.
    Later passes share it, so that they do not look for some that pass by luck.
    """

    def __init__(
        self,
        file: TfliteFile,
        prepared: PreparedGraph,
        target: DelegateTarget,
        size: int,
        lossy: bool,
        sensitivity: Sensitivity,
        number: int,
        harmful_layers: dict[str, Diagnostic],
    ) -> None:
        self._lossy, self._size = lossy, size
        self._file, self._prepared, self.target = file, prepared, target
        self.appender = Appender(tensors := list(prepared.graph.tensors))
        self.graph = graph = prepared.graph._replace(tensors=tensors)
        # Told that no shape is known, the importer keeps dynamic the sizes that the records do.
        as_stated = prepared._replace(graph=graph, unsized=frozenset(range(len(tensors))))
        self._fragments = Fragments(as_stated, Budget.for_file(size))
        self.constants = Constants(graph, tensors, self._fragments)
        self.ranges = IntegerRanges(tensors)
        infinite = {index for own, index in sensitivity.infinite if own == number}
        self.relowerer = Relowerer(
            self._fragments, self.appender, self.constants, self.ranges, lossy, infinite
        )
        self._connectivity, self._final_assignments = Connectivity(graph), final_assignments(graph)
        written = {index for operator in graph.operators for index in operator.outputs}
        self.derived = set(filter(self._fragments.constant, written))
        """The tensors that operators compute from constants alone."""
        self._exactness = Exactness(graph, self.derived, sensitivity, number, lossy)
        self._made: dict[Hashable, TflitePatch | Reasons] = {}
        # Each proposal gets the very same objects, so that what was made of them is known again.
        self._forms: dict[Hashable, list[TflitePatch]] = {}
        self._kept: dict[Hashable, TflitePatch | None] = {}
        self._marked = cache(self._exactness.admitted)
        self._contexts: dict[Hashable, int] = {}
        self._inexact_layers = ChainMap({}, harmful_layers)
        self._harmful_layers = harmful_layers
        self._dropped: dict[Hashable, Diagnostic] = {}
        self.ranges.note_graph(graph.operators)
        self._matcher = Matcher(graph, prepared.unsized, self.appender, self.ranges, self.relowerer)

    def unsupported_alone(self) -> set[int]:
        """The operators that would meet an obstacle even with no others around them."""
        dequantizers = set(self.constants.float16_weights.values())
        return {
            step
            for step, operator in enumerate(self.graph.operators)
            if step not in dequantizers and self._is_blocked(operator, self.target)
        }

    def signed(self) -> set[int]:
        """The operators that read or write an int8 tensor that is no constant."""
        signed = {index for index, tensor in enumerate(self.graph.tensors) if _is_signed(tensor)}
        steps = enumerate(self.graph.operators)
        return {step for step, op in steps if not signed.isdisjoint(op.inputs + op.outputs)}

    def drop(self, patch: Patch, why: Diagnostic) -> None:
        """Never propose a patch again, nor any for a type of layer that it shows to be inexact.

        Those of its like that pass their checks would only be lucky.
        """
        self._dropped[patch.key] = why
        if why.cause.id in INEXACT and len(patch.sources) == 1 and not self._lossy:
            layers = (
                self._harmful_layers if why.cause.id == ROUNDING_GROWS else self._inexact_layers
            )
            layers.update(dict.fromkeys(patch.sampled_layers, why))
        self._made = {
            key: made
            for key, made in self._made.items()
            if not (isinstance(made, TflitePatch) and self._why_dropped(made))
        }

    def _why_dropped(self, patch: TflitePatch) -> Diagnostic | None:
        layers = sorted(patch.sampled_layers & self._inexact_layers.keys())
        return self._inexact_layers[layers[0]] if layers else self._dropped.get(patch.key)

    def propose(self, blocked: Collection[int], target: DelegateTarget) -> Proposal:
        """Patches for blocked operators. For an `unsigned` target, all that use int8 get one."""
        operators, signed = self.graph.operators, self.signed() if target.unsigned else set()
        # Such a conversion merges with those that the patches beside it end in.
        merging = {step for step in signed if is_conversion(operators[step])}
        blocked = {*blocked, *signed} - merging
        stored, affected = self._propagate_constants(blocked)
        in_place: dict[int, TflitePatch] = {}
        # The simplest form of each operator that does not fit in any.
        to_replace: dict[int, TflitePatch] = {}
        for step in affected:
            needs_constants = not stored.isdisjoint(operators[step].inputs)
            if not (needs_constants or step in signed or self._is_blocked(operators[step], target)):
                continue
            forms = self._canonical_forms(step, stored)
            fitting = None if step in signed else self._first_fitting(forms, target)
            patch = fitting or self._patched_by(canonical.INLINE_COMPOSITE, step)
            if patch := patch or self._with_constants_only(step, forms):
                in_place[step] = patch
            if not fitting and step in blocked and not operators[step].subgraphs:
                to_replace[step] = forms[-1]

        matches, unmatched = self._matches(to_replace, stored, target)
        matched = {step for patch in matches for step in patch.replaced}
        to_replace = {step: form for step, form in to_replace.items() if step not in matched}
        # The operators around a tensor that the delegate refuses must all be replaced.
        is_unsupported = partial(_is_unsupported, target.release)
        others = [i for i, op in enumerate(operators) if stored.isdisjoint(op.outputs)]
        for group in self._connectivity.groups(
            {*others} - matched if to_replace else (), is_unsupported
        ):
            for step in group if any(step in to_replace for step in group) else ():
                to_replace[step] = self._canonical_forms(step, stored)[-1]
        found, unpatched = self._replacements(to_replace, target)
        found += matches
        unpatched |= {step: why for step, why in unmatched.items() if step in unpatched}
        replaced = {step for patch in found for step in patch.replaced}
        for step in in_place.keys() - replaced:
            if isinstance(outcome := self._admitted(in_place.pop(step)), TflitePatch):
                in_place[step] = outcome
            else:
                unpatched[step] = outcome[step] + unpatched.get(step, [])
        for step in unpatched:
            patch = self.kept_on_cpu(step, target, in_place.get(step))
            if patch and patch.key not in self._dropped:
                in_place[step] = patch
        for step in (self._final_assignments & blocked) - in_place.keys():
            in_place[step] = _patch(step, [operators[step]], [canonical.ASSIGN_LAST.at()])
        found += [patch for step, patch in sorted(in_place.items()) if step not in replaced]
        return Proposal(found, unpatched)

    def replacement_like(self, patch: TflitePatch, stored: set[int]) -> TflitePatch | None:
        """A patch for the operators that one of another proposer replaces, for the same target."""
        operators = [self.graph.operators[step] for step in patch.replaced]
        if not patch.target or any(self._prepared.unsized & {*op.outputs} for op in operators):
            return None
        group = {step: self._canonical_forms(step, stored)[-1] for step in patch.replaced}
        matches, _ = self._matches(group, stored, patch.target)
        same = (each for each in matches if each.replaced == patch.replaced)
        found = next(same, None) or self._replacement(group, patch.target)
        if not isinstance(found, TflitePatch) or found.lossy != patch.lossy:
            return None
        # An exact patch may stand in for a cheaper one that failed its check.
        new, old = (any(each.rounds for each in x.rewrites) for x in (found, patch))
        return found if new <= old else None

    def _matches(
        self, blocked: Iterable[int], stored: set[int], target: DelegateTarget
    ) -> tuple[list[TflitePatch], Reasons]:
        """Patches that replace blocked operators with their neighbours, or why a rule could not."""
        found, unmatched, taken = list[TflitePatch](), Reasons(), set[int]()
        context = self._contexts.setdefault((target, frozenset(stored)), len(self._contexts))
        for step in sorted(blocked):
            if step in taken:
                continue
            if (key := (context, step)) not in self._made:
                self._made[key] = self._match(step, stored, target)
            if not isinstance(outcome := self._made[key], TflitePatch):
                unmatched |= outcome
            elif taken.isdisjoint(outcome.replaced):
                found.append(outcome)
                taken.update(outcome.replaced)
        return found, unmatched

    def _match(self, step: int, stored: set[int], target: DelegateTarget) -> TflitePatch | Reasons:
        form = cache(lambda step: self._canonical_forms(step, stored)[-1])
        patches, reasons = list[TflitePatch](), list[Diagnostic]()
        for found in self._matcher.patches(step, lambda step: _operator_of(form(step)), target):
            if isinstance(found, Diagnostic):
                reasons.append(found)
                continue
            patch = self._completed(found, {each: form(each) for each in found.replaced}, target)
            if isinstance(patch, TflitePatch):
                patches.append(patch)
            else:
                # What stops a finished patch says more than what another rule lacks.
                reasons.insert(0, next(iter(patch.values()))[0])
        if patches:
            return cheapest(patches, self.cost)
        return {step: reasons[:1]} if reasons else {}

    def _replacements(
        self, to_replace: Mapping[int, TflitePatch], target: DelegateTarget
    ) -> Proposal:
        """A patch for each group that can have one. An operator that can't is then tried alone."""

        def connects(tensor: Tensor) -> bool:
            is_retyped = target.unsigned and _is_signed(tensor)
            return is_retyped or _is_unsupported(target.release, tensor)

        found, unpatched = list[Patch](), Reasons()
        for step in to_replace:
            operator = self.graph.operators[step]
            if not self._prepared.unsized.isdisjoint(operator.inputs + operator.outputs):
                unpatched[step] = [_DATA_DEPENDENT]
        pending = self._connectivity.groups(to_replace.keys() - unpatched, connects)
        while pending:
            group = {step: to_replace[step] for step in pending.pop()}
            key = target, *((step, _operator_of(patch).inputs) for step, patch in group.items())
            if key not in self._made:
                self._made[key] = self._replacement(group, target)
            if isinstance(outcome := self._made[key], TflitePatch):
                found.append(outcome)
            elif len(group) > 1:
                pending += [[step] for step in outcome]
                pending += self._connectivity.groups(group.keys() - outcome, connects)
            else:
                unpatched |= outcome
        return Proposal(found, unpatched)

    def _replacement(
        self, group: Mapping[int, TflitePatch], target: DelegateTarget
    ) -> TflitePatch | Reasons:
        """The cheapest way to relower a group or, for one operator, to rewrite it as it stands."""
        sources = {step: _operator_of(patch) for step, patch in group.items()}
        step, *others = group
        if not (others or target.unsigned or self._is_blocked(sources[step], target)):
            return {}
        hybrid = [i for i, each in sources.items() if is_hybrid(each, self.graph.tensors)]
        refusal = why_not_dequantized(self._lossy) if hybrid else None
        found = [
            {i: [refusal] for i in hybrid} if refusal else self.relowerer.patch(sources, target)
        ]
        if not others and isinstance(first := found[0], TflitePatch):
            rivals = self.relowerer.alternatives(first, step, sources[step], target)
            found += [each for each in rivals if self._is_worth_its_bytes(each, first)]
        explaining = 0
        if not others and (other := self._searched(step, sources[step], target)):
            found, explaining = [other, *found], 1
        found = [
            self._completed(each, group, target) if isinstance(each, TflitePatch) else each
            for each in found
        ]
        patches = [each for each in found if isinstance(each, TflitePatch)]
        if patches:
            least = min(map(_drawbacks, patches))
            return cheapest([each for each in patches if _drawbacks(each) == least], self.cost)
        # A rewrite that only the app's options rule out is the best explanation.
        refused = [each for each in found if not isinstance(each, TflitePatch)]
        return next(
            (r for r in refused if r.get(step) in ([PASSES_INTEGERS], [MAY_OVERFLOW])),
            found[explaining],
        )

    def _is_worth_its_bytes(self, patch: TflitePatch, other: TflitePatch) -> bool:
        """Whether a patch adds no larger a share to the file than it takes off the graph's work."""
        new, old = self.cost(patch), self.cost(other)
        return (new.size - old.size) * self._work <= (old.work - new.work) * self._size

    @cached_property
    def _work(self) -> int:
        return graph_cost(self._prepared)[0].work

    def kept_on_cpu(
        self, step: int, target: DelegateTarget, earlier: TflitePatch | None = None
    ) -> TflitePatch | None:
        """A patch that keeps an operator from NNAPI, if that would take it and then fail."""
        if (key := (step, target, earlier)) not in self._kept:
            self._kept[key] = self._new_kept_on_cpu(*key)
        return self._kept[key]

    def _new_kept_on_cpu(
        self, step: int, target: DelegateTarget, earlier: TflitePatch | None
    ) -> TflitePatch | None:
        if not (patch := self._patched_by(canonical.KEEP_ON_CPU, step, earlier, target)):
            return None
        operator = _operator_of(earlier) if earlier else self.graph.operators[step]
        why = target.failure(self.constants.as_delegated([operator])[0], self.graph.tensors)
        return replace(patch, fallbacks={step: [why]} if why else {})

    def cost(self, patch: TflitePatch) -> Cost:
        """What a patch's operators cost. Float16 weights that stay count for nothing."""
        made = [each.operator for each in patch.operators]
        return cost_of(made, self.graph.tensors, weights=self.constants.float16_weights)

    def _completed(
        self, best: TflitePatch, group: Mapping[int, TflitePatch], target: DelegateTarget
    ) -> TflitePatch | Reasons:
        """A replacement with the rewrites that came before it, or why it would move results."""
        sources = {step: _operator_of(patch) for step, patch in group.items()}
        if any(_regroups(source, best, self.graph.tensors) for source in sources.values()):
            return {step: [_DYNAMIC_GROUPS] for step in group}
        earlier = [each for patch in group.values() for each in patch.rewrites]
        stored = [each for each in earlier if each.name == canonical.STORE_CONSTANTS.name]
        dequantized = [each for each in earlier if each.name == canonical.WIDEN_WEIGHTS.name]
        names: dict[int, list[str]] = {}
        for step, operator in best.operators:
            names.setdefault(step, []).append(operator.name)
        # An operator that only needed a constant comes back as itself, and is not called respelt.
        same = {i for each in stored for i in each.operations if names.get(i) == [sources[i].name]}
        rewrites = [
            canonical.RESPELL.at(set(each.operations) - same)
            if each.name == canonical.RESPELL.name
            else each
            for each in (*best.rewrites, *stored, *dequantized)
        ]
        rewrites = merged(each for each in rewrites if each.operations)
        # Weights are only stored in another form, and XNNPACK can't run their DEQUANTIZE alone.
        compared = [
            op
            for op in sources.values()
            if op.name != "DEQUANTIZE" or self.derived.isdisjoint(op.outputs)
        ]
        made = [each.operator for each in best.operators]
        why = why_needs_float32(list(sources.values()), made, self.graph.tensors)
        if why and target.options.allow_fp16:
            return {step: [why] for step in group}
        patch = replace(best, rewrites=rewrites, sources=compared, target=target, needs_float32=why)
        return self._admitted(patch)

    def _admitted(self, patch: TflitePatch) -> TflitePatch | Reasons:
        """A patch with its rewrites marked, or why it is not exact enough or was dropped."""
        found = self._marked(patch)
        if isinstance(found, TflitePatch) and (why := self._why_dropped(found)):
            return {step: [why] for step in found.replaced}
        return found

    def _searched(
        self, step: int, operator: Operator, target: DelegateTarget
    ) -> TflitePatch | None:
        """A patch from the rules on the file's own operators, if it needs one and has one."""
        obstacles = partial(self.relowerer.obstacles, target)
        search = partial(OperatorSearch, self.appender, self.ranges, obstacles)
        rules = [self.relowerer.as_rule(target)]
        if not is_hybrid(operator, self.graph.tensors):
            found = search(rules).legalize([operator])
        # Relowering would dequantize it, and must not win over an exact form by being cheaper.
        elif not ((found := search().legalize([operator])) or why_not_dequantized(self._lossy)):
            found = search(rules, lossy=True).legalize([operator])
        return _patch(step, found.operators, found.rewrites) if found and found.rewrites else None

    def _canonical_forms(self, step: int, stored: set[int]) -> list[TflitePatch]:
        """An operator after each canonical rule in turn, at its lowest version.

        The first form has the `stored` tensors as constants, and the second all that it can.
        """
        key = step, frozenset(stored.intersection(self.graph.operators[step].inputs))
        if key not in self._forms:
            self._forms[key] = self._new_forms(*key)
        return self._forms[key]

    def _new_forms(self, step: int, stored: Container[int]) -> list[TflitePatch]:
        operator, rewrites, forms = self.graph.operators[step], list[Rewrite](), []
        float16 = self.constants.float16_weights
        others = {i for i in operator.inputs if i in self.derived and i not in float16}
        for rule, to_store in (
            (canonical.STORE_CONSTANTS, stored),
            (canonical.STORE_CONSTANTS, others),
            (canonical.WIDEN_WEIGHTS, ()),
            (canonical.DROP_FILTER_ZERO_POINT, ()),
            (canonical.DROP_OMITTED_INPUTS, ()),
        ):
            if rule.lossy and (
                why_not_dequantized(self._lossy) or self._stays_8_bit(step, operator)
            ):
                continue
            if made := self._apply(rule, operator, to_store):
                operator, rewrites = made[0], [*rewrites, rule.at()]
            if made or rule is canonical.STORE_CONSTANTS:
                lowest = self._apply(canonical.LOWER_OPERATOR_VERSION, operator)
                reported = rewrites or [canonical.LOWER_OPERATOR_VERSION.at()] * len(lowest)
                forms.append(_patch(step, lowest or [operator], reported))
        return forms

    def _stays_8_bit(self, step: int, operator: Operator) -> bool:
        """Whether a hybrid layer, or a DEQUANTIZE of weights, has a form that keeps them small."""
        tensors = self.graph.tensors
        if operator.name == "DEQUANTIZE" and operator.inputs:
            weights = tensors[operator.inputs[0]]
            is_about = weights.type == "int4" or len(weights.quantization.scales) > 1
        else:
            is_about = is_hybrid(operator, tensors)
        patch = self._searched(step, operator, self.target) if is_about else None
        made = [each.operator for each in patch.operators] if patch else []
        return any(op.name == "DEQUANTIZE" or is_hybrid(op, tensors) for op in made)

    def _first_fitting(
        self, forms: Iterable[TflitePatch], target: DelegateTarget
    ) -> TflitePatch | None:
        changed = (form for form in forms if form.rewrites)
        return next((f for f in changed if not self._is_blocked(_operator_of(f), target)), None)

    def _patched_by(
        self,
        rule: RewriteRule[GraphBuilder],
        step: int,
        earlier: TflitePatch | None = None,
        target: DelegateTarget | None = None,
    ) -> TflitePatch | None:
        """A patch from one rule, on top of an `earlier` one that kept the operator."""
        operator = _operator_of(earlier) if earlier else self.graph.operators[step]
        made = self._apply(rule, operator, target=target)
        rewrites = [*(earlier.rewrites if earlier else ()), rule.at()]
        return _patch(step, made, rewrites) if made else None

    def _apply(
        self,
        rule: RewriteRule[GraphBuilder],
        operator: Operator,
        to_store: Container[int] = (),
        target: DelegateTarget | None = None,
    ) -> list[Operator]:
        if rule.operators and operator.name not in rule.operators:
            return []
        fails = partial(self._fails, target or self.target)
        builder = GraphBuilder(operator, self._file, self.appender, self.constants, fails, to_store)
        rule.apply(builder)
        return builder.made

    def _fails(self, target: DelegateTarget, operator: Operator) -> bool:
        return target.fails(self.constants.as_delegated([operator])[0], self.graph.tensors)

    def _is_blocked(self, operator: Operator, target: DelegateTarget) -> bool:
        return bool(
            operator.subgraphs or self.relowerer.obstacles(target, [operator], self.graph.tensors)
        )

    def _propagate_constants(self, blocked: Collection[int]) -> tuple[set[int], list[int]]:
        """The computed tensors that are to be stored, and the other operators that are to change.

        What computes a constant needs no patch of its own, if its readers are given the constant.
        """
        stored, affected = set[int](), []
        storable, float16 = self.derived - set(self.graph.outputs), self.constants.float16_weights
        storable |= self.constants.vanishing.unneeded
        for step, operator in enumerate(self.graph.operators):
            if step in blocked or not stored.isdisjoint(operator.inputs):
                # Float16 weights stay small if they can.
                stays = step not in blocked and float16.keys() & operator.outputs
                is_storable = operator.outputs and storable.issuperset(operator.outputs)
                if is_storable and not (stays or self._stays_8_bit(step, operator)):
                    stored.update(operator.outputs)
                else:
                    affected.append(step)
        return stored, affected

    def _with_constants_only(self, step: int, forms: list[TflitePatch]) -> TflitePatch | None:
        """A patch that lets the producers of its constants go, although it stays on the CPU."""
        outputs = self.graph.operators[step].outputs
        patch = forms[any(index in self._prepared.dynamic for index in outputs)]
        return (
            patch
            if any(each.name == canonical.STORE_CONSTANTS.name for each in patch.rewrites)
            else None
        )


def _patch(step: int, operators: Iterable[Operator], rewrites: Iterable[Rewrite]) -> TflitePatch:
    """A patch that replaces one operator."""
    rewrites = merged(replace(each, operations=(step,)) for each in rewrites)
    return TflitePatch([step], [Placed(step, each) for each in operators], rewrites)


def _operator_of(form: TflitePatch) -> Operator:
    return form.operators[0].operator


def _drawbacks(patch: TflitePatch) -> tuple[bool, bool]:
    """What counts against a patch before its cost does."""
    return bool(patch.fallbacks), patch.lossy


def _regroups(source: Operator, patch: TflitePatch, tensors: Sequence[Tensor]) -> bool:
    """Whether a patch takes apart a convolution whose input has a dynamic number of channels.

    That number sets the groups, which must divide the filters of each part. If only 1 does, the
    parts fail wherever they would be wrong.
    """
    if source.name not in _FILTER_AXES or None not in tensors[source.inputs[0]].partial_shape[-1:]:
        return False
    parts = [op for _, op in patch.operators if op.name == source.name]
    whole, *filters = (tensors[op.inputs[1]].shape for op in (source, *parts))
    if axis := _FILTER_AXES[source.name]:
        return {shape[axis] for shape in filters} != {whole[axis]}
    counts = {shape[0] for shape in filters}
    is_as_deep = all(shape[3] == whole[3] for shape in filters)
    return not (is_as_deep and (counts == {whole[0]} or math.gcd(*counts) == 1))


def _is_unsupported(release: HalVersion, tensor: Tensor) -> bool:
    """Whether the delegate refuses nearly every operator that has a tensor of this kind."""
    is_scalar = not tensor.shape and release < HalVersion.V1_2
    return is_scalar or len(tensor.shape) > USUAL_MAX_RANK or tensor.type == "int64"


def _is_signed(tensor: Tensor) -> bool:
    return tensor.type == "int8" and tensor.data is None
