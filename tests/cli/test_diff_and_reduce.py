import json
import sys
from pathlib import Path

import pytest

import nntypes
from tests.support.shared import ROOT

EDGES, TOO_NEW, CLASSIFIER = (
    ROOT / "examples" / name for name in ("edges.json", "too_new.json", "classifier.tflite")
)


def test_diff_exits_1_for_a_difference(cli):
    assert cli("diff", EDGES, TOO_NEW) == (0, "They are the same graph.\n", "")
    nntypes.dump(nntypes.lower(EDGES, "1.0").model, "old.json")
    status, out, _ = cli(
        "diff", EDGES, "-", "--format", "json", stdin=Path("old.json").read_bytes()
    )
    assert (status, json.loads(out)[0]["kind"], json.loads(out)[0]["subject"]) == (
        1,
        "removed",
        "ABS",
    )


def test_diff_names_the_file_that_it_cannot_read(cli, save):
    status, _, err = cli("diff", EDGES, save("bad.json", "{"))
    assert (status, "bad.json" in err) == (2, True)


def test_reduce_keeps_a_rule(cli):
    assert cli("reduce", TOO_NEW, "-o", "small.json", "--rule", "needs-newer-version").status == 0
    assert [str(op.type) for op in nntypes.load("small.json").main.operations] == ["ABS"]


def test_reduce_keeps_a_commands_exit_status(cli):
    script = (
        "import sys; text = open(sys.argv[1]).read(); sys.exit(3 if 'HARD_SWISH' in text else 4)"
    )
    assert (
        cli(
            "reduce", CLASSIFIER, "-o", "small.json", "--", sys.executable, "-S", "-c", script, "{}"
        ).status
        == 0
    )
    assert [str(op.type) for op in nntypes.load("small.json").main.operations] == ["HARD_SWISH"]


@pytest.mark.parametrize(
    ("arguments", "status", "words"),
    [
        ([], 2, "either --rule"),
        (["--rule", "needs-newer-versio"], 2, 'did you mean "needs-newer-version"'),
        (["--rule", "needs-newer-version"], 1, "nothing to reduce"),
        (["--", "true"], 2, "needs {}"),
        (["--", "no-such-program-anywhere", "{}"], 2, "can't run"),
    ],
)
def test_reduce_says_what_is_wrong_and_writes_nothing(cli, arguments, status, words):
    result = cli("reduce", EDGES, "-o", "small.json", *arguments)
    assert (result.status, words in result.err, Path("small.json").exists()) == (
        status,
        True,
        False,
    )


def test_reduce_does_not_replace_its_input(cli, save):
    name = save("model.json", TOO_NEW.read_text())
    assert cli("reduce", name, "-o", name, "--rule", "needs-newer-version").status == 2
    assert Path(name).read_text() == TOO_NEW.read_text()
