"""The enums that every version shares, with Android's codes."""

from collections.abc import Collection, Mapping
from enum import IntEnum
from typing import TYPE_CHECKING, Self

from nntypes._plumbing.arguments import as_integer
from nntypes._plumbing.results import dumping_alike_untyped
from nntypes._plumbing.wording import near_miss, quote
from nntypes.errors import FormatError

if TYPE_CHECKING:
    from pydantic_core import CoreSchema


def plain_name(name: str) -> str:
    """An enum's name in upper case, without the prefix that the NDK's constants have."""
    return name.upper().removeprefix("ANEURALNETWORKS_")


@dumping_alike_untyped
class NamedCode(IntEnum):
    """An enum that is spelt by its name: in text, in a Pydantic field and in its constructor.

    `OperationType("conv_2d")` takes a code, or a name in any case, with or without its prefix.
    """

    if TYPE_CHECKING:

        def __new__(cls, value: int | str) -> Self: ...

    @classmethod
    def _missing_(cls, value: object) -> Self:
        if isinstance(value, str) and plain_name(value) in cls.__members__:
            return cls[plain_name(value)]
        hint = cls.hint(value) if isinstance(value, str) else ""
        raise FormatError(f"{quote(value)} is not a known {cls.__name__}{hint}")

    @classmethod
    def hint(cls, name: str) -> str:
        """The end of a message on an unknown name: which member may be meant, or ""."""
        return name_hint(name, cls.__members__)

    @classmethod
    def of(cls, key: object, noun: str) -> Self:
        """The member for a name or a code. Unlike the constructor, it refuses another enum's."""
        if isinstance(key, NamedCode) and not isinstance(key, cls):
            raise FormatError(f"expected {noun}, found {quote(key.name)}")
        return cls(key if isinstance(key, str) else as_integer(key, noun))

    @classmethod
    def __get_pydantic_core_schema__(cls, source: object, handler: object) -> "CoreSchema":
        from pydantic_core import core_schema

        def read(value: object) -> NamedCode:
            return cls.of(value, f"a name or a code of {cls.__name__}")

        def write(value: object) -> object:
            return value.name if isinstance(value, NamedCode) else value

        return core_schema.no_info_plain_validator_function(
            read,
            serialization=core_schema.plain_serializer_function_ser_schema(write, when_used="json"),
        )

    @classmethod
    def __get_pydantic_json_schema__(cls, schema: object, handler: object) -> dict[str, object]:
        return {"type": "string", "enum": list(cls.__members__), "title": cls.__name__}

    def __str__(self) -> str:
        return self.name

    def __format__(self, spec: str) -> str:
        return format(self.name, spec)


class OperandType(NamedCode):
    """Every version's operand types. `operand_types` says which of them one version has."""

    FLOAT32 = 0
    INT32 = 1
    UINT32 = 2
    TENSOR_FLOAT32 = 3
    TENSOR_INT32 = 4
    TENSOR_QUANT8_ASYMM = 5
    BOOL = 6
    TENSOR_QUANT16_SYMM = 7
    TENSOR_FLOAT16 = 8
    TENSOR_BOOL8 = 9
    FLOAT16 = 10
    TENSOR_QUANT8_SYMM_PER_CHANNEL = 11
    TENSOR_QUANT16_ASYMM = 12
    TENSOR_QUANT8_SYMM = 13
    TENSOR_QUANT8_ASYMM_SIGNED = 14
    SUBGRAPH = 15
    OEM = 10000
    TENSOR_OEM_BYTE = 10001


class OperationType(NamedCode):
    """Every version's operations. `operation_types` says which of them one version has."""

    ADD = 0
    AVERAGE_POOL_2D = 1
    CONCATENATION = 2
    CONV_2D = 3
    DEPTHWISE_CONV_2D = 4
    DEPTH_TO_SPACE = 5
    DEQUANTIZE = 6
    EMBEDDING_LOOKUP = 7
    FLOOR = 8
    FULLY_CONNECTED = 9
    HASHTABLE_LOOKUP = 10
    L2_NORMALIZATION = 11
    L2_POOL_2D = 12
    LOCAL_RESPONSE_NORMALIZATION = 13
    LOGISTIC = 14
    LSH_PROJECTION = 15
    LSTM = 16
    MAX_POOL_2D = 17
    MUL = 18
    RELU = 19
    RELU1 = 20
    RELU6 = 21
    RESHAPE = 22
    RESIZE_BILINEAR = 23
    RNN = 24
    SOFTMAX = 25
    SPACE_TO_DEPTH = 26
    SVDF = 27
    TANH = 28
    BATCH_TO_SPACE_ND = 29
    DIV = 30
    MEAN = 31
    PAD = 32
    SPACE_TO_BATCH_ND = 33
    SQUEEZE = 34
    STRIDED_SLICE = 35
    SUB = 36
    TRANSPOSE = 37
    ABS = 38
    ARGMAX = 39
    ARGMIN = 40
    AXIS_ALIGNED_BBOX_TRANSFORM = 41
    BIDIRECTIONAL_SEQUENCE_LSTM = 42
    BIDIRECTIONAL_SEQUENCE_RNN = 43
    BOX_WITH_NMS_LIMIT = 44
    CAST = 45
    CHANNEL_SHUFFLE = 46
    DETECTION_POSTPROCESSING = 47
    EQUAL = 48
    EXP = 49
    EXPAND_DIMS = 50
    GATHER = 51
    GENERATE_PROPOSALS = 52
    GREATER = 53
    GREATER_EQUAL = 54
    GROUPED_CONV_2D = 55
    HEATMAP_MAX_KEYPOINT = 56
    INSTANCE_NORMALIZATION = 57
    LESS = 58
    LESS_EQUAL = 59
    LOG = 60
    LOGICAL_AND = 61
    LOGICAL_NOT = 62
    LOGICAL_OR = 63
    LOG_SOFTMAX = 64
    MAXIMUM = 65
    MINIMUM = 66
    NEG = 67
    NOT_EQUAL = 68
    PAD_V2 = 69
    POW = 70
    PRELU = 71
    QUANTIZE = 72
    QUANTIZED_16BIT_LSTM = 73
    RANDOM_MULTINOMIAL = 74
    REDUCE_ALL = 75
    REDUCE_ANY = 76
    REDUCE_MAX = 77
    REDUCE_MIN = 78
    REDUCE_PROD = 79
    REDUCE_SUM = 80
    ROI_ALIGN = 81
    ROI_POOLING = 82
    RSQRT = 83
    SELECT = 84
    SIN = 85
    SLICE = 86
    SPLIT = 87
    SQRT = 88
    TILE = 89
    TOPK_V2 = 90
    TRANSPOSE_CONV_2D = 91
    UNIDIRECTIONAL_SEQUENCE_LSTM = 92
    UNIDIRECTIONAL_SEQUENCE_RNN = 93
    RESIZE_NEAREST_NEIGHBOR = 94
    QUANTIZED_LSTM = 95
    IF = 96
    WHILE = 97
    ELU = 98
    HARD_SWISH = 99
    FILL = 100
    RANK = 101
    BATCH_MATMUL = 102
    PACK = 103
    MIRROR_PAD = 104
    REVERSE = 105
    OEM_OPERATION = 10000


