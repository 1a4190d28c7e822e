"""Reading a pickle as plain data.

Unpickling imports and calls whatever a file names. Here a name stays a name and a call stays a
record of its arguments, and only the opcodes that TorchScript writes are known.
"""

import pickletools
import warnings
from typing import NamedTuple, cast

from nntypes.errors import FormatError


class Name(NamedTuple):
    """A class or function that the pickle names, as "module attribute"."""

    text: str


class Called(NamedTuple):
    """A call that the pickle asks for. A persistent id has no callee."""

    callee: object
    arguments: object


_LITERALS = {
    *("BININT", "BININT1", "BININT2", "LONG1", "LONG4", "BINFLOAT", "NONE"),
    *("BINUNICODE", "SHORT_BINUNICODE", "BINBYTES", "SHORT_BINBYTES"),
    *("BINSTRING", "SHORT_BINSTRING"),
}
_FIXED: dict[str, object] = {"NEWTRUE": True, "NEWFALSE": False, "EMPTY_TUPLE": ()}
_TAKES = {"TUPLE1": 1, "TUPLE2": 2, "TUPLE3": 3, "APPEND": 1, "SETITEM": 2}


def dicts_in(data: bytes) -> list[dict[str, object]]:
    """Every dict in a pickle, with only its string keys. Objects' attributes are such dicts."""
    try:
        with warnings.catch_warnings():
            # Text opcodes, which no such file has, warn of bad escapes while they are decoded.
            warnings.simplefilter("ignore")
            return _run(data)
    except (ValueError, LookupError, AttributeError, TypeError) as error:
        raise FormatError(f"the PyTorch file is corrupt: its pickle is damaged ({error})") from None


def _run(data: bytes) -> list[dict[str, object]]:
    stack: list[object] = []
    marks: list[int] = []
    memo: dict[object, object] = {}
    dicts: list[dict[str, object]] = []

    def take(opcode: str) -> list[object]:
        start = len(stack) - _TAKES[opcode] if opcode in _TAKES else marks.pop()
        items = stack[start:]
        del stack[start:]
        return items

    for opcode, argument, _ in pickletools.genops(data):
        match name := opcode.name:
            case _ if name in _LITERALS:
                stack.append(argument)
            case _ if name in _FIXED:
                stack.append(_FIXED[name])
            case "MARK":
                marks.append(len(stack))
            case "BINPUT" | "LONG_BINPUT" | "MEMOIZE":
                memo[len(memo) if argument is None else argument] = stack[-1]
            case "BINGET" | "LONG_BINGET":
                stack.append(memo[argument])
            case "EMPTY_LIST":
                stack.append([])
            case "EMPTY_DICT":
                dicts.append({})
                stack.append(dicts[-1])
            case "TUPLE" | "TUPLE1" | "TUPLE2" | "TUPLE3":
                stack.append(tuple(take(name)))
            case "APPEND" | "APPENDS":
                items = take(name)
                cast("list[object]", stack[-1]).extend(items)
            case "SETITEM" | "SETITEMS":
                items = take(name)
                if isinstance(target := stack[-1], dict):
                    pairs = zip(items[::2], items[1::2], strict=True)
                    target.update({key: value for key, value in pairs if isinstance(key, str)})
            case "GLOBAL":
                stack.append(Name(str(argument)))
            case "REDUCE" | "NEWOBJ":
                arguments = stack.pop()
                stack.append(Called(stack.pop(), arguments))
            case "BINPERSID":
                stack.append(Called(None, stack.pop()))
            case "BUILD":
                stack.pop()
            case "PROTO" | "FRAME" | "STOP":
                pass
            case _:
                raise ValueError(f"TorchScript does not write the opcode {name}")
    return dicts
