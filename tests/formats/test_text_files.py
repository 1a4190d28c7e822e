import pytest

import nntypes

LICENSE = "#\n# Copyright (C) 2018\n#\n\n"
NOT_MODELS = [
    ("--------- beginning of main\n", "logcat"),
    ("03-14 09:26:53.589  4021  4021 E tflite  : NN API returned error 4\n", "logcat"),
    ("2024-03-14 09:26:53.589 4021-4021 tflite   com.example.app   E  failed\n", "logcat"),
    ("E/tflite  ( 4021): failed\n", "logcat"),
    ("W/Manager: failed\n", "logcat"),
    ('Traceback (most recent call last):\n  File "a.py", line 1\nimport x\n', "traceback"),
    ("STARTING!\nLog parameter values verbosely: [0]\n", "benchmark"),
    ("$ adb shell benchmark_model\nINFO: STARTING!\n", "benchmark"),
    ("\x1b[31mERROR: Node number 64 failed to invoke.\x1b[0m\n", "a log"),
    ("[INFO] loading\n", "a log"),
    ("[2024-03-14 09:26:53] loading\n", "a log"),
    ("java.lang.IllegalArgumentException: Internal error\n", "a log"),
    ("NN API returned error ANEURALNETWORKS_BAD_DATA at line 4274", "a log"),
    (LICENSE + 'model = Model()\ni1 = Input("op1", "TENSOR_FLOAT32", "{2}")\n', "ModelBuilder"),
    (LICENSE + 'def test(x):\n  Model().Operation("ADD", x, x, 0).To(y)\n', "ModelBuilder"),
    (LICENSE + "import torch\nmodel = Model()\n", "Python source"),
    ('"""Export."""\n\nfrom tensorflow import lite\n', "Python source"),
    ("#!/usr/bin/env python3\n", "Python source"),
    ('import nntypes\nnntypes.loads({\n    "halVersion": "1.0"})\n', "Python source"),
]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(("text", "words"), NOT_MODELS, ids=range(len(NOT_MODELS)))
def test_a_log_or_a_program_is_named(text, words, encoding):
    with pytest.raises(nntypes.FormatError, match=f"seems to be .*{words}") as raised:
        nntypes.loads(text.replace("\n", "\r\n").encode(encoding))
    assert ("JSON" in str(raised.value), raised.value.line) == (False, None)


@pytest.mark.parametrize(
    ("text", "line", "column"),
    [
        ('{"a": 1,\nERROR: x}', 2, 1),
        (' \n{"name": "NN API returned error"', 2, 32),
        ('# NN API returned error\n{"halVersion": "1.0"}', 1, 1),
        ('/*\nimport this\n*/ {"a": 1}', 1, 1),
        ('INFO: Created a delegate.\n{\n "halVersion": "1.0"}', 1, 1),
        ('[{"a":\nERROR: 1}]', 2, 1),
        ('"halVersion": "1.0"}', 1, 13),
        ("nonsense", 1, 2),
    ],
)
def test_broken_json_keeps_its_place(text, line, column):
    with pytest.raises(nntypes.FormatError) as raised:
        nntypes.loads(text.encode())
    error = raised.value
    assert (error.line, error.column) == (line, column)
    assert error.message == f"line {line}, column {column}: {error.reason}"