TENSOR_TYPES: Mapping[str, OperandType] = {
    "float32": OperandType.TENSOR_FLOAT32,
    "float16": OperandType.TENSOR_FLOAT16,
    "uint8": OperandType.TENSOR_QUANT8_ASYMM,
    "int8": OperandType.TENSOR_QUANT8_ASYMM_SIGNED,
    "int32": OperandType.TENSOR_INT32,
    "bool": OperandType.TENSOR_BOOL8,
    "uint16": OperandType.TENSOR_QUANT16_ASYMM,
    "int16": OperandType.TENSOR_QUANT16_SYMM,
}
"""The tensor types, by the names that numpy and TFLite give their elements."""

# Other frameworks' names are no misspellings. Each has NNAPI's name for it, or None if it has none.
_FOREIGN_NAMES: Mapping[str, NamedCode | None] = {
    **{name.upper(): code for name, code in TENSOR_TYPES.items()},
    **{f"TENSOR_{name.upper()}": code for name, code in TENSOR_TYPES.items()},
    **{name: OperationType[f"LOGICAL_{name}"] for name in ("AND", "OR", "NOT")},
    "SIGMOID": OperationType.LOGISTIC,
    "SUM": OperationType.REDUCE_SUM,
    "UNSQUEEZE": OperationType.EXPAND_DIMS,
    "RELU_N1_TO_1": OperationType.RELU1,
    **dict.fromkeys(("ADD_N", "ATANH", "EXPAND", "SIGN", "SINH", "SWISH", "TAN")),
}


def name_hint(name: str, known: Collection[str]) -> str:
    """A "; did you mean ...?" for an unknown name of an operation, a type or a topic, or ""."""
    name = plain_name(name)
    if name not in _FOREIGN_NAMES:
        return near_miss(name, known)
    meant = _FOREIGN_NAMES[name]
    return "" if meant is None or meant.name not in known else f'; did you mean "{meant}"?'


class Lifetime(NamedCode):
    """Where an operand's value comes from, in canonical's names.

    Each version has its own `OperandLifeTime`, whose members equal these: only names differ.
    """

    TEMPORARY_VARIABLE = 0
    SUBGRAPH_INPUT = 1
    SUBGRAPH_OUTPUT = 2
    CONSTANT_COPY = 3
    CONSTANT_REFERENCE = 4
    NO_VALUE = 5
    SUBGRAPH = 6
    POINTER = 7


class ArgumentLifetime(NamedCode):
    """Where a request keeps one input or output."""

    POOL = 0
    NO_VALUE = 1
    POINTER = 2


class Activation(NamedCode):
    """The clamp that many operations apply to their result (Android's FusedActivationFunc)."""

    NONE = 0
    RELU = 1
    RELU1 = 2
    RELU6 = 3


class CellActivation(NamedCode):
    """The activation inside a recurrent cell."""

    NONE = 0
    RELU = 1
    RELU1 = 2
    RELU6 = 3
    TANH = 4
    SIGMOID = 6


class Padding(NamedCode):
    """The implicit padding schemes of convolutions and pooling."""

    SAME = 1
    VALID = 2


class MirrorMode(NamedCode):
    """Whether MIRROR_PAD repeats the border element (SYMMETRIC) or not (REFLECT)."""

    REFLECT = 0
    SYMMETRIC = 1


class NmsKernel(NamedCode):
    """How BOX_WITH_NMS_LIMIT lowers the score of an overlapping box."""

    HARD = 0
    LINEAR = 1
    GAUSSIAN = 2


class LshType(NamedCode):
    """How LSH_PROJECTION packs its bits."""

    SPARSE_DEPRECATED = 1
    DENSE = 2
    SPARSE = 3


class ExecutionPreference(NamedCode):
    """What a driver should optimize for, from HAL 1.1 on."""

    LOW_POWER = 0
    FAST_SINGLE_ANSWER = 1
    SUSTAINED_SPEED = 2


class Priority(NamedCode):
    """A model's priority among those of one app, from HAL 1.3 on."""

    LOW = 0
    MEDIUM = 1
    HIGH = 2


class ErrorStatusBase(NamedCode):
    """The base of each version's `ErrorStatus`."""
