"""`compat`'s exit status, and `--target` given more than once."""

import json
from pathlib import Path

import pytest

import nntypes
from nntypes.backends.backend import RELEASES
from tests.support.shared import ROOT

EDGES, CLASSIFIER = ROOT / "examples/edges.json", ROOT / "examples/classifier.tflite"
SAMPLES = ROOT / "tests/support/sample_files"
FILES = [CLASSIFIER, ROOT / "examples/segmenter.tflite", *sorted(SAMPLES.glob("*.tflite"))]


@pytest.mark.parametrize("file", FILES, ids=lambda path: path.stem)
@pytest.mark.parametrize("target", [None, "android-9", "android-11"])
def test_the_status_of_compat_follows_its_headline(cli, file, target):
    arguments = "compat", file, *(["--target", target] if target else [])
    text, data = cli(*arguments), cli(*arguments, "--format", "json")
    headline = text.out.splitlines()[0]
    is_good = headline.endswith(": whole.") or "whole on Android" in headline
    assert (text.status, data.status, json.loads(data.out)["ok"]) == (1 - is_good,) * 2 + (is_good,)
    assert is_good == any(
        nntypes.check_target(file, t).ok for t in ([target] if target else RELEASES)
    )


@pytest.mark.parametrize("command", ["check", "compat"])
@pytest.mark.parametrize("file", [EDGES, CLASSIFIER])
@pytest.mark.parametrize(("targets", "status"), [("9 11", 1), ("11 9", 1), ("13 11", 0)])
def test_every_target_must_pass(cli, command, file, targets, status):
    result = cli(command, file, *(f"--target=android-{each}" for each in targets.split()))
    assert result.status == status
    assert all(f"Android {each}" in result.out for each in targets.split())


def test_json_has_an_entry_for_each_file_of_check_and_each_target_of_compat(cli):
    targets = "--target=1.3", "--target=1.1", "--target=android-11", "--format=json"
    (entry,) = json.loads(cli("check", CLASSIFIER, *targets).out)
    assert not entry["ok"] and entry["summary"].count("on Android") == 2
    reports = json.loads(cli("compat", CLASSIFIER, *targets).out)
    assert [(each["target"], each["ok"]) for each in reports] == [("1.3", True), ("1.1", False)]


@pytest.mark.parametrize("targets", ["10 13", "13 10"])
def test_fix_makes_one_file_for_all_targets(cli, targets):
    flags = [f"--target=android-{each}" for each in targets.split()]
    status, out, _ = cli("fix", CLASSIFIER, *flags, "-o", "new.tflite")
    assert (status, out.count(": whole."), cli("check", "new.tflite", *flags).status) == (0, 2, 0)


def test_fix_fails_if_any_target_falls_short(cli, save):
    npu = save("npu.json", {"name": "NPU", "halVersion": "1.3", "operations": {"ADD": {}}})
    status, out, _ = cli("fix", CLASSIFIER, "--target", npu, "--target=1.2", "-o", "new.tflite")
    assert (status, "On Android 10: whole." in out, Path("new.tflite").exists()) == (1, True, True)


def test_show_lists_the_model_for_each_target(cli):
    each = [cli("show", CLASSIFIER, "--target", target).out for target in ("1.1", "1.3")]
    assert cli("show", CLASSIFIER, "--target=1.1", "--target=1.3").out == "\n".join(each)


@pytest.mark.parametrize(
    "command", ["show --target=1.2 --target=1.3 -o out.dot", "convert --to=1.2 --to=1.3 -o out"]
)
def test_an_output_that_has_room_for_one_target_refuses_two(cli, command):
    status, _, err = cli(*command.split(), EDGES)
    assert (status, "for each" in err, list(Path().iterdir())) == (2, True, [])


@pytest.mark.parametrize("command", ["fix --target=1.1", "convert --to=1.1 --lower --verify"])
def test_a_result_that_was_not_checked_in_time_is_not_written(cli, command):
    status, _, err = cli(*command.split(), EDGES, "--time-limit=1e-9", "-o", "out.tflite")
    assert (status, "could not be checked" in err, list(Path().iterdir())) == (1, True, [])
