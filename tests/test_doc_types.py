"""Every Python example of the README and the docs passes strict mypy and strict pyright.

Each page becomes one script whose lines have the page's numbers, so a failure names its place.
"""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.checkout import as_installed
from tests.support.shared import ROOT

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]

# Checked with the pages: the types that callers rely on, and mistakes that must be caught. Both
# checkers report an ignore that is not needed.
PROMISES = """
from typing import assert_type
import numpy as np
import pydantic
import nntypes
from nntypes.hal import aidl, canonical, v1_0, v1_1, v1_2, v1_3

class Job(pydantic.BaseModel):
    model: nntypes.AnyModel

model = Job(model=nntypes.load("model.json")).model
assert_type(nntypes.convert_to_v1_3(model), v1_3.Model)
assert_type(nntypes.convertToV1_0(model.main.operands), list[v1_0.Operand])
assert_type(nntypes.convert(model, "1.1"), v1_1.Model)
assert_type(nntypes.convert("model.json", nntypes.HalVersion.AIDL_2), aidl.Model)
assert_type(nntypes.convert(model, str(1.1)), nntypes.ModelBase)
assert_type(nntypes.convert(model.main.operands[0], "1.1"), nntypes.OperandBase)
assert_type(nntypes.convert_to_v1_2(b""), v1_2.Model)
assert_type(nntypes.lower("model.json", "android-10").model, v1_2.Model)
assert_type(nntypes.lower(model, "npu.json").model, nntypes.ModelBase)
lowered: nntypes.Lowered = nntypes.lower(model, "1.0")
assert_type(nntypes.edit("model.json").finish("1.3"), v1_3.Model)
assert_type(nntypes.edit(model).finish(), canonical.Model)
assert_type(nntypes.validate(model="model.json", shapes=True), nntypes.Report)
assert_type(nntypes.introduced_in("ADD"), nntypes.HalVersion)
assert_type(nntypes.introduced_in("ADD", "int8"), nntypes.HalVersion | None)
assert_type(nntypes.HalVersion(29) < 30, bool)
assert_type(nntypes.OperationType("ADD").value, int)
nntypes.validate(model, shape=True)  # type: ignore
nntypes.validate(3)  # type: ignore
operand = v1_2.Operand(type="TENSOR_FLOAT16", dimensions=[np.int64(2)], lifetime="MODEL_INPUT")
assert_type(operand.dimensions, tuple[int, ...])
assert_type(operand.model_copy(update={"dimensions": [3]}), v1_2.Operand)
relu = v1_2.Operation(type="RELU", inputs=[0], outputs=[1])
v1_2.Model(operands=[operand], operations=[relu], input_indexes=[0], output_indexes=range(1))
aidl.Request(hal_version="aidl-2", inputs=[], outputs=[], pools=[aidl.MemoryToken(token=1)])
def first_input(call: nntypes.KernelCall) -> "np.typing.NDArray[np.generic]":
    return call.inputs[0].array
by_name = {("com.example.ops", 1): first_input}
nntypes.prepare(model, kernels=by_name)
v1_0.Model(operands=[operand], operations=[], input_indexes=[], output_indexes=[])  # type: ignore
v1_0.Operand(type="INT32", lifetime="NO_VALUE", extra_params=None)  # type: ignore
limits = nntypes.OperationSupport(types=["TENSOR_FLOAT32"], constant=["filter"])
nntypes.DriverProfile(hal_version="1.2", operations={"CONV_2D": limits, "ADD": {"constant": ["b"]}})
graph = nntypes.edit(model)
graph.subgraph(graph.nodes[0].arguments["body"])
assert_type(graph.nodes[0]["filter"], nntypes.ir.Value)
assert_type(graph.nodes[0].integer("stride_width"), int | None)
v1_2.Operand(type="INT32")  # type: ignore
operand.scale = 1.0  # type: ignore
"""

PYRIGHT = {
    "typeCheckingMode": "strict",
    "reportUnnecessaryTypeIgnoreComment": True,
    "reportUnusedExpression": False,  # That is how a prompt shows a value.
    "reportDuplicateImport": False,  # A page is checked as one script, but a block may stand alone.
}


def script_of(page):
    """A page's Python, with a blank line for each of its other lines."""
    lines, language = [], None
    for line in page.read_text("utf-8").splitlines():
        if line.startswith("```"):
            language = line[3:] if language is None else None
            lines.append("")
        elif language == "pycon":
            lines.append(line[4:] if line.startswith((">>> ", "... ")) else "")
        else:
            lines.append(line if language == "python" else "")
    return "\n".join(lines) + "\n"


@pytest.fixture(scope="module")
def check(tmp_path_factory):
    """Runs a checker over all the scripts, which see the package as installed."""
    site = as_installed(tmp_path_factory.mktemp("site"))
    work = tmp_path_factory.mktemp("examples")
    scripts = {str(page.relative_to(ROOT)): script_of(page) for page in PAGES}
    pages = {}
    for number, (page, script) in enumerate({**scripts, "PROMISES": PROMISES}.items()):
        (work / f"page_{number}.py").write_text(script, "utf-8")
        pages[f"page_{number}.py"] = page
    (work / "pyrightconfig.json").write_text(json.dumps(PYRIGHT))
    # Without the second, pyright asks PyPI for its newest version.
    environment = {**os.environ, "PYTHONPATH": str(site), "PYRIGHT_PYTHON_IGNORE_WARNINGS": "1"}

    def run(*arguments):
        command = [sys.executable, "-m", *arguments]
        done = subprocess.run(command, cwd=work, env=environment, capture_output=True, text=True)
        report = re.sub(
            r"\S*page_\d+\.py", lambda path: pages[Path(path[0]).name], done.stdout + done.stderr
        )
        return done.returncode, report

    return run


def test_examples_pass_mypy(check):
    status, report = check("mypy", "--strict", ".")
    assert status == 0, report


def test_examples_pass_pyright(check):
    if not shutil.which("node") or check("pyright", "--version")[0]:
        give_up = pytest.fail if os.environ.get("NNTYPES_NEEDS_PYRIGHT") else pytest.skip
        give_up("pyright can't start; it needs node, and may need the npm registry")
    status, report = check("pyright", "--pythonpath", sys.executable)
    assert status == 0, report
