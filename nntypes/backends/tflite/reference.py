"""The delegate's requirements as rows for the docs."""

from nntypes.backends.tflite.acceptance import REQUIREMENTS
from nntypes.backends.tflite.requirement_kinds import Requirement, android
from nntypes.hal.versions import HalVersion

COLUMNS = ("operator", "what is refused", "where", "failure type")


def requirement_reference() -> list[tuple[str, str, str, str]]:
    """Each requirement of each operator that the delegate maps, under `COLUMNS`."""
    return [
        (name, row.describe(), _span(row), row.failure or "")
        for name in sorted(REQUIREMENTS)
        for row in dict.fromkeys(REQUIREMENTS[name])
    ]


def _span(row: Requirement) -> str:
    start = [f"from {android(row.since)}"] * (row.since > HalVersion.V1_0)
    end = [f"before {android(row.until)}"] if row.until else []
    return ", ".join(start + end) or "always"
