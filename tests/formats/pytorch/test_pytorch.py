import io
import pickle
import random
import struct
import zipfile

import numpy as np
import pytest

import nntypes
from tests.support import model_files
from tests.support.documents import found
from tests.support.shared import shared_path


def words(*numbers):
    return struct.pack(f"<{len(numbers)}i", *numbers)


# x + w, where x is [?, 3] and w is the first weight.
BLOB = b"".join(
    [
        words(1, 4, 2, 1, 1, 1),
        *(
            struct.pack("<iifi", code, rank, 0, 0)
            for code, rank in ((3, 2), (3, 2), (1, 0), (3, 2))
        ),
        words(1, 2, 12, 2, 0, 4),
        words(0, 3, 1),
        words(0, 3, 2, 3, 0, 3),
        words(0, 0, 24, 0),
        words(0, 1, 2, 3, 0, 3),
    ]
)


def text(string):
    return pickle.BINUNICODE + struct.pack("<I", len(string)) + string.encode()


def ints(*numbers):
    return b"".join(pickle.BININT + words(number) for number in numbers)


def pickled_tensor(kind, key, shape, strides):
    storage = b"(" + text("storage") + f"ctorch\n{kind}Storage\n".encode() + text(key) + b"tQ"
    arguments = storage + ints(0) + b"(" + ints(*shape) + b"t(" + ints(*strides) + b"t"
    return b"ctorch._utils\n_rebuild_tensor_v2\n(" + arguments + b"tR"


def module(blob=BLOB, weight=((2, 3), (1, 2)), key="ser_model"):
    fields = text(key) + pickled_tensor("Int", "0", [len(blob) // 4], [1])
    fields += text("weights") + b"](" + pickled_tensor("Float", "1", *weight) + b"e"
    return b"\x80\x02c__torch__\nNnapiModule\n)\x81}(" + fields + b"ub."


def archive(blob=BLOB, pickled=None, **entries):
    entries = {"0": blob, "1": np.arange(6, dtype=np.float32).tobytes(), **entries}
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w", zipfile.ZIP_DEFLATED) as zipped:
        zipped.writestr("model/data.pkl", pickled or module(blob))
        for key, data in entries.items():
            zipped.writestr(f"model/data/{key}", data)
    return stream.getvalue()


def test_open_sizes_stay_unknown_and_strided_weights_are_laid_out():
    model = nntypes.loads(archive())
    assert model.main.operands[0].dimensions == (0, 3)
    (result,) = nntypes.run(model, [np.zeros((1, 3), np.float32)])
    assert result.tolist() == [[0, 2, 4], [1, 3, 5]]


@pytest.mark.parametrize(("flag", "relaxed"), [("True", True), ("False", False)])
def test_a_frozen_module_has_its_relax_flag_in_its_code(flag, relaxed):
    stream = io.BytesIO(archive())
    with zipfile.ZipFile(stream, "a") as zipped:
        call = f"      _10 = (comp1).init2(ser_model, weights0, 2, {flag}, )\n"
        zipped.writestr("model/code/__torch__/prepare.py", call)
    assert nntypes.loads(stream.getvalue()).relax_computation_float32_to_float16 is relaxed


def test_a_frozen_export_keeps_its_relax_flag():
    model = nntypes.load(shared_path("faults/frozen_export_loses_relax_flag.ptl"))
    assert model.relax_computation_float32_to_float16


def test_input_shapes_fix_open_sizes():
    model = nntypes.loads(archive(), input_shapes={0: [2, 3]})
    assert model.main.operands[0].dimensions == (2, 3)
    with pytest.raises(nntypes.FormatError, match='no signature "decode"'):
        nntypes.loads(archive(), signature="decode")


def test_nothing_that_a_file_names_is_run(tmp_path):
    call = b"cos\nmkdir\n" + text(str(tmp_path / "made")) + b"\x85R"
    model = nntypes.loads(archive(pickled=b"\x80\x02" + call + module()[2:]))
    assert nntypes.validate(model).ok
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (archive(pickled=module(key="other")), "no NNAPI model.*convert_model_to_nnapi"),
        (archive(pickled=module()[:-1] + module()[2:]), "holds 2 NNAPI models"),
        (archive(pickled=module()[:50]), "pickle is damaged"),
        (archive(pickled=module(weight=((2, 4), (4, 1)))), "outside its storage"),
        (archive(pickled=module(weight=((2**30, 3), (0, 0)))), "expands"),
        (archive(**{"1": bytes(2**25)}), "expands"),
        (archive(BLOB[:-8]), "ends before its tables"),
        (archive(words(2) + BLOB[4:]), "format 2"),
        (archive(BLOB[:-4] + words(9)), "names operand 9"),
        (archive()[:-30], "truncated or corrupt"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_says_what_is_wrong(data, cause):
    with pytest.raises(nntypes.FormatError, match=cause):
        nntypes.loads(data)


def mutated(data, draw):
    data = bytearray(data)
    for _ in range(draw.randint(1, 3)):
        data[draw.randrange(len(data))] = draw.choice([0, 1, 127, 255, draw.randrange(256)])
    return bytes(data)


def test_mutations_raise_only_our_errors():
    draw, loaded = random.Random(0), 0
    for _ in range(800):
        for data in (
            mutated(archive(), draw),
            archive(mutated(BLOB, draw)),
            archive(pickled=mutated(module(), draw)),
        ):
            try:
                model = nntypes.loads(data)
            except nntypes.FormatError:
                continue
            nntypes.compatibility(model)
            assert nntypes.loads(nntypes.dumps(model)) == model
            loaded += 1
    assert 200 < loaded < 2000


BROKEN = {
    "rank5_sigmoid": ("argument-rank", "main.operations[0].inputs[0]"),
    "cat_negative_axis": ("fails-to-run", "main.operations[0].inputs[2]"),
}


@pytest.mark.parametrize("name", model_files.TORCH_MODELS)
def test_real_exports(name):
    model = nntypes.load(model_files.model_path(name))
    assert nntypes.loads(nntypes.dumps(model)) == model
    assert found(nntypes.validate(model, shapes=True)) == ([BROKEN[name]] if name in BROKEN else [])
    if name not in BROKEN:
        model_files.assert_matches(name, nntypes.run(model, model_files.stored_run(name).inputs))


def test_pt_and_ptl_hold_the_same_model():
    first, second = (
        nntypes.load(model_files.model_path("convnet_nhwc", s)) for s in (".pt", ".ptl")
    )
    assert first == second
