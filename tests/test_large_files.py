"""Large models, made small by lowering the sizes at which they count as large."""

import json
import os
import pickle
import shutil
import tracemalloc
from pathlib import Path

import numpy as np
import pytest

import nntypes
from nntypes._plumbing import bulk, files, limits
from nntypes.cli import main
from nntypes.fixing.tflite.running import litert_process, staging
from nntypes.formats.tflite.format.records import Quantization
from nntypes.formats.tflite.format.writer import write_file
from nntypes.hal.json import long_fields, pool_files, writing
from nntypes.ir import deferred
from tests.support.tflite_graphs import GraphSketch

KINDS = ["float", "float16", "hybrid", "per-channel", "transposed"]


def layers(kind="hybrid", width=96, count=3, seed=0):
    """Dense layers, and then an operator that `fix` replaces."""
    sketch, generator = GraphSketch(), np.random.default_rng(seed)
    x, scale = sketch.input(shape=(1, width)), 2.0**-9
    for _ in range(count):
        steps = generator.integers(-127, 128, (width, width), np.int8)
        if kind in ("float", "float16"):
            weights = (sketch.half if kind == "float16" else sketch.constant)(steps * scale)
        else:
            weights = sketch.constant(steps, "int8", scale=scale)
        if kind == "per-channel":
            scales = Quantization(tuple(scale / (1 + n % 4) for n in range(width)), (0,) * width)
            sketch.tensors[weights] = sketch.tensors[weights]._replace(quantization=scales)
        if kind == "transposed":
            x = sketch.op("BATCH_MATMUL", x, weights)
        else:
            x = sketch.op("FULLY_CONNECTED", x, weights, sketch.constant(np.zeros(width)))
    return write_file(sketch.file(sketch.op("SQUARE", x)))


def outputs(model):
    return nntypes.run(model, nntypes.random_inputs(model, 1))[0].tolist()


def names():
    return sorted(path.name for path in Path().iterdir())


@pytest.fixture(autouse=True)
def small_is_large(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(files, "LEAST_MAPPED", 1000)
    monkeypatch.setattr(bulk, "_MOST_RESIDENT", 1000)
    monkeypatch.setattr(pool_files, "MOST_EMBEDDED", 1000)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("output", ["out.json", "out.tflite"])
def test_weights_that_are_written_in_pieces_are_those_written_whole(monkeypatch, kind, output):
    Path("m.tflite").write_bytes(data := layers(kind))
    expected = outputs(nntypes.loads(data))
    for module in bulk, deferred:
        monkeypatch.setattr(module, "PIECE_BYTES", 1000)
    flags = "--to", "1.2", "--lower", "--lossy", "--no-verify"
    assert main(["convert", "m.tflite", *flags, "-o", output]) == 0
    assert main(["check", output]) == 0
    assert outputs(nntypes.load(output)) == expected


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    "command",
    [
        "check m.tflite",
        "show m.tflite --target 1.0",
        "convert m.tflite --to 1.2 --lower --lossy --no-verify -o out.json",
        "convert m.tflite --lossy -o out.tflite",
    ],
)
def test_a_command_holds_no_copy_of_the_weights(monkeypatch, kind, command):
    for module in bulk, deferred:
        monkeypatch.setattr(module, "PIECE_BYTES", 3 << 12)
    Path("m.tflite").write_bytes(layers(kind, count=1))
    assert main(command.split()) == 0
    size = Path("m.tflite").write_bytes(layers(kind, 1400, count=1))
    tracemalloc.start()
    try:
        assert main(command.split()) == 0
        assert tracemalloc.get_traced_memory()[1] < size / 2
    finally:
        tracemalloc.stop()


@pytest.mark.skipif(not Path("/proc/self/statm").exists(), reason="needs Linux")
def test_the_pages_of_a_mapped_file_are_given_back():
    def resident():
        return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")

    size = Path("m").write_bytes(bytes(32 << 20))
    view, before = files.map_file("m"), resident()
    assert sum(bytes(piece).count(0) for piece in bulk.pieces_of(view)) == size
    assert resident() - before < size / 2


