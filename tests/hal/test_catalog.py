import pytest

import nntypes
from nntypes import HalVersion, OperandType, OperationType


def test_each_version_has_its_number_of_operations_and_types():
    counts = [(len(nntypes.operation_types(v)), len(nntypes.operand_types(v))) for v in HalVersion]
    # The HIDL versions and canonical also have one OEM operation and two OEM types.
    assert counts == [
        *[(30, 8), (39, 8), (96, 16), (103, 18)],
        *[(102, 16), (104, 16), (106, 16), (106, 16), (107, 18)],
    ]


@pytest.mark.parametrize(
    ("name", "version"),
    [
        ("TANH", "1.0"),
        ("batch_to_space_nd", "1.1"),
        ("ANEURALNETWORKS_ABS", "1.2"),
        (OperationType.HARD_SWISH, "1.3"),
        ("PACK", "aidl-2"),
        ("REVERSE", "aidl-3"),
        (OperandType.BOOL, "1.2"),
        ("TENSOR_QUANT8_ASYMM_SIGNED", "1.3"),
    ],
)
def test_introduced_in(name, version):
    assert nntypes.introduced_in(name) is HalVersion(version)


def test_an_unknown_name_gets_its_near_miss():
    with pytest.raises(nntypes.FormatError, match='did you mean "HARD_SWISH"'):
        nntypes.introduced_in("HARDSWISH")


@pytest.mark.parametrize(
    ("code", "dimensions", "size"),
    [
        (OperandType.FLOAT16, [], 2),
        (OperandType.TENSOR_INT32, [2, 3], 24),
        (OperandType.TENSOR_INT32, [2, 0], None),
        (OperandType.TENSOR_INT32, [], None),
        (OperandType.OEM, [], None),
        (0x10001, [2], None),
    ],
)
def test_byte_size(code, dimensions, size):
    assert nntypes.byte_size(code, dimensions) == size
