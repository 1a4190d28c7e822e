import pytest

import nntypes
from nntypes.converters import convert, uncheckedConvert
from nntypes.validation import validate
from tests.support.shared import ROOT


@pytest.mark.parametrize("minor", range(4))
def test_each_name_is_for_its_own_version(minor):
    model = nntypes.load(ROOT / "examples/too_new.json")
    converter = getattr(nntypes, f"convertToV1_{minor}")
    assert getattr(nntypes, f"compliantWithV1_{minor}")(model) == (minor >= 2)
    if minor >= 2:
        assert converter(model) == convert(model, f"1.{minor}")
        assert validate(converter(model)).ok
    else:
        with pytest.raises(nntypes.ConversionError, match="ABS"):
            converter(model)
        assert uncheckedConvert(model, f"1.{minor}").hal_version == f"1.{minor}"
