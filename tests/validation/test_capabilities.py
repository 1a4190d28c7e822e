import pytest

import nntypes
from nntypes import ConversionError
from nntypes.hal import v1_0, v1_3

FINE = v1_3.PerformanceInfo(exec_time=1, power_usage=0.5)
FREE = v1_3.PerformanceInfo(exec_time=0, power_usage=1)


def capabilities(*types, info=FINE, **costs):
    fields = dict.fromkeys(v1_3.Capabilities.model_fields, FINE) | costs
    table = [v1_3.OperandPerformance(type=code, info=info) for code in types]
    return v1_3.Capabilities(**fields | {"operand_performance": table})


@pytest.mark.parametrize("types", [(), ("FLOAT32", "BOOL", "OEM", 0x10000), (-65536, "INT32")])
def test_sorted_types_with_costs_convert(types):
    converted = nntypes.convert(capabilities(*types), "canonical")
    assert converted.operand_performance == capabilities(*types).operand_performance


@pytest.mark.parametrize(
    ("value", "path", "words"),
    [
        (capabilities("INT32", "FLOAT32", "BOOL"), "operandPerformance[1].type", "FLOAT32 follows INT32"),
        (capabilities("INT32", "BOOL", "INT32"), "operandPerformance[2].type", "entry 0 already"),
        (capabilities("SUBGRAPH", "INT32"), "operandPerformance[0].type", "SUBGRAPH has no cost"),
        (capabilities(99), "operandPerformance[0].type", "code 99 is no operand type"),
        (capabilities("INT32", info=FREE), "operandPerformance[0].info.execTime", "above 0"),
        (capabilities(while_performance=FINE.model_copy(update={"power_usage": -0.1})), "whilePerformance.powerUsage", "is -0.1;"),
        (v1_0.Capabilities(float32_performance=FINE, quantized8_performance=FREE), "quantized8Performance.execTime", "above 0"),
    ],
)  # fmt: skip
def test_a_fault_blocks_every_checked_conversion(value, path, words):
    with pytest.raises(ConversionError, match=words) as raised:
        nntypes.convert(value, "1.3")
    assert [found.path for found in raised.value.diagnostics] == [path]
    assert not any(nntypes.compliant_with(value, version) for version in nntypes.HalVersion)
    with pytest.raises(ConversionError, match="invalid"):
        nntypes.required_version(value)
    assert type(nntypes.unchecked_convert(value, "1.3")) is v1_3.Capabilities
