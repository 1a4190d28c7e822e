"""Every rule, by name. Each is defined beside its check, and gathered here."""

from nntypes import rules as diagnostics
from nntypes import rules as gate_rules
from nntypes.backends.tflite import failure_kinds
from nntypes.hal.json import form_errors
from nntypes.validation import (
    aidl,
    capabilities,
    control_flow,
    dataflow,
    driver_types,
    extensions,
    locations,
    memory_desc,
    operands,
    operations,
    pools,
    references,
    report,
    request,
)
from nntypes.validation.releases import warning
from nntypes.validation.report import Rule
from nntypes.validation.shapes import inference
from nntypes.validation.signatures import constraints, terms

MALFORMED = Rule(
    form_errors.RULE_NAME,
    "The file can't be read as a document of the version that it claims: it is unreadable or not "
    "JSON, a field is missing, unknown or of another version, or a value has the wrong type or is "
    "too wide. Loading raises this as a `FormatError`.",
)

_HOMES = (
    *(report, operands, pools, operations, terms, constraints, dataflow, control_flow, references),
    *(locations, extensions, aidl, inference, warning, request, memory_desc, diagnostics),
    gate_rules,
    *(failure_kinds, capabilities, driver_types),
)

RULES: dict[str, Rule] = {
    rule.name: rule
    for rule in (MALFORMED, *(value for home in _HOMES for value in vars(home).values()))
    if isinstance(rule, Rule)
}
