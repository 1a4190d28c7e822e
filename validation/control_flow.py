"""Rules for IF and WHILE, whose signatures are those of their subgraphs, and for how those nest."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from nntypes._plumbing.limits import MAX_SUBGRAPH_DEPTH
from nntypes._plumbing.wording import count, sizes
from nntypes.errors import Diagnostic, Rule, Spot
from nntypes.hal.base import OperandBase, OperationBase
from nntypes.hal.catalog import code_name, is_extension
from nntypes.hal.enums import OperandType, OperationType
from nntypes.hal.fields import short_float32
from nntypes.hal.versions import HalVersion
from nntypes.validation.features import Feature, FeatureKind
from nntypes.validation.operands import description_faults, overflows
from nntypes.validation.report import Need
from nntypes.validation.scope import Scope
from nntypes.validation.signatures.terms import ARGUMENT_COUNT, ARGUMENT_TYPE

CONDITION = Rule(
    "condition",
    "IF's first input, and the one output of WHILE's condition subgraph, is a TENSOR_BOOL8 of "
    "dimensions [1].",
)
SUBGRAPH_INTERFACE = Rule(
    "subgraph-interface",
    "The values that IF and WHILE pass to a subgraph and get back match its inputs and outputs in "
    "number, type, quantization and known sizes. WHILE's body returns at least as many values as "
    "the WHILE does and at most as many as it takes, and each matches the input that it replaces.",
)

LEADING_INPUTS: dict[int, tuple[str, ...]] = {
    OperationType.IF: ("condition", "then", "else"),
    OperationType.WHILE: ("condition", "body"),
}
"""The inputs that come before the values passed to the subgraphs."""

_Operands = Sequence[OperandBase | None]


class _Interface(NamedTuple):
    """A subgraph's inputs and outputs, with None for those whose faults are reported there."""

    title: str
    position: int
    inputs: _Operands
    outputs: _Operands


