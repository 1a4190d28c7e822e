import ast
import inspect
import sys
import textwrap
from typing import get_origin

import pytest

from nntypes import HalVersion
from nntypes.hal import keywords, structs
from nntypes.hal.struct import Struct

OFFERED = [getattr(module, name) for module in map(structs, HalVersion) for name in module.__all__]
STRUCTS = [cls for cls in dict.fromkeys(OFFERED) if issubclass(cls, Struct)]


@pytest.mark.parametrize("cls", STRUCTS, ids=lambda cls: f"{cls.__module__}.{cls.__name__}")
def test_type_checkers_see_the_keywords_that_a_constructor_takes(cls):
    fields = cls.model_fields
    nodes = ast.walk(ast.parse(textwrap.dedent(inspect.getsource(cls))))
    inits = [node for node in nodes if getattr(node, "name", "") == "__init__"]
    if not inits:
        # Checkers then take the fields' own types, which would refuse a list.
        assert all(get_origin(field.annotation) is not tuple for field in fields.values())
        return
    names = {**vars(sys.modules[cls.__module__]), "keywords": keywords}
    declared = eval(ast.unparse(inits[0].args.kwarg.annotation.slice), names)
    declared = get_origin(declared) or declared
    assert declared.__required_keys__ == {name for name in fields if fields[name].is_required()}
    assert declared.__required_keys__ | declared.__optional_keys__ == set(fields)
