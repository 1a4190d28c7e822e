"""The hook and the manual's example of it, run by pre-commit itself with the installed command."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from tests.support.shared import ROOT

pytest.importorskip("pre_commit")
pytestmark = pytest.mark.skipif(not shutil.which("git"), reason="pre-commit needs git")

MANIFEST = ROOT / ".pre-commit-hooks.yaml"


def pre_commit(folder, *arguments):
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    environment = {**os.environ, "PATH": path, "PRE_COMMIT_HOME": str(folder / ".cache")}
    command = [sys.executable, "-m", "pre_commit", *arguments]
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    return done.returncode, done.stdout


def test_the_manuals_example_passes_good_files_and_stops_a_bad_one(tmp_path):
    (example,) = re.findall(r"```yaml\n(.*?)```", (ROOT / "docs/editors.md").read_text(), re.DOTALL)
    (tmp_path / "example.yaml").write_text(example)
    # It warns of a `rev` that looks like a branch.
    assert pre_commit(tmp_path, "validate-config", "example.yaml") == (0, "")
    assert pre_commit(tmp_path, "validate-manifest", MANIFEST) == (0, "")

    (hook,) = yaml.safe_load(MANIFEST.read_text())
    hook |= yaml.safe_load(example)["repos"][0]["hooks"][0]
    hook |= {"language": "system", "additional_dependencies": [], "require_serial": True}
    config = {"repos": [{"repo": "local", "hooks": [hook]}]}
    (tmp_path / ".pre-commit-config.yaml").write_text(yaml.safe_dump(config))
    shutil.copytree(ROOT / "examples", tmp_path / "models")
    subprocess.run(["git", "init", "-q"], cwd=tmp_path, check=True)

    def run(*names):
        return pre_commit(tmp_path, "run", "--files", *[f"models/{name}" for name in names])

    status, out = run("classifier.tflite", "edges.json", "edges.request.json", "uint8-npu.json")
    assert (status, "Passed" in out) == (0, True)
    status, out = run("segmenter.tflite", "edges.request.json")
    assert (status, "[delegate-fails]" in out) == (1, True)
