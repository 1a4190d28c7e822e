import pytest

import nntypes
from nntypes import ConversionError, HalVersion
from nntypes.hal import aidl, canonical, structs, v1_0, v1_2

FROM_1_2 = [version for version in HalVersion if version >= "1.2"]


def extension(*entries, name="com.example.ops"):
    types = [v1_2.OperandTypeInformation(type=t, is_tensor=True, byte_size=n) for t, n in entries]
    return v1_2.Extension(name=name, operand_types=types)


@pytest.mark.parametrize(
    ("value", "versions"),
    [
        (v1_0.DeviceStatus.BUSY, [version for version in HalVersion if not version.is_aidl]),
        (v1_2.DeviceType.GPU, FROM_1_2),
        (canonical.DeviceType.UNKNOWN, [HalVersion.CANONICAL]),
        (v1_2.OutputShape(dimensions=[2, 0], is_sufficient=False), FROM_1_2),
        (v1_2.OutputShape(dimensions=[2**31], is_sufficient=True), ["1.2", "1.3", "canonical"]),
        (v1_2.Timing(), FROM_1_2),
        (v1_2.Timing(time_on_device=3, time_in_driver=3), FROM_1_2),
        (v1_2.Timing(time_in_driver=2**60), ["1.2", "1.3"]),
        (extension((0, 4), (7, 1)), FROM_1_2),
    ],
    ids=repr,
)
@pytest.mark.parametrize("convert", [nntypes.convert, nntypes.unchecked_convert])
def test_a_value_reaches_just_the_versions_that_can_hold_it(value, versions, convert):
    assert nntypes.required_version(value) == versions[0]
    for version in HalVersion:
        if version in versions:
            converted = convert(value, version)
            assert type(converted) is getattr(structs(version), type(value).__name__)
            assert convert(converted, versions[0]) == value
        else:
            with pytest.raises(ConversionError, match="no-field"):
                convert(value, version)


def test_times_change_their_unit_and_round_up():
    timing = aidl.Timing(time_in_driver_ns=2001)
    assert timing.model_dump() == {"timeOnDeviceNs": -1, "timeInDriverNs": 2001}
    assert nntypes.convert(timing, "canonical") == canonical.Timing(time_in_driver=2001)
    older = nntypes.convert_to_v1_2(timing)
    assert older.model_dump() == {"timeOnDevice": 2**64 - 1, "timeInDriver": 3}
    assert older.nanoseconds == (None, 3000)


def test_a_list_of_them_is_refused_as_a_list():
    with pytest.raises(ConversionError, match="a Timing in a list; only operands and operations"):
        nntypes.convert([v1_2.Timing()], "1.3")


def test_the_shape_that_a_run_reports_becomes_a_struct():
    shape = aidl.OutputShape.model_validate(nntypes.OutputShape((2,), True), from_attributes=True)
    assert shape.model_dump() == {"dimensions": (2,), "isSufficient": True}


def test_the_enums_have_androids_codes():
    assert [f"{m}={m.value}" for m in v1_0.DeviceStatus] == [
        "AVAILABLE=0",
        "BUSY=1",
        "OFFLINE=2",
        "UNKNOWN=3",
    ]
    codes = {"OTHER": 1, "CPU": 2, "GPU": 3, "ACCELERATOR": 4}
    assert aidl.DeviceType.__members__ == codes
    assert canonical.DeviceType.__members__ == {"UNKNOWN": 0, **codes}


@pytest.mark.parametrize(
    ("value", "path"),
    [
        (v1_2.Timing(time_on_device=4, time_in_driver=3), "timeOnDevice"),
        (aidl.Timing(time_on_device_ns=1, time_in_driver_ns=-2), "timeInDriverNs"),
        (aidl.OutputShape(dimensions=[-1], is_sufficient=True), "dimensions"),
        (extension(name="Example"), "name"),
        (extension((1, 4), (1, 2)), "operandTypes[1].type"),
        (extension((1, 0)), "operandTypes[0].byteSize"),
    ],
)
def test_what_android_calls_invalid(value, path):
    with pytest.raises(ConversionError, match="invalid") as raised:
        nntypes.required_version(value)
    assert [(d.rule, d.path) for d in raised.value.diagnostics] == [("driver-report", path)]
