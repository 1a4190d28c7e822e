"""A file that is read and written loses nothing, and means the same to LiteRT."""

import io
import mmap
import struct
import zipfile

import numpy as np
import pytest

import nntypes
from nntypes.formats.tflite.format.reader import read_file
from nntypes.formats.tflite.format.records import Metadata, options_of
from nntypes.formats.tflite.format.writer import file_pieces, write_file
from tests.formats.tflite.format.bindings import flatbuffers, meaning, schema
from tests.formats.tflite.format.rich_file import RICH_FILE, WEIGHTS, with_zip
from tests.support.tflite_records import Sketch, delegate_cases, interpreter, model_paths


def adder():
    sketch = Sketch()
    sketch.op("ADD", sketch.input([3]), np.float32([1, 2, 3]))
    return sketch.file()


def outputs(data, feeds=()):
    run = interpreter(data)
    run.allocate_tensors()
    for position, found in enumerate(run.get_input_details()):
        numbers = np.random.default_rng(position).integers(0, 2, found["shape"])
        if str(position) in feeds:
            numbers = np.reshape(feeds[str(position)], found["shape"])
        run.set_tensor(found["index"], numbers.astype(found["dtype"]))
    run.invoke()
    return [run.get_tensor(found["index"]).tobytes() for found in run.get_output_details()]


@pytest.mark.parametrize("weights_outside", [False, True])
def test_every_record_comes_back(weights_outside):
    file = RICH_FILE._replace(weights_outside=weights_outside)
    data = write_file(file)
    back = read_file(data)
    assert back._replace(buffers=()) == file._replace(buffers=())
    assert back.subgraphs[0].tensors[5].name.stored == b"caf\xe9"
    assert (
        back.subgraphs[0].operators[4].options.stored
        == file.subgraphs[0].operators[4].options.stored
    )
    assert back.buffers[1] == b"old metadata"
    assert write_file(back) == data


@pytest.mark.parametrize("weights_outside", [False, True])
def test_weights_are_aligned_stored_once_and_not_copied(weights_outside):
    file = RICH_FILE._replace(weights_outside=weights_outside)
    assert sum(piece is WEIGHTS for piece in file_pieces(file)) == 1
    data = write_file(file)
    base = np.frombuffer(data, np.uint8).ctypes.data
    starts = [np.frombuffer(b, np.uint8).ctypes.data - base for b in read_file(data).buffers if b]
    assert len(starts) == 6
    assert not any(start % 16 for start in starts)


def test_what_follows_the_flatbuffer_is_where_the_bindings_look():
    data = write_file(RICH_FILE._replace(weights_outside=True))
    model = schema.ModelT.InitFromPackedBuf(data, 0)
    custom, weights = (
        model.subgraphs[0].operators[1],
        model.buffers[model.subgraphs[0].tensors[2].buffer],
    )
    assert (
        data[custom.largeCustomOptionsOffset :][: custom.largeCustomOptionsSize]
        == bytes(range(250)) * 5
    )
    assert data[weights.offset :][: weights.size] == WEIGHTS
    assert model.buffers[model.metadata[0].buffer].data.tobytes() == b"1.5.0"


def test_a_view_of_an_array_is_stored_whole():
    sketch = Sketch()
    sketch.op("NEG", sketch.tensor([2, 3], data=np.ones((2, 3), np.float32).data))
    assert outputs(write_file(sketch.file())) == [np.full(6, -1, np.float32).tobytes()]


def test_an_option_that_the_schema_lacks_is_not_dropped():
    with pytest.raises(KeyError, match="CONV_2D has no option stride"):
        options_of("CONV_2D", stride=2)


def test_real_models_mean_the_same():
    for path in model_paths():
        data = path.read_bytes()
        written = write_file(read_file(data))
        assert meaning(written) == meaning(data), path.name
        # LiteRT lacks MediaPipe's own operator.
        if b"Convolution2DTransposeBias" not in data:
            assert outputs(written) == outputs(data), path.name


def test_the_delegates_cases_mean_the_same():
    for case in delegate_cases():
        data = case["tflite"]
        file = read_file(data)
        assert meaning(write_file(file)) == meaning(data), case["id"]
        # This also has LiteRT verify the flatbuffer's offsets and alignment.
        interpreter(write_file(file._replace(weights_outside=True))).allocate_tensors()