class _Check:
    def __init__(self, scope: Scope, operation: OperationBase) -> None:
        self.scope = scope
        self.operation = operation
        self.leading = LEADING_INPUTS[operation.type]
        self.inputs, self.outputs = (
            [None if i in scope.bad_description else scope.graph.operands[i] for i in indexes]
            for indexes in (operation.inputs, operation.outputs)
        )
        self.passed = self.inputs[len(self.leading) :]
        self.found: dict[tuple[str, Spot], Diagnostic] = {}

    def add(self, finding: Diagnostic) -> None:
        # A value that is wrong for both subgraphs is one fault.
        self.found.setdefault((finding.rule, finding.spot), finding)

    def has_enough_operands(self) -> bool:
        for side, have, least in (("input", self.inputs, 3), ("output", self.outputs, 1)):
            if len(have) < least:
                message = (
                    f"{self.operation.type} has {count(len(have), side)}; it takes {least} or more"
                )
                self.add(ARGUMENT_COUNT.at((f"{side}s",), message))
        return not self.found

    def interface(self, position: int) -> _Interface | None:
        """The subgraph that an input names, if it names one that takes the values passed."""
        operand, index = self.inputs[position], self.operation.inputs[position]
        title = f"{self.operation.type}'s {self.leading[position]} subgraph"
        if (
            operand
            and operand.type != OperandType.SUBGRAPH
            and index not in self.scope.bad_lifetime
        ):
            message = f"{title} is {code_name(operand.type)}; it must be SUBGRAPH"
            self.add(ARGUMENT_TYPE.at(("inputs", position), message))
        if index not in self.scope.references:
            return None
        graph = self.scope.model.referenced[self.scope.references[index]]
        if len(graph.input_indexes) != len(self.passed):
            message = (
                f"{title} takes {count(len(graph.input_indexes), 'input')}, but is passed "
                f"{len(self.passed)}"
            )
            self.add(SUBGRAPH_INTERFACE.at(("inputs",), message))
            return None

        def valid_operands(indexes: Sequence[int]) -> _Operands:
            listed = [graph.operands[i] if 0 <= i < len(graph.operands) else None for i in indexes]
            return [each if each and not any(description_faults(each)) else None for each in listed]

        # Past this many, the count is at fault and the outputs themselves are not looked at.
        most = max(len(self.passed), len(self.outputs)) + 1
        outputs = list(valid_operands(graph.output_indexes[:most]))
        callee = _Interface(title, position, valid_operands(graph.input_indexes), outputs)
        self.compare("inputs", len(self.leading), self.passed, callee.inputs, callee)
        return callee

    def compare(
        self, side: str, start: int, outer: _Operands, inner: _Operands, callee: _Interface
    ) -> None:
        for index, (here, there) in enumerate(zip(outer, inner, strict=False)):
            if difference := _difference(here, there):
                message = (
                    f"this value has {difference[0]}, but {side[:-1]} {index} of {callee.title} "
                    f"has {difference[1]}; they must match"
                )
                self.add(SUBGRAPH_INTERFACE.at((side, start + index), message))

    def returns(self, callee: _Interface, least: int, most: int, side: str = "outputs") -> bool:
        """Whether a subgraph has an allowed number of outputs."""
        if least <= len(callee.outputs) <= most:
            return True
        index = self.scope.references[self.operation.inputs[callee.position]]
        have = count(len(self.scope.model.referenced[index].output_indexes), "output")
        allowed = f"{least}" if least >= most else f"{least} to {most}"
        if least > most:
            allowed = f"at least {least} for the outputs, yet at most {most} for the inputs"
        message = f"{callee.title} has {have}; it must have {allowed}"
        position = callee.position if side == "inputs" else None
        self.add(SUBGRAPH_INTERFACE.at((side,) if position is None else (side, position), message))
        return False

    def condition(self, operand: OperandBase | None, title: str) -> None:
        if operand and (operand.type, operand.dimensions) != (OperandType.TENSOR_BOOL8, (1,)):
            found = f"{code_name(operand.type)} {sizes(operand.dimensions)}"
            message = f"{title} is {found}; it must be TENSOR_BOOL8 [1]"
            self.add(CONDITION.at(("inputs", 0), message))

    def known_sizes(self, side: str, start: int, operands: _Operands) -> None:
        """Only the runtime can run a WHILE over dynamic shapes; no driver can."""
        for index, operand in enumerate(operands, start):
            if operand is None or is_extension(operand.type):
                continue
            if overflows(operand):
                message = f"WHILE carries {sizes(operand.dimensions)}, whose size overflows 64 bits"
                self.add(SUBGRAPH_INTERFACE.at((side, index), message))
            elif operand.byte_size is None:
                finding = "WHILE carries a value of unknown size"
                cause = Feature.of(FeatureKind.UNSIZED_LOOP)
                self.add(Need.of(HalVersion.CANONICAL, (side, index), finding, cause))


def _difference(a: OperandBase | None, b: OperandBase | None) -> tuple[str, str] | None:
    if a is None or b is None:
        return None
    if a.type != b.type:
        return f"the type {code_name(a.type)}", code_name(b.type)
    if merge_dimensions(a.dimensions, b.dimensions) is None:
        return f"the dimensions {sizes(a.dimensions)}", sizes(b.dimensions)
    return quantization_difference(a, b)


def quantization_difference(a: OperandBase, b: OperandBase) -> tuple[str, str] | None:
    """How two operands differ in scale, zero point or extra params: a phrase for each."""
    if a.scale != b.scale:
        return f"the scale {short_float32(a.scale)}", f"{short_float32(b.scale)}"
    if a.zero_point != b.zero_point:
        return f"the zero point {a.zero_point}", f"{b.zero_point}"
    if a.extra_params != b.extra_params:
        return "one set of extraParams", "another"
    return None


def merge_dimensions(a: Sequence[int], b: Sequence[int]) -> tuple[int, ...] | None:
    """All that two descriptions say of one value's dimensions, or None if they disagree."""
    if not a or not b:
        return tuple(a or b)
    if len(a) != len(b) or any(x and y and x != y for x, y in zip(a, b, strict=True)):
        return None
    return tuple(x or y for x, y in zip(a, b, strict=True))


