"""The things in a model that only newer versions have, as values that code can compare."""

from enum import Enum
from typing import NamedTuple

from nntypes.hal.catalog import code_name


class FeatureKind(Enum):
    """A sort of feature. Its value is the noun that a report uses for it."""

    OPERATION = "the {operation} operation"
    OPERATION_OF_TYPE = "{operation} of {type}"
    ARGUMENT = "the {argument} argument"
    OUTPUT = "the {argument} output"
    DEFAULT_ARGUMENTS = "arguments that only restate a default"
    INPUT_RANK = "{operation} of rank {rank}"
    SMALL_OUTPUT_SCALE = (
        "{operation} with an output scale at or below its input's times its weights'"
    )
    LARGE_FILTER_SCALE = "{operation} with a filter scale of 1 or more"
    DIFFERING_SCALES = "{operation} of differing scales"
    ZERO_POINT = "{operation} with a zero point other than 0"
    OPERAND_TYPE = "{type} operands"
    UNKNOWN_RANK = "tensors of unknown rank"
    SUBGRAPHS = "subgraphs"
    UNSIZED_LOOP = "WHILE loops over values of unknown size"
    EXTENSION_OPERATION = "extension operations"
    EXTENSION_TYPE = "extension types"
    EXTENSION_TABLE = "a table of extensions"
    HARDWARE_BUFFER = "hardware buffer pools"
    MEMORY_TOKEN = "memory tokens"
    MEMORY_DESCRIPTOR = "descriptors"
    UNSIZED_OUTPUT = "outputs of unknown size"


class Feature(NamedTuple):
    """One cause of needing a newer version. All needs that have the same cause have an equal one.

    Only the fields that the kind's noun mentions are set.
    """

    kind: FeatureKind
    operation: int | None = None
    type: int | None = None
    argument: str = ""
    rank: int | None = None

    def __str__(self) -> str:
        operation, type = (
            "" if code is None else code_name(code) for code in (self.operation, self.type)
        )
        return self.kind.value.format(
            operation=operation, type=type, argument=self.argument, rank=self.rank
        )