@pytest.mark.parametrize("absolute", [True, False])
@pytest.mark.parametrize("length", [0, 9000])
def test_an_appended_zip_opens_after_the_model_changes_length(absolute, length):
    file = read_file(with_zip(write_file(adder()._replace(description="d" * 3000)), absolute))
    data = write_file(file._replace(description="d" * length))
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        assert archive.read("labels.txt") == b"cat\ndog\n"
        assert archive.read("größe.txt") == b"x" * 500
        assert archive.comment == b"packed"
    # Python's reader forgives offsets that have all shifted. TFLite Support's for Java does not.
    (directory,) = struct.unpack_from("<I", data, data.rindex(b"PK\5\6") + 16)
    assert data[directory:].startswith(b"PK\1\2")
    assert data[struct.unpack_from("<I", data, directory + 42)[0] :].startswith(b"PK\3\4")
    assert outputs(data) == outputs(write_file(adder()))
    assert write_file(read_file(data)) == data


def test_the_packed_files_of_real_models_survive():
    def packed(data):
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            return {name: archive.read(name) for name in archive.namelist()}

    models = [path.read_bytes() for path in model_paths() if zipfile.is_zipfile(path)]
    assert models
    for data in models:
        assert packed(write_file(read_file(data))) == packed(data)


def test_a_damaged_zip_is_refused_and_other_trailing_bytes_are_kept():
    data = write_file(adder())
    assert write_file(read_file(data + b"signed by us")).endswith(b"signed by us")
    with pytest.raises(nntypes.ConversionError, match=r"zip .* is damaged"):
        write_file(read_file(with_zip(data, True).replace(b"PK\1\2", b"PK\0\0")))


def test_a_file_above_2_gib_runs_in_litert(tmp_path):
    # Neither the memory nor the file's hole is ever touched.
    huge = memoryview(mmap.mmap(-1, 2**31 + 16))
    sketch = Sketch()
    sketch.tensor([2**27 + 1, 4], data=huge)
    sketch.op("ADD", sketch.input([3]), np.float32([1, 2, 3]))
    appendix = with_zip(b"", False)
    path = tmp_path / "huge.tflite"
    with path.open("wb") as stream:
        for piece in file_pieces(sketch.file()._replace(appendix=appendix)):
            stream.seek(len(piece), io.SEEK_CUR) if piece is huge else stream.write(piece)
    assert outputs(path) == outputs(write_file(adder()))
    with zipfile.ZipFile(path) as archive:
        assert archive.read("labels.txt") == b"cat\ndog\n"
    with path.open("rb") as stream:
        back = read_file(mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ))
    assert back.weights_outside
    assert len(back.subgraphs[0].tensors[0].data) == len(huge)
    assert (
        zipfile.ZipFile(io.BytesIO(write_file(adder()._replace(appendix=back.appendix)))).testzip()
        is None
    )
    with pytest.raises(nntypes.ConversionError, match="must fit in 2 GiB"):
        file_pieces(adder()._replace(metadata=[Metadata("huge", huge)]))


def newer_file(options_type, options_fields):
    """An ADD whose options are of some kind, and have so many fields."""
    model = schema.ModelT.InitFromPackedBuf(write_file(adder()), 0)

    class Options:
        def Pack(self, builder: flatbuffers.Builder):
            builder.StartObject(options_fields)
            builder.PrependInt8Slot(options_fields - 1, 1, 0)
            return builder.EndObject()

    operator = model.subgraphs[0].operators[0]
    operator.builtinOptionsType, operator.builtinOptions = options_type, Options()
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), b"TFL3")
    return read_file(builder.Output())


@pytest.mark.parametrize(
    ("options_type", "fields", "lost"),
    [(11, 3, "field 2 of AddOptions"), (200, 1, "kind 200 of Operator.builtin_options")],
)
def test_a_newer_file_is_read_but_not_written(options_type, fields, lost):
    file = newer_file(options_type, fields)
    assert file.subgraphs[0].operators[0].options["fused_activation_function"] == "NONE"
    with pytest.raises(nntypes.ConversionError, match=f"would lose {lost}"):
        write_file(file)
