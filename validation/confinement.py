"""Telling the errors that spoil only one operation from those that spoil the whole graph."""

from nntypes.errors import Diagnostic
from nntypes.validation.model import Analysis
from nntypes.validation.operations import UNKNOWN_OPERATION
from nntypes.validation.shapes.inference import FAILS_TO_RUN
from nntypes.validation.signatures import constraints, terms

_CONFINED = {
    rule.id
    for rule in (
        *(terms.ARGUMENT_COUNT, terms.ARGUMENT_TYPE, terms.ARGUMENT_RANK),
        *(constraints.ARGUMENT_SIZES, constraints.ARGUMENT_QUANTIZATION),
        *(UNKNOWN_OPERATION, FAILS_TO_RUN),
    )
}


def structural_faults(analysis: Analysis, *, in_any_graph: bool = False) -> list[Diagnostic]:
    """The errors that are not confined to one operation of the main graph, or of any graph."""
    confined = {
        found
        for scope in (analysis.scopes if in_any_graph else analysis.scopes[:1])
        for _, found in scope.operation_diagnostics
        if found.rule in _CONFINED
    }
    return [fault for fault in analysis.findings.faults if fault not in confined]
