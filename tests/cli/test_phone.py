import shlex
from pathlib import Path

import pytest

from nntypes.formats.tflite.format.writer import write_file
from tests.support.shared import ROOT
from tests.support.tflite_graphs import chain

CLASSIFIER = ROOT / "examples/classifier.tflite"
PHONE = ["--target", "android-13", "--driver", "1.2"]


def test_the_offered_command_carries_the_flags_and_keeps_its_promise(cli):
    flags = [*PHONE, "--max-partitions", "0", "--allow-dynamic-dimensions", "--allow-fp16"]
    status, out, _ = cli("compat", CLASSIFIER, *flags)
    (offer,) = (shlex.split(line)[1:] for line in out.splitlines() if "nntypes fix" in line)
    assert (status, offer[2:-2]) == (1, flags)
    assert cli(*offer)[0] == 0
    assert [cli("check", each, *flags)[0] for each in (CLASSIFIER, offer[-1])] == [1, 0]


def test_a_report_says_which_driver_it_assumes(cli):
    out = cli("compat", CLASSIFIER, "--target", "android-11")[1]
    assert "HAL 1.3 on the target" in out
    assert "On Android 11 with a HAL 1.2 driver: 2 partitions" in out


@pytest.mark.parametrize("format", ["text", "dot"])
def test_show_takes_the_driver(cli, format):
    assert "HAL 1.2 driver" in cli("show", CLASSIFIER, *PHONE, "--format", format)[1]


@pytest.mark.parametrize("flag", ["--allow-nnapi-cpu", "--no-disallow-nnapi-cpu"])
def test_with_nnapis_cpu_the_release_decides(cli, flag):
    assert cli("check", CLASSIFIER, *PHONE, flag)[0] == 0


def test_the_limit_on_partitions(cli):
    Path("m.tflite").write_bytes(write_file(chain(*["RELU", "ROUND"] * 5)))
    assert "3 partitions" in cli("compat", "m.tflite")[1]
    assert "5 partitions" in cli("compat", "m.tflite", "--max-partitions", "0")[1]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["compat", "--driver", "1.2"], "--driver goes with --target"),
        (["check", "--allow-fp16"], "--allow-fp16 goes with --target"),
        (["check", "--target", "1.2", "--driver", "1.3"], "newer than the target"),
        (["show", "--target", "1.2", "--driver", "soon"], "soon"),
    ],
)
def test_flags_that_describe_no_phone(cli, arguments, message):
    status, _, error = cli(*arguments, CLASSIFIER)
    assert status == 2
    assert message in error
