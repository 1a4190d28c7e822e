"""Our description of the schema, held against LiteRT's generated bindings."""

import random
import re

import pytest

from nntypes.formats.tflite.format.decoding import Decoder
from nntypes.formats.tflite.format.encoding import Encoder
from nntypes.formats.tflite.format.schema import (
    ENUMS,
    OPERATORS,
    OPTIONS_TABLES,
    TABLES,
    UNIONS,
    Storage,
    Variant,
    fields_of,
)
from tests.formats.tflite.format.bindings import packed_table, plain, schema

# The bindings leave out what is deprecated. Old files have it, so we keep it.
DEPRECATED = {"new_height", "new_width", "deprecated_tag"}

ENUM_NAMES = {
    "Type": "TensorType",
    "Activation": "ActivationFunctionType",
    "Padding": "Padding",
    "Projection": "LSHProjectionType",
    "WeightsFormat": "FullyConnectedOptionsWeightsFormat",
    "Kernel": "LSTMKernelType",
    "Combiner": "CombinerType",
    "Mirror": "MirrorPadMode",
    "Encoding": "CustomOptionsFormat",
    "Storage": "DimensionType",
    "Generator": "RngAlgorithm",
    "Precision": "StablehloPrecisionConfig",
    "Direction": "StablehloComparisonDirection",
    "Comparison": "StablehloComparisonType",
    "Reduction": "ReduceWindowFunction",
}
UNION_NAMES = {
    "Options": "BuiltinOptions",
    "Options2": "BuiltinOptions2",
    "Details": "QuantizationDetails",
    "Indexes": "SparseIndexVector",
}
EXTREMES = {
    "?": True,
    "b": -128,
    "B": 255,
    "H": 65535,
    "i": -(2**31),
    "I": 2**32 - 1,
    "q": -(2**63),
    "Q": 2**64 - 1,
    "f": -0.375,
}


def members(name):
    codes = {key: code for key, code in vars(getattr(schema, name)).items() if key[0] != "_"}
    assert sorted(codes.values()) == list(range(len(codes)))
    return sorted(codes, key=codes.get)


def camel(name):
    return re.sub(r"_(.)", lambda match: match[1].upper(), name)


def filled(table, rng):
    """A table with every field set: as we hold it, and as an object of the bindings."""
    ours, theirs = {}, getattr(schema, table + "T")()

    def number(field):
        if field.members:
            code = rng.randrange(len(field.members))
            return field.members[code], code
        extreme = EXTREMES[field.code]
        return (
            extreme
            if field.code == "?"
            else extreme - rng.randrange(9) * (extreme // abs(extreme)),
        ) * 2

    for field in fields_of(table):
        if field.name in DEPRECATED:
            continue
        if field.storage is Storage.NUMBER:
            value, other = number(field)
        elif field.storage is Storage.NUMBERS:
            value, other = zip(*[number(field) for _ in range(rng.choice([1, 3, 12]))], strict=True)
        elif field.storage is Storage.TEXT:
            value = other = f"é{rng.random()}"
        elif field.storage is Storage.BYTES:
            value = rng.randbytes(5)
            other = list(value)
        elif field.storage is Storage.TABLE:
            value, other = filled(field.table, rng)
        elif field.storage is Storage.TABLES:
            value, other = zip(*[filled(field.table, rng) for _ in range(2)], strict=True)
        else:
            code = rng.randrange(len(field.members))
            value, other = filled(field.members[code], rng)
            value = Variant(field.members[code], value)
            setattr(theirs, camel(field.name) + "Type", code + 1)
        ours[field.name] = value
        assert hasattr(theirs, camel(field.name))
        setattr(theirs, camel(field.name), other)
    return ours, theirs


def settled(found):
    """Decoded fields with their lazy vectors read, and without the deprecated ones."""
    if isinstance(found, dict):
        return {key: settled(value) for key, value in found.items() if key not in DEPRECATED}
    if isinstance(found, str | int | float | bytes | memoryview | None):
        return found
    return tuple(map(settled, found))


@pytest.mark.parametrize("table", TABLES)
def test_each_side_reads_every_field_that_the_other_writes(table):
    ours, theirs = filled(table, random.Random(table))
    decoder = Decoder(memoryview(packed_table(theirs)))
    assert settled(decoder.root(table)) == settled(ours)
    assert not decoder.unknown
    written = b"".join(Encoder(table, ours).pieces())
    assert plain(type(theirs).InitFromPackedBuf(written, 0)) == plain(theirs)


def test_the_tables_have_the_same_fields_and_defaults():
    assert set(TABLES) == {name[:-1] for name in vars(schema) if re.fullmatch(r"\w+[a-z]T", name)}
    for table in TABLES:
        expected = {}
        for field in fields_of(table):
            if field.storage is Storage.UNION:
                expected[camel(field.name) + "Type"] = 0
            default = field.default if field.storage is Storage.NUMBER else None
            if field.name not in DEPRECATED:
                expected[camel(field.name)] = (
                    field.members.index(default) if isinstance(default, str) else default
                )
        assert vars(getattr(schema, table + "T")()) == expected, table


def test_the_enumerations_and_unions_have_the_same_codes():
    assert members("BuiltinOperator") == OPERATORS
    for name, (_, ours) in ENUMS.items():
        theirs = [
            re.sub("STABLEHLO_COMPARISON_(DIRECTION|TYPE)_", "", m)
            for m in members(ENUM_NAMES[name])
        ]
        assert ours.upper().split() == [member.upper() for member in theirs]
    for name, tables in UNIONS.items():
        assert ["NONE", *tables] == members(UNION_NAMES[name])


def test_every_options_table_belongs_to_an_operator():
    assert set(OPTIONS_TABLES.values()) == {*UNIONS["Options"], *UNIONS["Options2"]}
    assert set(OPTIONS_TABLES) <= set(OPERATORS)
