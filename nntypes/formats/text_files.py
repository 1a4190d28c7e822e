"""Naming the text that people pass for a model by mistake: a log, or a program's source."""

import json
import re

_LOOKED_AT = 1 << 14
_FIND_THE_CAUSE = "`nntypes compat MODEL.tflite --target android-10`"
_A_LOG = (
    f"and not a model; pass the model that it is about, as in {_FIND_THE_CAUSE}. `nntypes explain "
    "ANEURALNETWORKS_BAD_DATA` says what such a code in a log means"
)

# The first that matches wins: a traceback quotes source, and a test's specification is Python.
_KINDS = {
    r"^Traceback \(most recent call last\)|^ +File \".*\", line \d+": (
        f"a Python traceback {_A_LOG}"
    ),
    r"\.Operation\(\s*[\"'][A-Z]|^\w+ *= *(?:Input|Output)\(\"\w+\", *\(?\"TENSOR_": (
        "one of Android's test specifications (.mod.py), which is Python and not a model; build "
        "its operations with nntypes.ModelBuilder, and save them with nntypes.dump"
    ),
    r"^(?:import [\w.]+(?: as \w+|, .*)? *(?:[#;].*)?$|from [\w.]+ import |def \w+\(|class \w+[(:])"
    r"|\A#!.*python|^[\w.]+ = [\w.]+\(|^print\(": (
        "Python source and not a model; run it to export the model, and pass the file that it "
        "writes, such as a .tflite file"
    ),
    r"^-+ beginning of \w+|^(?:\d{4}-)?\d\d-\d\d \d\d:\d\d:\d\d\.\d{3}\s.{0,100}\s[VDIWEF][ /]"
    r"|^[VDIWEF]/[^\s:(]+ *(?:\( *\d+\))?:": f"a log from logcat {_A_LOG}",
    r"^(?:INFO: )?(?:STARTING!|Inference timings in us|Running benchmark for)": (
        f"a benchmark's output {_A_LOG}"
    ),
    r"^\[?(?:VERBOSE|DEBUG|INFO|WARN(?:ING)?|ERROR|FATAL)[:\] ]|^\[?\d{4}-\d\d-\d\d[ T]\d\d:\d\d"
    r"|^[IWEF]\d{4} \d\d:|^(?:Caused by: )?[\w.]+(?:Exception|Error): |^[ \t]+at [\w.$<>]+\("
    r"|NN ?API returned error": f"a log {_A_LOG}",
}
_COLOUR = r"\x1b\[[\d;]*m"
# JSON is told its own fault even if comments, or a line of a program's output, come before it.
_JSON = (
    r"\A(?:\s|(?:#|//).*+|/\*(?s:.*?)\*/)*+(?:\{|\[\s*[\[{\"])|^\{\s*\"(?:halVersion|\$schema)\""
)


def describe_text(data: bytes) -> str | None:
    """What a file is and what to do about it, if it is a log or Python; None if it may be JSON."""
    if data.startswith(b"{"):
        return None
    start = bytes(data[:_LOOKED_AT])
    text = start.decode(json.detect_encoding(start), errors="replace")
    text = re.sub(_COLOUR, "", text).replace("\r", "")
    if "\0" in text or re.search(_JSON, text, re.MULTILINE):
        return None
    return next(
        (kind for sign, kind in _KINDS.items() if re.search(sign, text, re.MULTILINE)), None
    )
