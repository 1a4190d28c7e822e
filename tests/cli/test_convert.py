"""`convert` to each format, and what `-o` may never do."""

import os
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest

import nntypes
from nntypes.formats import saving
from tests.support.one_operation import floats
from tests.support.onnx_graphs import OnnxBuilder
from tests.support.operations import operation_model, tensor
from tests.support.shared import ROOT

EDGES, CLASSIFIER = ROOT / "examples/edges.json", ROOT / "examples/classifier.tflite"
STARTS = {"json": b"{\n", "tflite": b"TFL3", "c": b"/* An"}


def format_of(path):
    return next(name for name, start in STARTS.items() if start in Path(path).read_bytes()[:8])


def contents():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    ("arguments", "format"),
    [
        ("--to 1.3 -o out.json", "json"),
        ("--to 1.3 -o out.model", "json"),
        ("-o out.tflite", "tflite"),
        ("-o out.TFLite", "tflite"),
        ("--to 1.0 --lower --verify -o out.tflite", "tflite"),
        ("-o out.c", "c"),
        ("--to 1.3 --format json -o out.tflite", "json"),
        ("--format tflite -o out.json", "tflite"),
    ],
)
def test_the_suffix_picks_the_format_unless_one_is_asked_for(cli, arguments, format):
    assert cli("convert", EDGES, *arguments.split()).status == 0
    assert format_of(arguments.split()[-1]) == format


def test_a_link_gets_the_format_of_the_file_behind_it(cli):
    Path("latest").symlink_to("out.tflite")
    assert (cli("convert", EDGES, "-o", "latest").status, format_of("out.tflite")) == (0, "tflite")


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("convert m.tflite --to 1.3 --format json -o m.tflite", "replace the input"),
        ("convert m.tflite --to 1.3 --format json -o soft.json", "replace the input"),
        ("convert m.tflite --to 1.3 -o hard.json", "replace the input"),
        ("convert m.json --format c -o ./m.json", "replace the input"),
        ("convert m.json --weights m.json -o out.c", "replace the input"),
        ("convert pooled.json --to 1.3 -o pool.bin", "replace the input"),
        ("convert m.json --weights out.c -o out.c", "can't both go"),
        ("show m.json -o m.json", "replace the input"),
        ("run m.json --random -o m.json", "replace the input"),
        ("run m.json in.npz -o in.npz", "replace the input"),
        ("show m.json -o out.tflite", "names a .tflite file"),
        ("schema 1.3 -o out.c", "names a .c file"),
        ("convert m.json --to 1.3 -o locked.json", "read-only"),
        ("convert m.json --format c --weights w.bin -o locked.json", "read-only"),
        ("schema 1.3 -o locked.json", "read-only"),
        ("convert m.json --lower -o out.tflite", "--to"),
        ("convert m.json --main -o out.tflite", "go with an output in C"),
        ("convert m.json --to 1.3 --inputs in.npz", "goes with --verify"),
        ("convert m.json --to 1.3 --parts parts -o out.json", "does not go with --output"),
        ("convert m.json --to npu.json", "goes with --lower"),
    ],
)
def test_a_refused_command_changes_no_file(cli, save, arguments, words):
    shutil.copy(EDGES, "m.json")
    shutil.copy(CLASSIFIER, "m.tflite")
    Path("soft.json").symlink_to("m.tflite")
    os.link("m.tflite", "hard.json")
    Path(save("locked.json", "kept")).chmod(0o444)
    save("npu.json", {"name": "NPU", "halVersion": "1.2", "operations": {}})
    np.savez("in.npz", *nntypes.random_inputs(nntypes.load(EDGES)))
    model = operation_model("ADD", floats(99), np.ones(99, np.float32))
    Path("pool.bin").write_bytes(model.pools[0].contents())
    nntypes.dump(
        model.model_copy(update={"pools": (nntypes.Memory.from_file("pool.bin"),)}), "pooled.json"
    )
    before = contents()
    status, _, err = cli(*arguments.split())
    assert (status, words in err, contents()) == (2, True, before)


@pytest.mark.parametrize("name", ["out.tflite", "out.C"])
def test_dump_writes_json_under_another_formats_name_only_if_asked(tmp_path, name):
    model = nntypes.load(EDGES)
    with pytest.raises(nntypes.WriteError, match="dump writes JSON"):
        nntypes.dump(model, tmp_path / name)
    assert not list(tmp_path.iterdir())
    nntypes.dump(model, tmp_path / name, any_suffix=True)
    assert nntypes.load(tmp_path / name) == model


