"""The first promise: public names, signatures and flags stay.

public_interface.txt pins them. A line in it may only be replaced by one that takes all that it
took; `python -m tests.test_public_interface` adds the lines of what is new.
"""

import ast
import dataclasses
import enum
import importlib
import inspect
from pathlib import Path

import pydantic
import pytest

import nntypes
from nntypes.cli.arguments import parsers
from nntypes.hal import structs
from nntypes.hal.struct import hal_name
from nntypes.reports.rule_index import RULES

PINNED = Path(__file__).with_name("public_interface.txt")
PACKAGES = [nntypes, nntypes.converters, nntypes.validation, nntypes.ir]


def is_ours(value):
    return getattr(value, "__module__", "").startswith("nntypes")


def is_androids(name):
    return name[0].islower() and not name.islower()


def public_objects():
    yield from (
        (f"nntypes.{name}", getattr(nntypes, name))
        for name in sorted(nntypes.__all__, key=is_androids)
    )
    for module in (*dict.fromkeys(map(structs, nntypes.HalVersion)), *PACKAGES[1:]):
        yield from ((f"{module.__name__}.{name}", getattr(module, name)) for name in module.__all__)


def members(cls):
    for owner in filter(is_ours, reversed(cls.__mro__)):
        for name, value in list(vars(owner).items()):
            function = value.fget if isinstance(value, property) else value
            function = value.__func__ if isinstance(value, classmethod) else function
            if inspect.isfunction(function) and is_ours(function) and not name.startswith("_"):
                yield name, function, isinstance(value, property)


def parameters(function):
    signature = inspect.signature(function)
    bare = [each.replace(annotation=each.empty) for each in signature.parameters.values()]
    return str(signature.replace(parameters=bare, return_annotation=signature.empty))


def describe_class(name, cls):
    if issubclass(cls, enum.Enum):
        yield from (f"{name}.{member.name} = {member.value!r}" for member in cls)
    elif issubclass(cls, pydantic.BaseModel):
        yield from (f"{name}.{field} as {hal_name(field)}" for field in cls.model_fields)
    else:
        fields = [f.name for f in dataclasses.fields(cls)] if dataclasses.is_dataclass(cls) else []
        fields += getattr(cls, "_fields", [])
        yield from (f"{name}.{field}" for field in fields if not field.startswith("_"))
    for member, function, is_property in members(cls):
        yield f"{name}.{member}" + ("" if is_property else parameters(function))


def interface():
    lines = {f"rule {rule.id}" for rule in RULES.values()}
    seen = {}
    for name, value in public_objects():
        if value in seen:
            lines.add(f"{name} is {seen[value]}")
        elif inspect.isclass(value):
            lines.update([name, *describe_class(name, value)])
        else:
            lines.add(name + parameters(value))
        seen.setdefault(value, name)
    for command, options in parsers()[1].items():
        for action in options._actions:
            for flag in action.option_strings or [action.metavar]:
                lines.update(
                    f"nntypes {command} {flag} {each}".strip() for each in action.choices or [""]
                )
    return lines


def test_all_that_was_released_is_still_there():
    assert sorted(set(PINNED.read_text().splitlines()) - interface()) == []


def test_all_that_is_public_is_pinned():
    assert sorted(interface() - set(PINNED.read_text().splitlines())) == []


def test_every_public_name_has_a_docstring_and_no_any():
    for name, value in public_objects():
        functions = (
            [function for _, function, _ in members(value)] if inspect.isclass(value) else [value]
        )
        assert value.__doc__, name
        for function in functions:
            assert function.__doc__, function
            assert "Any" not in str(inspect.signature(function)), function


@pytest.mark.parametrize("package", PACKAGES, ids=lambda package: package.__name__)
def test_type_checkers_see_the_names_that_python_does(package):
    tree = ast.parse(Path(package.__file__).read_text())
    imports = [node for node in ast.walk(tree) if isinstance(node, ast.ImportFrom)]
    seen = {alias.asname: node.module for node in imports for alias in node.names if alias.asname}
    assert set(seen) - {"converters", "hal", "ir", "validation"} == set(package.__all__)
    for name, home in seen.items():
        assert getattr(package, name) is getattr(importlib.import_module(home), name)
    assert set(seen) <= set(dir(package))


if __name__ == "__main__":
    pinned = set(PINNED.read_text().splitlines())
    PINNED.write_text("".join(f"{line}\n" for line in sorted(pinned | interface())))
