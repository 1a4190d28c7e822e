import json
from pathlib import Path

import numpy as np
import pytest

import nntypes
from nntypes.lowering import comparison
from tests.support.documents import DELETE, counting_loop, edited, load, tiny, tiny_request
from tests.support.lowering_checks import u8
from tests.support.operations import operation_model
from tests.support.shared import ROOT

COMMANDS = ["check", "compat", "convert", "run", "show", "explain", "schema"]
SWISH = edited(tiny(), {"main.operations.1.type": "HARD_SWISH"})
CLASSIFIER = ROOT / "examples/classifier.tflite"


@pytest.mark.parametrize("command", COMMANDS)
def test_help_has_an_example(cli, command):
    status, out, _ = cli(command, "--help")
    assert (status, f"\n  nntypes {command} " in out) == (0, True)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ([], "required"),
        (["convert", "m.json"], "--to"),
        (["convert", "m.json", "--to", "1.9"], "unknown version"),
        (["convert", "m.json", "--to", "1.0", "--verify"], "goes with --lower"),
        (["convert", "m.json", "--to", "1.0", "-o", "no/such/folder.json"], "can't write"),
        (["compat", "absent.tflite"], "can't read absent.tflite"),
        (["show", "cut.json"], "cut.json: line 1"),
        (["show", "m.json", "-o", "graph.png"], "write .svg"),
        (["run", "m.json"], "--random"),
        (["run", "m.json", "cut.json"], "not a sound .npy"),
        (["run", "m.json", "x.npy", "--random"], "only one"),
        (["explain", "conv2d"], 'did you mean "CONV_2D"'),
        (["schema", "1.0", "--kind", "memory-desc"], "came with HAL 1.3"),
    ],
)
def test_a_command_that_cannot_do_its_job_exits_2(cli, save, arguments, words):
    save("m.json", tiny())
    save("cut.json", "{")
    status, out, err = cli(*arguments)
    assert (status, out, words in err) == (2, "", True)


def test_convert_writes_to_a_file_or_to_standard_output(cli, save):
    assert cli("convert", save("m.json", tiny()), "--to", "api-27", "-o", "old.json").status == 0
    status, out, _ = cli("convert", "-", "--to", "fl1", stdin=Path("m.json").read_bytes())
    assert (status, nntypes.loads(out), nntypes.load("old.json")) == (0, *[load(tiny("1.0"))] * 2)


def test_a_refused_conversion_leaves_the_old_file(cli, save):
    status, _, err = cli(
        "convert", save("m.json", SWISH), "--to", "1.0", "-o", save("old.json", "old")
    )
    assert (status, "HARD_SWISH" in err, Path("old.json").read_text()) == (1, True, "old")
    assert cli("convert", "m.json", "--to", "1.0", "--unchecked").status == 0


def test_lowering_lists_its_rewrites_and_keeps_standard_output_for_the_model(cli):
    status, out, err = cli("convert", CLASSIFIER, "--to", "1.2", "--lower", "--verify")
    assert (status, nntypes.validate(nntypes.loads(out), shapes=True).ok) == (0, True)
    assert all(words in err for words in ("Rewrites:", "output 0:", "largest difference"))


def test_lowering_says_which_faults_of_old_releases_remain(cli):
    Path("m.json").write_text(nntypes.dumps(operation_model("MEAN", u8(None, 3), [0])))
    status, out, _ = cli("convert", "m.json", "--to", "1.1", "--lower", "-o", "old.json")
    assert (status, Path("old.json").exists()) == (0, True)
    assert "operations[0]: MEAN is quantized, and NNAPI's CPU code in Android 9" in out


def test_a_failed_verification_writes_nothing(cli, save, monkeypatch):
    monkeypatch.setattr(comparison, "FLOAT32_SHARE", -1)
    arguments = "--to", "1.0", "--lower", "--verify", "-o", "old.json"
    status, out, _ = cli("convert", save("m.json", SWISH), *arguments)
    assert (status, "Nothing was written" in out, Path("old.json").exists()) == (1, True, False)


def test_compat_answers_first_and_gates_on_its_target(cli, save):
    status, out, _ = cli("compat", save("m.json", SWISH))
    assert (status, out.splitlines()[0]) == (
        0,
        "m.json needs Android 11 (API 30, HAL 1.3) or later.",
    )
    assert [cli("compat", "m.json", "--target", t).status for t in ("api-29", "api-30")] == [1, 0]
    record = json.loads(cli("compat", "m.json", "--format", "json", "--target", "1.0").out)
    assert (record["requiredVersion"], record["loweredVersion"], record["fits"]) == (
        "1.3",
        "1.0",
        False,
    )
    assert record["operations"][1] == {
        **{"index": 1, "name": "HARD_SWISH", "version": "1.3", "loweredVersion": "1.0"},
        **{"reason": "the operation is HARD_SWISH", "warnings": []},
    }


def test_compat_shows_the_parts_and_what_breaks_them(cli, save):
    source = edited(tiny(), {"main.operations.1.type": "SIN"})
    out = cli("compat", save("m.json", source), "--target", "1.0").out
    assert "In 2 parts, 50.0% of its operators" in out
    assert "2. elsewhere: SIN (operator 1)" in out
    assert "part 2, elsewhere" in cli("show", "m.json", "--target", "1.0").out