def _check_if(scope: Scope, operation: OperationBase) -> Iterator[Diagnostic]:
    check = _Check(scope, operation)
    if check.has_enough_operands():
        check.condition(check.inputs[0], "IF's condition")
        for position in (1, 2):
            branch = check.interface(position)
            if branch and check.returns(branch, len(check.outputs), len(check.outputs)):
                check.compare("outputs", 0, check.outputs, branch.outputs, branch)
    yield from check.found.values()


def _check_while(scope: Scope, operation: OperationBase) -> Iterator[Diagnostic]:
    check = _Check(scope, operation)
    if check.has_enough_operands():
        start = len(check.leading)
        test, body = check.interface(0), check.interface(1)
        check.known_sizes("inputs", start, check.passed)
        check.known_sizes("outputs", 0, check.outputs)
        if test:
            check.known_sizes("inputs", start, test.inputs)
            if check.returns(test, 1, 1, "inputs"):
                check.condition(test.outputs[0], f"the output of {test.title}")
        if body and check.returns(body, len(check.outputs), len(check.passed)):
            check.known_sizes("inputs", start, body.inputs)
            check.known_sizes("inputs", start, body.outputs)
            check.compare("outputs", 0, check.outputs, body.outputs, body)
            for index, pair in enumerate(zip(body.outputs, body.inputs, strict=False)):
                reported = (SUBGRAPH_INTERFACE.id, Spot(field=("outputs", index))) in check.found
                if not reported and (difference := _difference(*pair)):
                    message = (
                        f"output {index} of {body.title} has {difference[0]}, but the input that "
                        f"it replaces has {difference[1]}; they must match"
                    )
                    check.add(SUBGRAPH_INTERFACE.at(("inputs", start + index), message))
    yield from check.found.values()


CONTROL_FLOW_CHECKS: dict[int, Callable[[Scope, OperationBase], Iterator[Diagnostic]]] = {
    OperationType.IF: _check_if,
    OperationType.WHILE: _check_while,
}


SUBGRAPH_CYCLE = Rule(
    "subgraph-cycle", "No subgraph names itself, whether directly or through other subgraphs."
)
SUBGRAPH_DEPTH = Rule(
    "subgraph-depth",
    f"Subgraphs nest at most {MAX_SUBGRAPH_DEPTH:,} deep. The limit is this package's: Android "
    "states none, and runs out of stack.",
)


def check_references(scopes: Sequence[Scope]) -> list[int]:
    """Check for cycles and depth, and return each subgraph's feature level, callees included."""
    levels = [graph_level(scope) for scope in scopes]
    depths: dict[int, int] = {}
    for root in range(len(scopes)):
        if root in depths:
            continue
        stack = [(root, iter(scopes[root].references.items()))]
        on_stack = {root}
        while stack:
            current, remaining = stack[-1]
            for operand, target in remaining:
                if target in on_stack:
                    _report_cycle(scopes[current], operand, target)
                elif target not in depths:
                    stack.append((target, iter(scopes[target].references.items())))
                    on_stack.add(target)
                    break
            else:
                stack.pop()
                on_stack.remove(current)
                targets = scopes[current].references.values()
                levels[current] = max([levels[current], *(levels[t] for t in targets)])
                depths[current] = 1 + max((depths.get(t, 0) for t in targets), default=0)
    if (depth := max(depths.values(), default=0)) > MAX_SUBGRAPH_DEPTH:
        message = f"subgraphs nest {depth:,} deep; the limit is {MAX_SUBGRAPH_DEPTH:,}"
        scopes[0].findings.add(SUBGRAPH_DEPTH.at(("referenced",), message))
    return levels


def graph_level(scope: Scope) -> int:
    """The level that a graph's own operands and operations need."""
    return max(max(scope.operand_levels, default=1), max(scope.operation_levels, default=1))


def _report_cycle(scope: Scope, operand: int, target: int) -> None:
    where = "its own subgraph" if target == scope.index else "a subgraph that leads back here"
    message = (
        f"{scope.operand(operand)} names referenced[{target}], {where}; subgraphs may not form a "
        "cycle"
    )
    scope.add(SUBGRAPH_CYCLE.at(("operands", operand, "location", "offset"), message))
