"""No command harms a file that it reads, nor one that it was not told to write."""

import os
import shutil
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest

import nntypes
from nntypes.cli import main
from nntypes.formats import saving
from nntypes.hal.json import pool_files
from tests.support.one_operation import floats
from tests.support.onnx_graphs import OnnxBuilder
from tests.support.operations import operation_model
from tests.support.shared import ROOT

EDGES, CLASSIFIER = ROOT / "examples/edges.json", ROOT / "examples/classifier.tflite"
LABELLED = ROOT / "tests/support/sample_files/labels_and_two_signatures.tflite"


def contents():
    return {str(path): path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def added(number, size=99):
    return operation_model("ADD", floats(size), np.full(size, number, np.float32))


@pytest.fixture
def files(cli, save):
    shutil.copyfile(EDGES, "m.json")
    shutil.copyfile(LABELLED, "m.tflite")
    save("npu.json", {"name": "NPU", "halVersion": "1.2", "operations": {"ADD": {}}})
    np.savez("in.npz", np.zeros(99, np.float32))
    np.save("in.npy", np.zeros(99, np.float32))
    Path("pool.bin").write_bytes(added(1).pools[0].contents())
    pools = (nntypes.Memory.from_file("pool.bin"),)
    nntypes.dump(added(1).model_copy(update={"pools": pools}), "pooled.json")
    Path("io.bin").write_bytes(bytes(792))
    places = [[{"location": {"poolIndex": 0, "offset": n, "length": 396}}] for n in (0, 396)]
    pool = {"name": "mmap_fd", "size": 792, "path": "io.bin"}
    request = {"halVersion": "1.2", "inputs": places[0], "outputs": places[1], "pools": [pool]}
    save("request.json", request)
    sketch = OnnxBuilder()
    sketch("Add", sketch.input(np.zeros(99, np.float32)), np.ones(99, np.float32))
    settings = {"save_as_external_data": True, "location": "m.data", "size_threshold": 0}
    onnx.save(sketch.model(), "m.onnx", **settings)


READERS = [
    ("convert m.onnx --to 1.3 -o", "m.data"),
    ("convert m.onnx -o out.c --weights", "m.data"),
    ("fix m.onnx --target 1.3 -o", "m.data"),
    ("run m.onnx --random -o", "m.data"),
    ("show m.onnx -o", "m.data"),
    ("convert pooled.json --to 1.3 -o", "pool.bin"),
    ("fix pooled.json --target 1.3 -o", "pool.bin"),
    ("run pooled.json --random -o", "pool.bin"),
    ("show pooled.json -o", "pool.bin"),
    ("convert pooled.json --to npu.json --lower -o", "npu.json"),
    ("fix pooled.json --target npu.json -o", "npu.json"),
    ("show m.json --target npu.json -o", "npu.json"),
    ("fix pooled.json --target 1.3 --inputs in.npz -o", "in.npz"),
    ("convert pooled.json --main --inputs in.npz -o out.c --weights", "in.npz"),
    ("run pooled.json in.npy -o", "in.npy"),
    ("run pooled.json --request request.json -o", "request.json"),
    ("run pooled.json --request request.json -o", "io.bin"),
]


@pytest.mark.parametrize(("command", "file"), READERS)
def test_no_output_replaces_an_input_under_any_name(cli, files, command, file):
    Path("soft").symlink_to(file)
    os.link(file, "hard")
    before = contents()
    for name in file, "soft", "hard", f"gone/../{file}":
        status, _, err = cli(*command.split(), name)
        assert (status, "would replace the input" in err, contents()) == (2, True, before)
    assert cli(*command.split(), "new").status == 0


def test_external_data_counts_even_if_the_import_never_reads_it(cli, files):
    model = onnx.load("m.onnx", load_external_data=False)
    model.training_info.add().algorithm.initializer.add().external_data.add(
        key="location", value="in.npy"
    )
    Path("m.onnx").write_bytes(model.SerializeToString())
    assert "would replace the input" in cli("show", "m.onnx", "-o", "in.npy").err


def test_redirected_streams_are_files_too(files):
    before, path = contents(), Path("m.json")
    with (
        path.open() as reading,
        path.open("a") as appending,
        pytest.MonkeyPatch.context() as monkeypatch,
    ):
        monkeypatch.setattr(sys, "stdin", reading)
        assert main(["show", "-", "-o", "m.json"]) == 2
        monkeypatch.setattr(sys, "stdout", appending)
        assert main(["convert", "m.json", "--to", "1.3"]) == 2
    assert contents() == before


@pytest.mark.parametrize(
    ("command", "loss"),
    [
        ("convert m.tflite -o m.tflite", "labels, metadata or signatures"),
        ("convert m.tflite --to android-9 --lower -o m.tflite", "labels, metadata or signatures"),
        ("fix m.tflite --target android-9 --lossy -o m.tflite", "accuracy"),
        ("fix m.tflite --target android-9 --input-shape 0=1,4 -o m.tflite", "sizes"),
        ("convert m.json --to 1.0 --lower --lossy -o m.json", "accuracy"),
    ],
)
def test_a_model_is_not_replaced_by_a_result_that_has_less(cli, files, command, loss):
    before = contents()
    status, _, err = cli(*command.split())
    assert (status, loss in err, contents()) == (2, True, before)


@pytest.mark.parametrize(
    "command", ["fix m.tflite --target android-9", "convert pooled.json --to 1.3"]
)
def test_a_model_may_be_replaced_by_a_result_that_has_all_of_it(cli, files, command):
    name = command.split()[1]
    assert (
        cli(*command.split(), "-o", f"other-{name}").status
        == cli(*command.split(), "-o", name).status
        == 0
    )
    assert contents()[name] == contents()[f"other-{name}"]


def test_a_document_that_replaces_itself_keeps_its_names(cli):
    nntypes.dump(model := nntypes.load(CLASSIFIER), "m.json", readable=True)
    assert cli("convert", "m.json", "--to", "aidl-1", "-o", "m.json").status == 0
    assert nntypes.load("m.json").main.input_names == model.main.input_names != [None]


def test_a_weights_file_is_replaced_only_if_it_is_named(cli, monkeypatch):
    monkeypatch.setattr(saving, "LARGE_WEIGHTS", 10)
    for number in 1, 2:
        nntypes.dump(added(number), f"{number}.json")
    assert [cli("convert", "1.json", "-o", "m.c").status for _ in range(2)] == [0, 0]
    before = contents()
    status, _, err = cli("convert", "2.json", "-o", "m.c")
    assert (status, "--weights" in err, contents()) == (2, True, before)
    assert cli("convert", "2.json", "-o", "m.c", "--weights", "m.weights").status == 0
    assert contents()["m.weights"] != before["m.weights"]


@pytest.mark.parametrize("format", ["json", "tflite", "c"])
def test_a_split_removes_the_last_one_and_nothing_else(cli, save, monkeypatch, format):
    monkeypatch.setattr(saving, "LARGE_WEIGHTS", 10)
    monkeypatch.setattr(pool_files, "MOST_EMBEDDED", 10)
    own = [save(name, "mine") for name in ("notes.txt", "part-of-it.json", "part-2.json.bak")]
    for _ in range(2):
        assert cli("convert", CLASSIFIER, "--to=1.1", "--parts=.", "--format", format).status == 0
    assert len(contents()) > len(own) + (format != "tflite")
    status, out, _ = cli("convert", EDGES, "--to=1.2", "--parts=.", "--format=tflite")
    assert (status, "Removed part-" in out) == (0, True)
    assert set(contents()) == {*own, "part-1.tflite"}


def test_a_split_keeps_a_pool_that_another_document_needs(cli, monkeypatch):
    monkeypatch.setattr(pool_files, "MOST_EMBEDDED", 10)
    assert cli("convert", CLASSIFIER, "--to=1.3", "--parts=.").status == 0
    assert cli("convert", "part-1.json", "--to=1.3", "-o", "kept.json").status == 0
    assert cli("convert", EDGES, "--to=1.3", "--parts=.").status == 0
    assert cli("run", "kept.json", "--random").status == 0


@pytest.mark.parametrize("name", ["part-1.json", "part-9.json", "part-9.c", "part-1.weights"])
def test_a_split_touches_no_file_that_is_only_named_as_a_part(cli, save, name):
    save(name, "mine")
    status, _, err = cli("convert", EDGES, "--to=1.2", "--parts=.")
    assert (status, "did not write it" in err, contents()) == (2, True, {name: b"mine"})


@pytest.mark.parametrize("name", ["part-1.json", "part-9.json", "part-9.tflite", "part-9.c"])
def test_a_split_keeps_a_model_that_no_split_wrote(cli, name):
    assert cli("convert", EDGES, "--to=1.3", "-o", name).status == 0
    before = contents()
    status, _, err = cli("convert", EDGES, "--to=1.2", "--parts=.")
    assert (status, name in err, contents()) == (2, True, before)


@pytest.mark.parametrize(
    "change",
    [lambda path: nntypes.dump(added(1), path), lambda path: path.rename("part-9.json")],
    ids=["edited", "renamed"],
)
def test_a_split_keeps_a_part_that_the_user_changed(cli, change):
    assert cli("convert", EDGES, "--to=1.2", "--parts=.").status == 0
    change(Path("part-1.json"))
    before = contents()
    assert (cli("convert", EDGES, "--to=1.2", "--parts=.").status, contents()) == (2, before)


def test_a_split_may_be_repeated_over_a_copy_of_itself(cli):
    assert cli("convert", EDGES, "--to=1.2", "--parts=.").status == 0
    Path("part-1.json").touch()
    before = contents()
    assert (cli("convert", EDGES, "--to=1.2", "--parts=.").status, contents()) == (0, before)


@pytest.mark.parametrize("name", ["part-1.json", "part-9.json"])
def test_a_split_keeps_its_own_input(cli, name):
    nntypes.dump(added(1), name)
    before = contents()
    status, _, err = cli("convert", name, "--to=1.2", "--parts=.")
    assert (status, "the input" in err, contents()) == (2, True, before)


ODD = "a\x1b]0;b\x07\nc\x9b\udcff"


@pytest.mark.skipif(sys.platform != "linux", reason="needs file names of any bytes")
@pytest.mark.parametrize(
    "command",
    [
        *(f"check . ? ?.gone --format {each}" for each in ("text", "json", "github", "sarif")),
        "check ?.json --request ?.npz",
        "check ?.json --target ?.npz",
        "compat ?.json --target 1.0",
        "compat ?.tflite --target 1.1",
        "compat ?.json ?.json",
        "convert ?.json --to 1.0 -o ?.out",
        "convert ?.json --weights ?.weights -o ?.c",
        "convert ?.json --to 1.2 --parts ?.parts",
        "convert ?.json --to 1.2 --parts ?.json",
        "fix ?.json --target 1.2 -o ?.out",
        "fix ?.json --target 1.2 --inputs ?.npz -o ?.out",
        "run ?.json ?.npz",
        "run ?.json ?.tflite",
        "show ?.json",
        "show ?.json -o ?.json",
        "show ?.json -o ?.gone/out",
    ],
)
def test_a_file_name_is_escaped_in_every_output(cli, command):
    shutil.copyfile(EDGES, f"{ODD}.json")
    shutil.copyfile(CLASSIFIER, f"{ODD}.tflite")
    for suffix in "", ".npz", ".h5", ".bad.json":
        Path(ODD + suffix).write_text("{")
    _, out, err = cli(*(word.replace("?", ODD) for word in command.split()))
    lines = (out + err).split("\n")
    assert out + err and all(line.isprintable() and not line.startswith("c\\") for line in lines)