@pytest.mark.parametrize("kind", ["float", "hybrid"])
def test_results_outlive_their_file(kind):
    Path("m.tflite").write_bytes(data := layers(kind))
    model, parts = nntypes.load("m.tflite"), nntypes.compatibility("m.tflite", "1.2").parts
    fixed, outcome = nntypes.fix("m.tflite", "1.1"), nntypes.delegation("m.tflite", "1.1")
    with Path("m.tflite").open("r+b") as stream:
        stream.write(bytes(len(data)))
    assert model == nntypes.loads(data)
    assert outputs(parts[0].model) == outputs(model)
    assert fixed.data == nntypes.fix(data, "1.1").data
    os.truncate("m.tflite", 0)
    assert pickle.loads(pickle.dumps(outcome)) == nntypes.delegation(data, "1.1")


def test_a_model_outlives_the_pool_file_that_dump_made():
    nntypes.dump(model := nntypes.loads(layers()), "m.json")
    loaded, (part,) = nntypes.load("m.json"), nntypes.partition("m.json", "1.2")
    os.truncate(loaded.pools[0].path, 0)
    assert outputs(loaded) == outputs(part.model) == outputs(model)
    nntypes.dump(loaded, "m.json")
    assert outputs(nntypes.load("m.json")) == outputs(model)


def test_a_mapped_file_can_be_its_own_output():
    Path("m.tflite").write_bytes(layers("float"))
    for output in "other.tflite", "m.tflite":
        assert main(["fix", "m.tflite", "--target", "1.1", "-o", output]) == 0
    assert Path("m.tflite").read_bytes() == Path("other.tflite").read_bytes()


def test_a_pool_file_replaces_none_that_another_document_needs():
    first, second = (nntypes.loads(layers(seed=seed)) for seed in (0, 1))
    nntypes.dump(first, "m.json")
    nntypes.dump(first, "m.json")
    assert main(["convert", "m.json", "--to", "1.3", "-o", "kept.json"]) == 0
    assert main(["convert", "m.json", "--to", "1.2", "-o", "m.json"]) == 0
    assert len(names()) == 3
    nntypes.dump(second, "m.json")
    assert outputs(nntypes.load("kept.json")) == outputs(first)
    assert outputs(nntypes.load("m.json")) == outputs(second)


def test_a_document_and_its_pool_file_are_written_both_or_neither(monkeypatch):
    model = nntypes.loads(layers())
    nntypes.dump(model, "m.json")
    pool = Path(nntypes.load("m.json").pools[0].path)
    pool.unlink()
    pool.mkdir()
    Path("m.json").write_text("old")
    with pytest.raises(nntypes.WriteError, match=pool.name):
        nntypes.dump(model, "m.json")
    pool.rmdir()
    replace = Path.replace
    monkeypatch.setattr(
        Path, "replace", lambda draft, to: replace(draft, to / "x" if to.suffix == ".json" else to)
    )
    with pytest.raises(nntypes.WriteError, match=r"m\.json"):
        nntypes.dump(model, "m.json")
    assert (names(), Path("m.json").read_text()) == (["m.json"], "old")


def test_a_document_behind_a_link_opens_by_both_names():
    Path("folder").mkdir()
    Path("link.json").symlink_to("folder/m.json")
    nntypes.dump(model := nntypes.loads(layers()), "link.json")
    assert nntypes.load("link.json") == nntypes.load("folder/m.json") == model


