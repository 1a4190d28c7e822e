"""Rules for a model's table of extension names and prefixes."""

import re

from nntypes._plumbing.wording import quote
from nntypes.errors import Consequence, Rule
from nntypes.hal.base import ModelBase
from nntypes.hal.catalog import EXTENSIONS_SINCE, extension_prefix
from nntypes.hal.document import spot_at
from nntypes.validation.features import Feature, FeatureKind
from nntypes.validation.report import Findings, Need

EXTENSION_TABLE = Rule(
    "extension-table",
    "In `extensionNameToPrefix`, a name has only lower-case letters, digits, dots and underscores, "
    "with at least one dot. No name and no prefix appears twice.",
)
UNNAMED_EXTENSION = Rule(
    "unnamed-extension",
    "A type code has a prefix that `extensionNameToPrefix` does not list. Android's validator "
    "accepts that, but a driver can't tell which extension is meant.",
    consequence=Consequence.NOTE,
)

_TABLE = "extensionNameToPrefix"


def name_fault(name: str) -> str | None:
    """What is wrong with an extension's name, if anything."""
    if "." in name and re.fullmatch(r"[a-z0-9._]+", name):
        return None
    return (
        f"the extension name {quote(name)} must have a dot, and only lower-case letters, digits, "
        'dots and underscores, as in "com.example.ops"'
    )


def check_extension_table(model: ModelBase, findings: Findings) -> None:
    """Check the table's entries."""
    if model.extension_name_to_prefix:
        cause = Feature.of(FeatureKind.EXTENSION_TABLE)
        findings.add(Need.of(EXTENSIONS_SINCE, (_TABLE,), "the model names extensions", cause))
    first_use: dict[object, int] = {}
    for index, entry in enumerate(model.extension_name_to_prefix):
        if message := name_fault(entry.name):
            findings.add(EXTENSION_TABLE.at((_TABLE, index, "name"), message))
        for field, value in (("name", entry.name), ("prefix", entry.prefix)):
            if (first := first_use.setdefault(value, index)) != index:
                message = f"entry {first} already has the {field} {quote(value)}; each is used once"
                findings.add(EXTENSION_TABLE.at((_TABLE, index, field), message))


def check_prefixes(model: ModelBase, findings: Findings) -> None:
    """Warn, once for each prefix, of extension types that the table does not name."""
    named = {0, *(entry.prefix for entry in model.extension_name_to_prefix)}
    for at, graph in model.subgraphs():
        for field, items in (("operands", graph.operands), ("operations", graph.operations)):
            codes = [item.__dict__["type"] for item in items]
            if named.issuperset(map(extension_prefix, set(codes))):
                continue
            for index, prefix in enumerate(map(extension_prefix, codes)):
                if prefix not in named:
                    named.add(prefix)
                    message = f"the type's prefix, {prefix}, is not in {_TABLE}; add its name there"
                    # It is about the table, so the prefix's first user is not to blame.
                    spot = spot_at((*at, field, index, "type"))._replace(operator=None)
                    findings.add(UNNAMED_EXTENSION.at(spot, message))
