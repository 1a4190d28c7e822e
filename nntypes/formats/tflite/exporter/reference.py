"""What each NNAPI operation becomes in TFLite, for the manual."""

from collections.abc import Iterator

from nntypes._plumbing.wording import series
from nntypes.formats.tflite.exporter.draft import SPELLINGS
from nntypes.formats.tflite.exporter.expressiveness import TFLITE
from nntypes.hal.enums import OperationType
from nntypes.lowering.catalog import rules_for


def export_reference() -> Iterator[tuple[str, str]]:
    """Each operation's name, with how it is exported or that it is not."""
    for operation in OperationType:
        rewrites = [r.info.name for r in rules_for(operation) if operation in r.operations]
        if operation in SPELLINGS:
            yield operation.name, SPELLINGS[operation].description
        elif TFLITE.has(operation):
            yield operation.name, f"{operation}, when all that is in its subgraphs is exported."
        elif rewrites:
            yield operation.name, f"Other operators, by the rewrite {series(rewrites)}."
        else:
            yield operation.name, "Refused, unless all its inputs are constant."
