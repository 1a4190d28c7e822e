"""The package as others get it: built, installed somewhere else, and type-checked from outside."""

import os
import shutil
import subprocess
import sys
import sysconfig

import pytest

from tests.support.checkout import without_symlinks
from tests.support.shared import ROOT

SCRIPT = """
import numpy as np
import nntypes
from nntypes.hal import v1_0, v1_3

def oldest_only(model: v1_0.Model) -> int:
    return len(model.operands)

model = nntypes.load("model.json")
newer: v1_3.Model = nntypes.convert_to_v1_3(model)
operands: list[v1_0.Operand] = nntypes.convert_to_v1_0(newer.main.operands)
status: v1_0.ErrorStatus = nntypes.convert_to_v1_0(v1_3.ErrorStatus.NONE)
level: int | None = nntypes.validate(nntypes.convert(newer, "fl5"), shapes=True).feature_level
lowered = nntypes.lower(newer, nntypes.HalVersion.V1_0)
outputs = nntypes.run(lowered.model, lowered.convert_inputs([np.zeros(1, np.float32)]))
builder = nntypes.ModelBuilder()
builder.output(builder.op("ADD", builder.input([1]), outputs[0], activation="relu"))
oldest_only(nntypes.convert_to_v1_0(builder.finish()))
oldest_only(newer)  # type: ignore[arg-type]
newer.pools = ()  # type: ignore[misc]
"""


def python(*arguments, cwd, path=""):
    environment = {**os.environ, "PYTHONPATH": str(path)}
    done = subprocess.run(
        [sys.executable, *map(str, arguments)],
        cwd=cwd,
        env=environment,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def wheel_from_sdist(folder):
    python("-m", "hatchling", "build", "-t", "sdist", "-d", folder, cwd=ROOT)
    (sdist,) = folder.glob("*.tar.gz")
    python("-m", "pip", "wheel", "--no-deps", "--no-build-isolation", sdist, cwd=folder)
    return next(folder.glob("*.whl"))


def git_url(folder):
    if not (ROOT / ".git").exists():
        pytest.skip("this is no git checkout")
    return f"git+{ROOT.as_uri()}"


@pytest.mark.parametrize("source", [wheel_from_sdist, git_url])
def test_an_install_works_from_another_folder(source, tmp_path):
    site, work = tmp_path / "site", tmp_path / "work"
    work.mkdir()
    options = "--no-deps", "--no-build-isolation", "--target", site
    python("-m", "pip", "install", *options, source(tmp_path), cwd=work)
    assert {path.name for path in site.glob("*/") if "dist-info" not in path.name} == {
        "bin",
        "nntypes",
    }
    home = python("-c", "import nntypes.validation as v; print(v.__file__)", cwd=work, path=site)
    assert home.startswith(str(site))

    command = site / "bin/nntypes"
    python(
        command,
        "convert",
        ROOT / "examples/edges.json",
        "--to",
        "1.3",
        "-o",
        "m.json",
        cwd=work,
        path=site,
    )
    assert python(command, "check", "m.json", cwd=work, path=site).startswith("m.json: ok")
    if source is wheel_from_sdist:
        (work / "script.py").write_text(SCRIPT)
        assert "Success" in python("-m", "mypy", "--strict", "script.py", cwd=work, path=site)


@pytest.mark.parametrize("target", ["editable", "wheel"])
def test_a_checkout_without_symlinks_works(target, tmp_path):
    checkout, site = without_symlinks(tmp_path / "checkout"), tmp_path / "site"
    build = f"import hatchling.build as b; print(b.build_{target}({str(tmp_path)!r}))"
    wheel = tmp_path / python("-c", build, cwd=checkout).strip()
    shutil.unpack_archive(wheel, site, "zip")
    # Without -S, the .pth file of this checkout's own install would come first.
    folders = [str(site), *map(sysconfig.get_path, ("purelib", "platlib"))]
    script = (
        f"import site, sys; [site.addsitedir(folder) for folder in {folders}]; import nntypes;"
        "assert nntypes.validate(nntypes.load(sys.argv[1])).ok; print(nntypes.validation.__file__)"
    )
    home = python("-S", "-c", script, ROOT / "examples/edges.json", cwd=tmp_path)
    assert home.startswith(str(checkout if target == "editable" else site))
