"""`introduced_in`: the catalog answers for a name, and the validator for a pair."""

from typing import overload

from nntypes._plumbing.wording import quote
from nntypes.errors import FormatError
from nntypes.hal.catalog import OPERATION_SINCE, TYPE_FACTS, named_tensor_type
from nntypes.hal.enums import OperandType, OperationType, name_hint, plain_name
from nntypes.hal.versions import HalVersion


@overload
def introduced_in(
    name: OperationType | OperandType | int | str, operand_type: None = None
) -> HalVersion: ...
@overload
def introduced_in(
    name: OperationType | int | str, operand_type: OperandType | int | str | None
) -> HalVersion | None: ...
def introduced_in(
    name: OperationType | OperandType | int | str,
    operand_type: OperandType | int | str | None = None,
) -> HalVersion | None:
    """The first version that has an operation or an operand type.

    With `operand_type`, the first that `supports` the operation on it, or None if none does.
    """
    if operand_type is not None:
        # Only this question needs the validator, and with it Pydantic.
        from nntypes.validation.queries import supported_since

        return supported_since(name, operand_type)
    if isinstance(name, str):
        known = OperationType.__members__ | OperandType.__members__
        found = named_tensor_type(name) or known.get(plain_name(name))
        if found is None:
            hint = name_hint(name, known)
            raise FormatError(f"{quote(name)} is no operation or operand type{hint}")
        name = found
    if isinstance(name, OperandType):
        return TYPE_FACTS[name].since
    return OPERATION_SINCE[OperationType.of(name, "an operation")]
