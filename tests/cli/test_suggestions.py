"""Every command that some output suggests is run as it was printed."""

import re
import shlex
import shutil
import subprocess
from argparse import Namespace
from pathlib import Path

import pytest

from nntypes.cli import suggestions
from nntypes.cli.arguments import parse
from nntypes.reports.reference import RULES
from tests.support import samples
from tests.support.shared import ROOT

_NAMES = "check|compat|convert|explain|fix|run|schema|show"
SHAPE = ["--input-shape", "0=2,2,2,3"]


def suggested(text):
    pattern = rf"`nntypes ((?:{_NAMES})\b[^`]*)`|(?:^ +|: )nntypes ((?:{_NAMES}) .*)$"
    return [shlex.split(a or b) for a, b in re.findall(pattern, text, re.MULTILINE)]


@pytest.mark.parametrize(
    ("path", "arguments", "expected"),
    [
        (samples.QUANTIZE_ON_9, ["check"], {"convert": 0, "compat": 0}),
        (samples.QUANTIZE_ON_9, ["compat", "--target", "1.1"], {}),
        (samples.QUANTIZE_ON_9, ["compat", "--target", "1.1", "--lossy"], {"convert": 0}),
        (ROOT / "examples/too_new.json", ["compat"], {"convert": 0}),
        (samples.SEGMENTER, ["compat", "--target", "android-10"], {"fix": 0, "convert": 0}),
        (samples.UNEVEN_SPLIT, ["compat", "--target", "api-28"], {"fix": 0, "convert": 0}),
        (samples.FIVE_PARTITIONS, ["compat", "--target", "1.3"], {}),
        (samples.FIVE_PARTITIONS, ["run", "--random"], {"compat": 1}),
        (samples.TWO_SIGNATURES, ["check"], {"compat": 1}),
        (samples.OPEN_BATCH, ["compat", "--target", "1.0", *SHAPE], {"fix": 0, "convert": 0}),
        (samples.OPEN_BATCH, ["convert", "--to", "1.0", *SHAPE], {"convert": 0, "fix": 0}),
        (samples.ONNX_OPEN_BATCH, ["compat", "--target", "1.2"], {"fix": 0}),
    ],
    ids=range(12),
)
def test_it_works_as_printed(cli, path, arguments, expected):
    name = shutil.copy(path, f"./-it's my $model{path.suffix}")
    _, out, err = cli(*arguments, name)
    assert {words[0]: cli(*words).status for words in suggested(out + err)} == expected


def test_advice_for_a_driver_without_int8_can_be_followed(cli):
    shutil.copy(samples.NPU, "my npu.json")
    out = cli("compat", samples.INT8_INSIDE, "--target", "my npu.json").out
    assert "Quantize to uint8" not in out
    assert {cli(*words).status for words in suggested(out)} == {0}


def test_a_suggested_output_replaces_no_file(cli):
    Path("too_new-1.2.json").write_text("mine")
    convert, _ = suggested(cli("check", ROOT / "examples/too_new.json").out)
    assert (cli(*convert).status, Path("too_new-1.2.json").read_text()) == (0, "mine")


def test_the_commands_in_explanations_lack_nothing_but_the_file(cli):
    texts = [rule.summary for rule in RULES.values()]
    texts += [cli("explain", topic).out for topic in ("BAD_DATA", "dynamic-tensors")]
    commands = [words for text in texts for words in suggested(text)]
    assert len(commands) > 3
    for words in commands:
        assert parse(words).command == words[0]


@pytest.mark.skipif(not shutil.which("bash"), reason="needs a shell")
@pytest.mark.parametrize(
    "name", ["a b.json", "`x` $(y) 'z\".json", "new\nline\x1b.json", "\udcff.json"], ids=range(4)
)
def test_a_shell_reads_the_name_back(name):
    options = Namespace(input_shapes=None, signature=None, allow_outside_paths=False)
    command = suggestions.command("show", name, options)
    script = f'nntypes() {{ printf %s "$2"; }}; {command}'
    printed = subprocess.run(["bash", "-c", script], capture_output=True, check=True).stdout
    assert (command.isprintable(), printed.decode(errors="surrogateescape")) == (True, name)