def test_large_weights_go_beside_the_source(cli):
    for size, names in (
        (99, ["m.c", "m.json"]),
        (saving.LARGE_WEIGHTS // 4 + 1, ["m.c", "m.json", "m.weights"]),
    ):
        weights = np.arange(size, dtype=np.float32)
        nntypes.dump(operation_model("ADD", floats(1), weights), "m.json")
        assert (cli("convert", "m.json", "-o", "m.c").status, sorted(map(str, contents()))) == (
            0,
            names,
        )
    assert Path("m.weights").read_bytes() == weights.tobytes()


def test_given_inputs_are_stored_by_main_and_run_by_verify(cli):
    nntypes.dump(operation_model("ABS", floats(2)), "m.json")
    np.savez("in.npz", np.float32([-1.25, 7.5]))
    np.savez("wrong.npz", np.float32([1, 2, 3]))
    status, out, _ = cli("convert", "m.json", "--format", "c", "--main", "--inputs", "in.npz")
    assert (status, "{-1.25f, 7.5f}" in out, "{1.25f, 7.5f}" in out) == (0, True, True)
    verified = "convert", "m.json", "--to", "1.0", "--lower", "--verify", "--inputs", "in.npz"
    assert (cli(*verified).status, cli(*verified, "--inputs", "wrong.npz").status) == (0, 2)


@pytest.mark.parametrize("format", STARTS)
def test_each_part_that_fits_is_written(cli, format):
    status, out, _ = cli(
        "convert", CLASSIFIER, "--to", "1.1", "--parts", "a/parts", "--format", format
    )
    parts = nntypes.partition(CLASSIFIER, "1.1")
    fitting = {
        Path(f"a/parts/part-{n}.{format}"): part for n, part in enumerate(parts, 1) if part.model
    }
    assert (status, set(contents()), out.count("elsewhere:")) == (
        0,
        set(fitting),
        len(parts) - len(fitting),
    )
    for path, part in fitting.items():
        assert format_of(path) == format
        assert format != "json" or nntypes.load(path) == part.model


def test_parts_are_written_all_or_none(cli):
    assert cli("convert", CLASSIFIER, "--to", "1.1", "--parts", ".").status == 0
    first, *_, last = sorted(contents())
    first.unlink()
    last.chmod(0o444)
    assert (cli("convert", CLASSIFIER, "--to", "1.1", "--parts", ".").status, first.exists()) == (
        2,
        False,
    )


@pytest.mark.parametrize(
    ("model", "version", "advice"),
    [
        (lambda: nntypes.load(EDGES), "1.0", "--lower -o out.json"),
        (
            lambda: operation_model(
                "QUANTIZE", floats(4), out=[tensor("TENSOR_QUANT8_ASYMM", None, 0.1)]
            ),
            "1.1",
            "--lossy",
        ),
        (lambda: operation_model("SIN", floats(4)), "1.1", "--lower can't"),
    ],
)
def test_a_suggested_command_works_as_printed(cli, model, version, advice):
    nntypes.dump(model(), "-my model's.json")
    status, _, err = cli("convert", "./-my model's.json", "--to", version, "-o", "out.json")
    last = err.splitlines()[-1]
    assert (status, advice in last, "nntypes fix" in err) == (1, True, False)
    assert cli(*shlex.split(last.split(": nntypes ")[1])).status == 0


def test_fix_is_suggested_for_a_tflite_file(cli):
    shutil.copy(CLASSIFIER.with_name("segmenter.tflite"), "my.tflite")
    err = cli("convert", "my.tflite", "--to", "android-10").err
    assert "nntypes convert my.tflite --to 1.2 --lower\n" in err
    assert "nntypes fix my.tflite --target 1.2 -o my-fixed.tflite\n" in err


@pytest.mark.parametrize(
    "command",
    ["convert -o out.tflite", "convert --to 1.3", "fix --target 1.3 -o out.tflite", "run --random"],
)
def test_a_command_that_uses_an_import_says_where_its_results_can_differ(cli, command):
    sketch = OnnxBuilder()
    sketch("Gather", np.eye(4, dtype=np.float32), sketch.input(np.array([0, 1])))
    Path("net.onnx").write_bytes(sketch.model().SerializeToString())
    status, _, err = cli(*command.split(), "net.onnx")
    assert (status, err.count("net.onnx: NNAPI has no int64 tensors")) == (0, 1)


def test_readable_json_needs_no_version(cli):
    assert cli("convert", EDGES, "--readable") == (0, EDGES.read_text(), "")
    assert '"value":1,"name":"padding"' in cli("convert", EDGES, "--to", "1.3", "--readable").out
    assert cli("convert", EDGES, "--readable", "-o", "m.tflite").status == 2


def unrunnable(name, *others, **input):
    """A model whose GATHER is given an index that is out of range, whatever the inputs are."""
    b = nntypes.ModelBuilder()
    indexes = b.op("MAXIMUM", b.input([2], "TENSOR_INT32"), np.array([9], np.int32))
    b.output(b.op(name, b.op("GATHER", b.input([4, 2, 2, 1], **input), 0, indexes), *others))
    nntypes.dump(b.finish(), "m.json")


def test_a_model_that_cannot_be_run_is_lowered_unverified_and_says_so(cli):
    unrunnable("HARD_SWISH")
    arguments = "convert", "m.json", "--to", "1.2", "--lower", "-o", "old.json"
    assert cli(*arguments, "--verify").status == 1 and not Path("old.json").exists()
    status, out, _ = cli(*arguments)
    assert status == 0 and "Not verified" in out and "GATHER" in out


def test_steps_that_cannot_be_checked_need_no_verify(cli):
    unrunnable("MEAN", [1], type="TENSOR_QUANT8_ASYMM_SIGNED", scale=0.5)
    arguments = "convert", "m.json", "--to", "1.2", "--lower", "-o", "old.json"
    status, _, err = cli(*arguments)
    assert status == 1 and "--no-verify" in err and not Path("old.json").exists()
    assert cli(*arguments, "--no-verify").status == 0