def test_text_that_could_not_be_read_back_is_refused(monkeypatch, capsys):
    Path("m.tflite").write_bytes(layers())
    monkeypatch.setattr(writing, "MAX_FILE_BYTES", 50_000)
    with pytest.raises(nntypes.WriteError, match="write it to a file"):
        nntypes.dumps(nntypes.load("m.tflite"))
    assert main(["convert", "m.tflite", "--lossy", "--to", "1.3"]) == 2
    assert not capsys.readouterr().out
    assert main(["convert", "m.tflite", "--lossy", "--to", "1.3", "-o", "m.json"]) == 0
    assert ".pool with its weights" in capsys.readouterr().out


def test_constants_that_overflow_a_pool_go_into_another(monkeypatch):
    expected = outputs(nntypes.loads(layers()))
    monkeypatch.setattr("nntypes.ir.assembly.MAX_OFFSET", 50_000)
    Path("m.tflite").write_bytes(layers())
    assert main(["convert", "m.tflite", "--lossy", "--to", "1.3", "-o", "m.json"]) == 0
    model = nntypes.load("m.json")
    assert (len(model.pools), outputs(model)) == (3, expected)


def test_only_json_has_a_size_limit(capsys):
    Path("m.tflite").write_bytes(layers())
    Path("m.json").write_text(nntypes.dumps(nntypes.load("m.tflite")))
    for name in names():
        os.truncate(name, limits.MAX_FILE_BYTES + 1)
    assert (main(["check", "m.tflite"]), main(["check", "m.json"])) == (0, 2)
    assert "which nntypes sets for JSON" in capsys.readouterr().err


def test_long_fields_are_read_as_short_ones_are(monkeypatch):
    model = nntypes.loads(layers())
    one_line = json.dumps(json.loads(nntypes.dumps(model)))
    damaged = [one_line[:-1] + ",}", one_line.replace('"data": "', '"data": "?')]

    def errors():
        for text in damaged:
            with pytest.raises(nntypes.FormatError) as caught:
                nntypes.loads(text)
            yield str(caught.value)

    expected = list(errors())
    monkeypatch.setattr(long_fields, "LONG_FIELD", 1000)
    assert len(long_fields.set_aside(one_line.encode())[0]) < len(one_line) / 10
    assert nntypes.loads(one_line) == nntypes.loads(one_line.replace("/", "\\/")) == model
    assert list(errors()) == expected


@pytest.mark.skipif(not litert_process.is_installed(), reason="needs LiteRT")
@pytest.mark.parametrize("kind", ["float", "float16"])
def test_a_file_gives_the_same_in_stages_as_whole(monkeypatch, kind):
    sketch, generator = GraphSketch(), np.random.default_rng(0)
    store = sketch.half if kind == "float16" else sketch.constant
    weights = [store(generator.normal(size=(32, 32))) for _ in range(3)]
    values = [sketch.input(shape=(1, 32))]
    for matrix in *weights, weights[0]:
        values.append(sketch.op("FULLY_CONNECTED", values[-1], matrix, -1))
    file = sketch.file(sketch.op("ADD", values[0], values[-1]), values[2])
    runs = [[generator.standard_normal(shape, np.float32)] for shape in [(1, 32), (3, 5), (2, 32)]]
    stages = []

    def run(part, inputs):
        stages.append(part)
        return litert_process.run_in_litert(part, "BUILTIN_WITHOUT_DEFAULT_DELEGATES", inputs)

    whole = staging.run_in_stages(run, file, runs)
    monkeypatch.setattr(staging, "STAGE_BYTES", 1000)
    np.testing.assert_equal(staging.run_in_stages(run, file, runs), whole)
    assert (len(stages), [each is None for each in whole]) == (1 + 4, [False, True, False])


def test_a_document_moves_with_its_pool_file():
    Path("a").mkdir()
    nntypes.dump(model := nntypes.loads(layers()), "a/m.json")
    shutil.move("a", "b")
    assert main(["convert", "b/m.json", "--to", "1.3", "-o", "elsewhere.json"]) == 0
    shutil.rmtree("b")
    assert outputs(nntypes.load("elsewhere.json")) == outputs(model)
