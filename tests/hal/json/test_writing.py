import errno
import json
import os
import random
import struct

import pytest

import nntypes
from tests.support import documents
from tests.support.documents import DELETE, VERSIONS, edited, load, tiny


@pytest.mark.parametrize("version", VERSIONS)
def test_documents_survive_a_round_trip(version):
    model, request = load(tiny(version)), documents.load_request(documents.tiny_request(version))
    assert nntypes.loads(nntypes.dumps(model)) == model
    assert nntypes.loads_request(nntypes.dumps(request)) == request
    if version not in documents.FLAT:
        desc = documents.load_memory_desc(documents.tiny_memory_desc(version))
        assert nntypes.loads_memory_desc(nntypes.dumps(desc)) == desc


@pytest.mark.parametrize("version", VERSIONS)
def test_random_models_reload(version):
    for seed in range(VERSIONS.index(version), 120, len(VERSIONS)):
        model = nntypes.random_model(version, seed=seed, size=5)
        assert nntypes.loads(nntypes.dumps(model)) == model
        # A readable document does not say where its constants lie, so its results are compared.
        reloaded, inputs = (
            nntypes.loads(nntypes.dumps(model, readable=True)),
            nntypes.random_inputs(model),
        )
        before, after = (
            [array.tobytes() for array in nntypes.run(each, inputs)] for each in (model, reloaded)
        )
        assert after == before


def test_one_operand_a_line_with_names_and_without_defaults():
    lines = nntypes.dumps(load(tiny("1.0"))).splitlines()
    assert lines[:4] == [
        "{",
        '  "halVersion": "1.0",',
        '  "operands": [',
        '    {"type":"TENSOR_FLOAT32","dimensions":[2],"lifetime":"MODEL_INPUT","numberOfConsumers":1},',
    ]


def test_scales_are_written_short_and_read_back_exactly():
    draw = random.Random(0)
    scales = [
        struct.unpack("<f", struct.pack("<I", draw.randrange(0x7F800000)))[0] for _ in range(2000)
    ]
    scales = [0.1, 3.4028235e38, 1e-45, *scales]
    params = {"channelQuant": {"scales": scales, "channelDim": 0}}
    model = load(edited(tiny(), {"main.operands.0.extraParams": params}))
    assert '"scales":[0.1,' in nntypes.dumps(model)
    assert nntypes.loads(nntypes.dumps(model)) == model


@pytest.fixture
def pooled(tmp_path):
    """The path of a model whose pool is a file beside it."""
    (tmp_path / "a").mkdir()
    (tmp_path / "a/weights.bin").write_bytes(struct.pack("<2f", 1, -10))
    path = tmp_path / "a/model.json"
    path.write_text(
        json.dumps(edited(tiny(), {"pools.0.data": DELETE, "pools.0.path": "weights.bin"}))
    )
    return path


def test_a_path_is_kept_only_where_it_still_resolves(pooled, tmp_path):
    model = nntypes.convert(nntypes.load(pooled), "aidl-1")
    nntypes.dump(model, tmp_path / "a/copy.json")
    nntypes.dump(model, tmp_path / "moved.json")
    assert nntypes.load(tmp_path / "a/copy.json").pools[0].path == "weights.bin"
    assert nntypes.load(tmp_path / "moved.json") == nntypes.loads(nntypes.dumps(model))
    assert nntypes.load(tmp_path / "moved.json").pools[0].data == struct.pack("<2f", 1, -10)


def test_writing_over_a_pools_file_embeds_it_first(pooled):
    nntypes.dump(nntypes.load(pooled), pooled.with_name("weights.bin"))
    assert nntypes.load(pooled.with_name("weights.bin")) == load(tiny())


def test_a_missing_pool_file_is_not_silently_dropped(pooled):
    pooled.with_name("weights.bin").unlink()
    with pytest.raises(nntypes.FormatError, match=r"weights\.bin"):
        nntypes.dumps(nntypes.load(pooled))


@pytest.mark.parametrize("way", ["relative", "absolute", "link"])
def test_a_path_may_lead_outside_only_if_allowed(pooled, tmp_path, way):
    secret = tmp_path / "secret.bin"
    secret.write_bytes(b"12345678")
    pooled.with_name("link").symlink_to(secret)
    path = {"relative": "../secret.bin", "absolute": str(secret), "link": "link"}[way]
    pooled.write_text(json.dumps(edited(json.loads(pooled.read_text()), {"pools.0.path": path})))
    model = nntypes.load(pooled)
    assert nntypes.validate(model, shapes=True).ok
    for use in (nntypes.dumps, nntypes.prepare):
        with pytest.raises(nntypes.Error, match="outside the document's folder"):
            use(model)
    assert nntypes.load(pooled, allow_outside_paths=True).pools[0].contents() == b"12345678"


def test_text_has_no_folder_unless_it_is_given_one(pooled, monkeypatch):
    monkeypatch.chdir(pooled.parent)
    with pytest.raises(nntypes.FormatError, match="no folder"):
        nntypes.loads(pooled.read_text()).pools[0].contents()
    assert len(nntypes.loads(pooled.read_text(), folder=".").pools[0].contents()) == 8


@pytest.mark.parametrize("fault", [OSError(errno.ENOSPC, "No space left"), KeyboardInterrupt()])
def test_a_failed_write_leaves_the_old_file_and_no_other(tmp_path, monkeypatch, fault):
    def fail(descriptor):
        raise fault

    path = tmp_path / "model.json"
    path.write_text("old")
    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises((nntypes.WriteError, KeyboardInterrupt)):
        nntypes.dump(load(tiny()), path)
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [("model.json", "old")]


def test_writing_keeps_a_link_and_a_files_mode(tmp_path):
    real, link = tmp_path / "real.json", tmp_path / "link.json"
    real.touch(0o600)
    link.symlink_to(real)
    nntypes.dump(load(tiny()), link)
    assert link.is_symlink()
    assert (nntypes.load(real), real.stat().st_mode & 0o777) == (load(tiny()), 0o600)


def test_an_absolute_path_is_embedded_where_it_would_lead_outside(pooled, tmp_path):
    path = {"pools.0.path": str(pooled.with_name("weights.bin"))}
    pooled.write_text(json.dumps(edited(json.loads(pooled.read_text()), path)))
    (tmp_path / "b").mkdir()
    nntypes.dump(nntypes.load(pooled), tmp_path / "b/model.json")
    assert nntypes.load(tmp_path / "b/model.json") == load(tiny())


@pytest.mark.parametrize("spoil", [lambda file: file.unlink(), lambda file: file.write_bytes(b"1")])
def test_shapes_warn_of_a_file_that_cannot_supply_its_pool(pooled, spoil):
    spoil(pooled.with_name("weights.bin"))
    report = nntypes.validate(nntypes.load(pooled), shapes=True)
    assert (report.ok, documents.found(report)) == (True, [("pool-contents", "pools[0].path")])


def test_a_folders_name_is_not_taken_for_a_files(tmp_path):
    with pytest.raises(nntypes.WriteError):
        nntypes.dump(load(tiny()), f"{tmp_path}/new/")
    assert not list(tmp_path.iterdir())
