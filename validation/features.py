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
        return self.with_name("" if self.operation is None else code_name(self.operation))

    def with_name(self, operation: str) -> str:
        """The feature as a noun, with its operation under another name."""
        type = "" if self.type is None else code_name(self.type)
        return self.kind.value.format(
            operation=operation, type=type, argument=self.argument, rank=self.rank
        )
