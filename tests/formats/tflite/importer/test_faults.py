"""Files that once imported to another result than LiteRT's. Each `.npz` has a run of LiteRT's."""

from pathlib import Path

import numpy as np
import pytest

import nntypes
from nntypes.formats.tflite.importer import read_tflite
from nntypes.rules import IMPORT_DIFFERS
from tests.formats.tflite.importer.cases import imported

FOLDER = Path(__file__).with_name("faults")

REFUSED = {
    "dequantize_scale_zero_read_as_one": "the scale 0",
    "plain_int8_reduce_prod_saturates": "plain 8-bit integers",
}


@pytest.mark.parametrize("path", sorted(FOLDER.glob("*.tflite")), ids=lambda path: path.stem)
def test_the_result_is_litert_s_or_the_cause_is_named(path):
    operators = read_tflite(path.read_bytes()).operators
    differences = [n for op in operators for n in op.warnings if n.rule == IMPORT_DIFFERS.id]
    if path.stem in REFUSED:
        assert REFUSED[path.stem] in str(operators[0].refusal)
    else:
        assert not differences
        with np.load(path.with_suffix(".npz")) as run:
            inputs = [run[name] for name in sorted(run) if name.startswith("in")]
            (result,) = nntypes.run(imported(path.read_bytes()), inputs)
            assert result.shape == run["out0"].shape
            np.testing.assert_allclose(result, run["out0"], rtol=1e-6 * (result.dtype.kind == "f"))
