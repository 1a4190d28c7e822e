import pydantic
import pytest

import nntypes
from nntypes import Activation, OperandType, OperationType
from nntypes.formats.tflite.importer import operator_reference
from nntypes.hal import v1_3


class Row(pydantic.BaseModel):
    operation: OperationType = OperationType.ADD
    counts: dict[OperandType, int] = {}
    either: OperationType | int | None = None
    activations: list[Activation] = []
    status: v1_3.ErrorStatus = v1_3.ErrorStatus.NONE


def test_the_constructor_takes_a_name_or_a_code():
    for key in ("CONV_2D", "conv_2d", "ANEURALNETWORKS_CONV_2D", 3):
        assert OperationType(key) is OperationType.CONV_2D


def test_any_field_reads_and_dumps_names():
    row = Row(operation="conv_2d", counts={3: 1}, either=70000, activations=["RELU", 0])
    text = row.model_dump_json()
    assert text == (
        '{"operation":"CONV_2D","counts":{"TENSOR_FLOAT32":1},"either":70000,'
        '"activations":["RELU","NONE"],"status":"NONE"}'
    )
    assert Row.model_validate_json(text, strict=True) == row
    assert row.model_dump()["operation"] is OperationType.CONV_2D
    for mode in ("validation", "serialization"):
        field = Row.model_json_schema(mode=mode)["properties"]["operation"]
        assert (field["default"], field["enum"][3]) == ("ADD", "CONV_2D")


@pytest.mark.parametrize("given", ["CONV", 999, True, None, OperandType.INT32])
def test_a_field_refuses_what_is_no_member(given):
    with pytest.raises(pydantic.ValidationError):
        Row(operation=given)


@pytest.mark.parametrize(
    ("enum", "name", "meant"),
    [
        (OperationType, "GELU", None),
        (OperationType, "CONV_3D", None),
        (OperationType, "COS", None),
        (OperationType, "Tan", None),
        (OperationType, "SHAPE", None),
        (OperationType, "SUM", "REDUCE_SUM"),
        (OperationType, "sigmoid", "LOGISTIC"),
        (OperationType, "SOFTMAXX", "SOFTMAX"),
        (OperationType, "concat", "CONCATENATION"),
        (OperandType, "int8", "TENSOR_QUANT8_ASYMM_SIGNED"),
        (OperandType, "TENSOR_UINT8", "TENSOR_QUANT8_ASYMM"),
        (OperandType, "TENSOR_INT64", None),
        (OperandType, "float64", None),
        (OperandType, "TENSOR_FLOAT", None),
        (OperandType, "QUANT8_ASYMM", "TENSOR_QUANT8_ASYMM"),
    ],
)
def test_a_hint_names_only_what_was_meant(enum, name, meant):
    with pytest.raises(nntypes.FormatError) as caught:
        enum(name)
    assert str(caught.value).partition("; ")[2] == (f'did you mean "{meant}"?' if meant else "")


def test_no_tflite_operator_is_taken_for_another_operation():
    names = {row[0].strip("`") for row in operator_reference()} - set(OperationType.__members__)
    hints = {name: hint.split('"')[1] for name in names if (hint := OperationType.hint(name))}
    assert hints == {
        "ARG_MAX": "ARGMAX",
        "ARG_MIN": "ARGMIN",
        "HASHTABLE": "HASHTABLE_LOOKUP",
        "MULTINOMIAL": "RANDOM_MULTINOMIAL",
        "PADV2": "PAD_V2",
        "RELU_N1_TO_1": "RELU1",
        "SPLIT_V": "SPLIT",
        "SUM": "REDUCE_SUM",
        "TRANSPOSE_CONV": "TRANSPOSE_CONV_2D",
    }
