"""One operator on its way into NNAPI, and the table of the functions that map each kind."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TypeVar, cast

import numpy as np
from onnx import helper

from nntypes._plumbing.limits import MAX_RANK
from nntypes._plumbing.wording import quote
from nntypes.errors import Diagnostic
from nntypes.formats.onnx.element_order import Layout
from nntypes.formats.onnx.open_sizes import Extent, Extents, as_sizes, spelt
from nntypes.formats.onnx.stored import DType
from nntypes.formats.onnx.tensors import INT64, Known, Operand, View
from nntypes.formats.onnx.workshop import Workshop
from nntypes.formats.refusal import MOVE_OUT, Refusal
from nntypes.ir.arrays import Array
from nntypes.ir.core import Value
from nntypes.ir.patterns.failures import ShapeMismatch, fixed
from nntypes.ir.patterns.idiom_tape import PatternTape
from nntypes.ir.tape import Argument
from nntypes.rules import IMPORT_LIMIT
from nntypes.runtime.folding import fold
from nntypes.validation.shapes.sizes import agree

NEWEST_OPSET = 29
"""The mappers follow ONNX's definitions up to this opset."""

_Item = TypeVar("_Item")
Given = Operand | float | Sequence[Extent] | Array | None
"""An input of `Step.apply`."""


class Malformed(ShapeMismatch):
    """An operator makes no sense in ONNX. The text is a clause about it."""


