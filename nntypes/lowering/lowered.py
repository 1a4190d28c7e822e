"""A lowered model, with the rewrites and type changes that made it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Generic, TypeVar

import numpy as np

from nntypes._plumbing.results import as_data
from nntypes._plumbing.wording import count
from nntypes.errors import ConversionError, Diagnostic
from nntypes.hal.base import ModelBase, OperandBase
from nntypes.hal.catalog import code_name
from nntypes.hal.fields import short_float32
from nntypes.ir.arrays import Array, dtype_of, little_endian
from nntypes.ir.core import Value
from nntypes.lowering.engine import Rewrite
from nntypes.lowering.retyping import flip_sign
from nntypes.runtime.quantization import from_real, to_real
from nntypes.validation.model import validate
from nntypes.validation.releases.lookup import ANDROID_CPU_FAULT, rules_out_release_faults

if TYPE_CHECKING:
    import typing_extensions

    # The default lets a bare `Lowered` pass a strict check. Python has it only from 3.13.
    _Model_co = typing_extensions.TypeVar(
        "_Model_co", bound=ModelBase, default=ModelBase, covariant=True
    )
else:
    _Model_co = TypeVar("_Model_co", bound=ModelBase, covariant=True)


@as_data()
@dataclass(frozen=True, eq=False)
class TypeChange:
    """An input or output that has another type in the lowered model than in the source."""

    side: str
    """Either "input" or "output"."""
    position: int
    source: Value
    lowered: Value

    # Values are known by their identity, but a change is equal to its copy.
    def __eq__(self, other: object) -> bool:
        return isinstance(other, TypeChange) and self._facts() == other._facts()

    def __hash__(self) -> int:
        return hash(self._facts())

    def _facts(self) -> tuple[object, ...]:
        return self.side, self.position, self.source.operand(), self.lowered.operand()

    def __str__(self) -> str:
        return f"{self.side} {self.position}: {_words(self.source)} becomes {_words(self.lowered)}"

    def _dump_source(self) -> OperandBase:
        return self.source.operand()

    def _dump_lowered(self) -> OperandBase:
        return self.lowered.operand()

    def to_lowered(self, array: Array) -> Array:
        """An array of the source's type, as the lowered model has it."""
        return self._convert(array, self.source, self.lowered)

    def to_source(self, array: Array) -> Array:
        """An array of the lowered model's type, as the source has it."""
        return self._convert(array, self.lowered, self.source)

    def _convert(self, given: Array, old: Value, new: Value) -> Array:
        before, after = dtype_of(old.type), dtype_of(new.type)
        is_number = old.shape == () and not isinstance(given, np.ndarray | np.generic)
        with np.errstate(all="ignore"):
            array = little_endian(np.asarray(given, before if is_number else None))
            if array.dtype != before:
                raise ConversionError(
                    f"{self.side} {self.position} has the dtype {array.dtype}; "
                    f"{code_name(old.type)} takes {before}"
                )
            if before.itemsize == after.itemsize == 1:
                return np.asarray(flip_sign(array))
            return np.asarray(from_real(to_real(array, old), new))


def _words(value: Value) -> str:
    if not value.scale:
        return code_name(value.type)
    scale = short_float32(value.scale)
    return f"{code_name(value.type)} (scale {scale:g}, zero point {value.zero_point})"


@as_data("warnings")
@dataclass(frozen=True)
class Lowered(Generic[_Model_co]):
    """A model in its target's form. Its inputs and outputs keep their order, shapes and layout."""

    model: _Model_co
    rewrites: list[Rewrite] = field(default_factory=list)
    input_changes: list[TypeChange] = field(default_factory=list)
    output_changes: list[TypeChange] = field(default_factory=list)

    @cached_property
    def warnings(self) -> list[Diagnostic]:
        """The faults of old releases' CPU code that `model` still meets, with paths into it."""
        if rules_out_release_faults(self.model):
            return []
        found = validate(self.model, shapes=True).warnings
        return [warning for warning in found if warning.rule == ANDROID_CPU_FAULT.id]

    def convert_inputs(self, arrays: Sequence[Array | None]) -> list[Array | None]:
        """Inputs for the source as inputs for the lowered model. An omitted one stays None."""
        _check_count("input", arrays, self.model.main.input_indexes)
        converted = list(arrays)
        for change in self.input_changes:
            if (array := arrays[change.position]) is not None:
                converted[change.position] = change.to_lowered(array)
        return converted

    def convert_outputs(self, arrays: Sequence[Array]) -> list[Array]:
        """The lowered model's outputs as the source's."""
        _check_count("output", arrays, self.model.main.output_indexes)
        converted = list(arrays)
        for change in self.output_changes:
            converted[change.position] = change.to_source(arrays[change.position])
        return converted


def _check_count(side: str, arrays: Sequence[object], indexes: Sequence[int]) -> None:
    if len(arrays) != len(indexes):
        raise ConversionError(f"the model has {count(len(indexes), side)}, not {len(arrays)}")