def test_invalid_models_are_reported_and_shown(cli, save):
    save("m.json", edited(tiny(), {"main.operations.0.inputs.0": 9}))
    status, out, _ = cli("compat", "m.json", "--target", "1.3")
    assert (status, "index-out-of-range" in out) == (1, True)
    status, out, _ = cli("show", "m.json")
    assert (status, "a: %9 missing" in out) == (0, True)


def test_show_decodes_arguments_and_lists_subgraphs(cli, save):
    out = cli("show", CLASSIFIER).out
    assert "padding=SAME stride_width=2 stride_height=2 activation=NONE" in out
    assert (
        '"stem/weights" int8 per-channel [8, 3, 3, 3] (8 scales along dimension 0, constant)' in out
    )
    out = cli("show", save("loop.json", counting_loop())).out
    assert "condition=referenced[0] body=referenced[1]" in out
    assert cli("show", "loop.json", "-o", "g.dot").status == 0
    assert Path("g.dot").read_text().startswith("digraph")


@pytest.mark.parametrize(
    "write",
    [
        lambda x: np.save("x.npy", x),
        lambda x: np.save("x.npy", x.astype(">f4")),
        lambda x: np.savez("x.npz", x.astype(">f4")),
        lambda x: np.savez("x.npz", x),
        lambda x: np.savez("x.npz", anything=x),
        lambda x: np.savez_compressed("x.npz", out0=x * 0, in0=x),
    ],
)
def test_run_takes_array_files(cli, save, write):
    write(np.float32([3, 4]))
    (given,) = Path().glob("x.np*")
    result = cli("run", save("m.json", tiny()), given, "-o", "out", "--tensors")
    with np.load("out") as saved:
        arrays = {key: array.tolist() for key, array in saved.items()}
    assert result == (0, "out0  float32 [2]  4, 0\n", "")
    assert arrays == {"out0": [4, 0], "t3": [4, -6], "t4": [4, 0]}


def test_run_refuses_wrong_pickled_and_cut_arrays(cli, save):
    np.save("wide.npy", np.float64([3, 4]))
    np.save("pickled.npy", np.array([{}]))
    Path("cut.npy").write_bytes(
        Path("wide.npy").read_bytes().replace(b"(2,), }" + b" " * 9, b"(9999999999,), }")
    )
    for name, words in (("wide", "float64"), ("pickled", "pickled objects"), ("cut", "truncated")):
        status, _, err = cli("run", save("m.json", tiny()), f"{name}.npy", "-o", "out.npz")
        assert (status, words in err, Path("out.npz").exists()) == (2, True, False)


def test_random_inputs_repeat_for_a_seed_and_are_saved(cli):
    runs = [cli("run", CLASSIFIER, "--seed", seed, "-o", f"{seed}.npz").out for seed in (1, 1, 2)]
    assert runs[0] == runs[1] == cli("run", CLASSIFIER, "1.npz").out
    with np.load("1.npz") as first, np.load("2.npz") as second:
        assert not np.array_equal(first["in0"], second["in0"])


def test_run_takes_a_request_and_limits(cli, save):
    save("m.json", edited(tiny(), {"main.operands.4.dimensions": [0]}))
    assert "4, 0" in cli("run", "m.json", "--request", save("r.json", tiny_request())).out
    save("r.json", edited(tiny_request(), {"outputs.0.location.length": 4}))
    assert cli("run", "m.json", "--request", "r.json").status == 1
    assert "the limit is 9" in cli("run", "m.json", "--random", "--memory-limit", "9").err


def test_schema(cli):
    assert json.loads(cli("schema", "api-30").out) == json.loads(
        json.dumps(nntypes.json_schema("1.3"))
    )


@pytest.mark.parametrize(
    "arguments",
    [
        ["run", "m.json", "--random"],
        ["run", "whole.json", "--request", "r.json"],
        ["convert", "m.json", "--to", "1.3", "-o", "elsewhere/m.json"],
        ["convert", "m.json", "--to", "1.0", "--lower", "--verify", "-o", "old.json"],
    ],
)
def test_a_missing_pool_file_is_no_finding_about_the_model(cli, save, arguments):
    missing = {"pools.0.data": DELETE, "pools.0.path": "gone.bin"}
    save("m.json", edited(tiny(), missing))
    save("r.json", edited(tiny_request(), missing))
    save("whole.json", tiny())
    Path("elsewhere").mkdir()
    status, _, err = cli(*arguments)
    assert (status, "gone.bin" in err, err.count("\n")) == (2, True, 1)


@pytest.mark.parametrize(
    "where",
    ["numpy.lib.format.read_array", "nntypes.runtime.execution.Execution._reserve", "numpy.savez"],
)
def test_running_out_of_memory_is_one_line(cli, save, monkeypatch, where):
    def fail(*_, **__):
        raise MemoryError

    np.save("x.npy", np.float32([3, 4]))
    monkeypatch.setattr(where, fail)
    result = cli("run", save("m.json", tiny()), "x.npy", "-o", "out.npz")
    assert result == (2, "", "nntypes: out of memory\n")