@dataclass
class Step:
    """An operator's inputs and attributes, and the means to add its nodes.

    A method that can't give what it is asked for raises `Refusal` or `BuildError`.
    """

    shop: Workshop
    name: str
    inputs: Sequence[Operand | None]
    attributes: Mapping[str, object]
    wanted: Sequence[bool] = (True,)
    """For each output, whether anything reads it."""
    opset: int = NEWEST_OPSET
    warnings: list[Diagnostic] = field(default_factory=list)

    @property
    def tape(self) -> PatternTape:
        """Where its nodes go."""
        return self.shop.tape

    def emit(
        self, operation: str, /, *args: Argument, out: Value | None = None, **named: Argument
    ) -> Value:
        """Add an NNAPI operation, as `Tape.op` does."""
        return self.shop.tape.op(operation, *args, out=out, **named)

    def apply(self, name: str, /, *given: Given, **attributes: object) -> Operand:
        """The result of another ONNX operator, as the newest opset defines it.

        A number takes the dtype of the last tensor before it, or else the first, and a list int64.
        """
        dtype = next(item.dtype for item in given if isinstance(item, Known | View))
        inputs: list[Operand | None] = []
        for item in given:
            if isinstance(item, Known | View):
                dtype = item.dtype
            elif isinstance(item, int | float):
                item = Known.of(item, dtype)
            elif item is not None:
                item = Known.of(item, None if isinstance(item, np.ndarray) else INT64)
            inputs.append(item)
        inner = Step(self.shop, name, inputs, attributes, warnings=self.warnings)
        return cast("Operand", inner.results()[0])

    def cast(self, x: Operand, dtype: DType) -> Operand:
        """A tensor in some dtype."""
        return self.apply("Cast", x, to=helper.np_dtype_to_tensor_dtype(dtype))

    def results(self) -> Sequence[Operand | None]:
        """What holds each output: a constant if that can be worked out, or else a value."""
        is_constant = not any(isinstance(item, View) for item in self.inputs)
        first = len(self.tape.nodes)
        returned = FOLDERS[self.name](self) if is_constant and self.name in FOLDERS else None
        if returned is None:
            returned = MAPPERS[self.name](self)
        results = [returned] if isinstance(returned, Known | View) else returned
        if is_constant and (views := [item for item in results if isinstance(item, View)]):
            values = list(dict.fromkeys(view.value for view in views))
            if constants := fold(self.tape.nodes[first:], values, self.tape.budget):
                arrays = {v: c.array() for v, c in zip(values, constants, strict=True)}
                return [r.known(arrays[r.value]) if isinstance(r, View) else r for r in results]
        return results

    def view(self, value: Value, layout: Layout, dtype: DType) -> View:
        """The tensor that a new value holds."""
        expected = as_sizes(layout.stored)
        if not agree(value.shape, expected):
            raise Malformed(f"its operands do not fit a result of {spelt(layout.shape)}")
        value.shape = expected
        return View(value, layout, dtype, self.tape.origin[0])

    def relaid(self, view: View, layout: Layout) -> View:
        """A tensor that is another's value under another layout."""
        return replace(view, layout=layout, maker=self.tape.origin[0])

    def reserve(self, shape: Sequence[Extent], item_size: int = 8) -> tuple[int, ...]:
        """Allow for a constant of some shape, which must be fixed."""
        sizes = fixed(as_sizes(shape))
        if min(sizes, default=0) < 0 or len(sizes) > MAX_RANK:
            raise Malformed(f"it asks for the shape {spelt(sizes)}")
        self.tape.budget.spend(int(np.prod(sizes, dtype=object)) * item_size)
        return sizes

    def unmapped(self, case: str, advice: str = MOVE_OUT, *, is_ours: bool = False) -> Refusal:
        """The refusal for a form of this operator, where `case` is such as "of integers"."""
        if is_ours:
            return Refusal(f"nntypes maps no {self.name} {case}", "", advice, IMPORT_LIMIT)
        return Refusal(f"NNAPI has no {self.name} {case}", "", advice)

    def wants(self, position: int) -> bool:
        """Whether anything reads an output."""
        return position < len(self.wanted) and self.wanted[position]

    def has(self, position: int) -> bool:
        """Whether an optional input is there. Some exporters write an empty tensor for none."""
        tensor = self.inputs[position] if position < len(self.inputs) else None
        return tensor is not None and 0 not in tensor.shape

    def input(self, position: int = 0) -> Operand:
        """An input that must be there."""
        tensor = self.inputs[position] if position < len(self.inputs) else None
        if tensor is None:
            raise Malformed(f"it lacks input {position}")
        return tensor

    def optional(self, position: int) -> Operand | None:
        """An input that may be left out."""
        return self.inputs[position] if self.has(position) else None

    def all_inputs(self) -> list[Operand]:
        """The inputs of an operator that takes one or more."""
        return [self.input(position) for position in range(len(self.inputs) or 1)]

    def known(self, position: int, role: str) -> Known:
        """An input that must be a constant."""
        tensor = self.input(position)
        if isinstance(tensor, View):
            raise Refusal(
                f"NNAPI can express {self.name} only with constant {role}",
                f"its input {position} is computed as the model runs",
                f"Make the {role} constant. If that comes from a shape, export with fixed sizes.",
            )
        return tensor

    def extents(self, position: int, role: str) -> Extents:
        """The elements of an input that must be a constant list of integers or open sizes."""
        known = self.known(position, role)
        if known.dtype.kind not in "iu":
            raise Malformed(f"its {role} should be integers, not {known.dtype}")
        self.reserve(known.shape, 32)
        return tuple(known.array.ravel().tolist())

    def listed(self, name: str, position: int) -> list[int] | None:
        """Integers that older opsets give as an attribute, and newer ones as an input."""
        if self.has(position):
            return list(fixed(as_sizes(self.extents(position, name))))
        return self.integers(name) if name in self.attributes else None

    def integer(self, name: str, default: int | None = None) -> int:
        """An attribute. Without a default, it must be there."""
        return self._attribute(name, int, default)

    def number(self, name: str, default: float | None = None) -> float:
        """As `integer`, for a float."""
        return self._attribute(name, float, default)

    def word(self, name: str, *choices: str) -> str:
        """An attribute that must be one of some words, of which the first is the default."""
        word = self._attribute(name, str, choices[0] if choices else None)
        if choices and word not in choices:
            raise Malformed(f"its {name} is {quote(word)}")
        return word

    def integers(self, name: str, default: Sequence[int] | None = None) -> list[int]:
        """As `integer`, for a list. One with a default must be as long as that."""
        items = self.items(name, int, default)
        if default is not None and len(items) != len(default):
            raise Malformed(f"its {name} has {len(items)} entries, not {len(default)}")
        return items

    def items(self, name: str, kind: type[_Item], default: Sequence[_Item] | None) -> list[_Item]:
        """An attribute that is a list."""
        items = self.attributes.get(name, default)
        if not isinstance(items, list | tuple | range) or not all(
            isinstance(item, kind) for item in items
        ):
            raise Malformed(f"its {name} is missing, or is no list of {kind.__name__}s")
        return cast("list[_Item]", list(items))

    def _attribute(self, name: str, kind: type[_Item], default: _Item | None) -> _Item:
        found = self.attributes.get(name, default)
        if not isinstance(found, kind):
            raise Malformed(f"its {name} is missing, or is no {kind.__name__}")
        return found


def axis_in(axis: int, rank: int) -> int:
    """An axis that may count from the end, as one that counts from the start."""
    if not -rank <= axis < rank:
        raise Malformed(f"it has the axis {axis} for a rank of {rank}")
    return axis % rank


def axes_in(axes: Sequence[int], rank: int) -> list[int]:
    """As `axis_in`, for several, which must differ."""
    found = [axis_in(axis, rank) for axis in axes]
    if len(set(found)) < len(found):
        raise Malformed("it names an axis twice")
    return found


Results = Operand | Sequence[Operand | None]
"""What holds each output, or None for one that is not wanted or that NNAPI does not give."""

_Function = TypeVar("_Function", bound=Callable[[Step], Results])


MAPPERS: dict[str, Callable[[Step], Results]] = {}
FOLDERS: dict[str, Callable[[Step], Results | None]] = {}
"""What works an operator out if all its inputs are constants. None leaves it to the mapper."""


def maps(names: str) -> Callable[[_Function], _Function]:
    """Make a function the mapper of some operators. Its docstring is their line in the docs."""

    def register(function: _Function) -> _Function:
        MAPPERS.update(dict.fromkeys(names.split(), function))
        return function

    return register
