import inspect
import pickle
import re

import numpy as np
import pytest

import nntypes
from tests.support.samples import CLASSIFIER
from tests.support.shared import ROOT

EDGES = ROOT / "examples/edges.json"
REQUEST = nntypes.loads_request((ROOT / "examples/edges.request.json").read_text())
DESC = nntypes.loads_memory_desc(
    '{"halVersion": "1.3", "inputRoles": [{"modelIndex": 0, "ioIndex": 0, "frequency": 1}]}'
)
IMAGE = np.arange(16, dtype=np.float32).reshape(1, 4, 4, 1)

CALLS = {
    "validate": lambda model: nntypes.validate(model=model, shapes=True),
    "validate_request": lambda model: nntypes.validate_request(REQUEST, model),
    "validate_memory_desc": lambda model: nntypes.validate_memory_desc(DESC, [model]),
    "convert": lambda model: nntypes.convert(model, 30),
    "unchecked_convert": lambda model: nntypes.unchecked_convert(model, "1.3"),
    "convertToV1_3": nntypes.convertToV1_3,
    "compliant_with": lambda model: nntypes.compliant_with(model, "1.1"),
    "compliantWithV1_2": nntypes.compliantWithV1_2,
    "required_version": nntypes.required_version,
    "supported_operations": lambda model: nntypes.supported_operations(model, "1.1"),
    "dumps": nntypes.dumps,
    "edit": lambda model: nntypes.edit(model).finish(),
    "simplify": nntypes.simplify,
    "with_input_shapes": lambda model: nntypes.with_input_shapes(model, {0: [2, 4, 4, 1]}),
    "lower": lambda model: nntypes.lower(model, "1.0"),
    "verify": lambda model: nntypes.verify(model, nntypes.lower(EDGES, "1.0")),
    "run": lambda model: nntypes.run(model, [IMAGE])[0].tolist(),
    "prepare": lambda model: nntypes.prepare(model).run([IMAGE])[0].tolist(),
    "random_inputs": lambda model: nntypes.random_inputs(model, 3)[0].tolist(),
    "to_c": nntypes.to_c,
    "to_tflite": nntypes.to_tflite,
}


@pytest.mark.parametrize("name", CALLS)
def test_a_path_or_bytes_give_what_the_model_does(name, tmp_path):
    call, expected = CALLS[name], CALLS[name](nntypes.load(EDGES))
    for given in (EDGES, str(EDGES), EDGES.read_bytes(), memoryview(EDGES.read_bytes())):
        assert call(given) == expected
    with pytest.raises(nntypes.FormatError, match=r"missing\.json"):
        call(tmp_path / "missing.json")
    function = getattr(nntypes, name)
    assert pickle.loads(pickle.dumps(function)) is function


def test_a_file_of_any_format_is_taken(tmp_path):
    nntypes.dump(CLASSIFIER, tmp_path / "model.json")
    assert nntypes.required_version(tmp_path / "model.json") == "1.3"


def test_no_public_function_takes_only_a_model():
    for name in nntypes.__all__:
        function = getattr(nntypes, name)
        if inspect.isfunction(function):
            for each in inspect.signature(function, follow_wrapped=False).parameters.values():
                text = str(each.annotation).partition("Callable")[0]
                assert not re.search(r"ModelBase|_Model\b", text) or "PathLike" in text, name
