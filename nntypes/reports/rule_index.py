"""Every rule, by name. Each is defined beside its check, and gathered here."""

from nntypes import rules
from nntypes.errors import Rule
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
from nntypes.validation.shapes import inference
from nntypes.validation.signatures import constraints, terms

_HOMES = (
    *(report, operands, pools, operations, terms, constraints, dataflow, control_flow, references),
    *(locations, extensions, aidl, inference, warning, request, memory_desc, rules),
    *(capabilities, driver_types),
)

RULES: dict[str, Rule] = {
    rule.id: rule
    for rule in (rules.MALFORMED, *(value for home in _HOMES for value in vars(home).values()))
    if isinstance(rule, Rule)
}
