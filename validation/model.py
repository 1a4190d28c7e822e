"""Validation of a whole model."""

from typing import NamedTuple

from nntypes._plumbing.arguments import expect
from nntypes._plumbing.collector import collector_paused
from nntypes.errors import Diagnostic
from nntypes.hal.base import ModelBase
from nntypes.hal.catalog import EXTENSIONS_SINCE
from nntypes.hal.versions import HalVersion
from nntypes.validation import aidl
from nntypes.validation.control_flow import (
    CONDITION,
    SUBGRAPH_INTERFACE,
    check_references,
    graph_level,
)
from nntypes.validation.dataflow import EXECUTION_ORDER, SINGLE_WRITE, check_dataflow
from nntypes.validation.extensions import check_extension_table, check_prefixes
from nntypes.validation.features import Feature, FeatureKind
from nntypes.validation.operand_pass import check_operands
from nntypes.validation.operations import INDEX, check_operations
from nntypes.validation.pools import check_pool_files, check_pools
from nntypes.validation.report import Findings, Need, Report
from nntypes.validation.scope import Scope

_STRUCTURAL = (
    INDEX,
    SINGLE_WRITE,
    EXECUTION_ORDER,
    CONDITION,
    SUBGRAPH_INTERFACE,
    aidl.NOT_IN_AIDL,
)
"""The rules that make a whole graph unusable, although they are reported at one operation."""


class Analysis(NamedTuple):
    """All that validation learns about a model. `scopes` starts with the main graph's."""

    findings: Findings
    scopes: list[Scope]


def validate(model: ModelBase, *, shapes: bool = False) -> Report:
    """Check a model against the version that it claims, and report every independent fault.

    The verdict is exactly Android's. `shapes=True` adds the faults that Android only finds when
    it runs the model, such as sizes that don't fit together, and warns of what the CPU code of
    Android 8.1, 9 or 10 does not run right in a model of its version.
    """
    findings, scopes = analyze(model, shapes=shapes)
    return Report(
        findings.diagnostics(f"the model claims {model.hal_version}"),
        findings.level_if_ok,
        findings.runtime_only,
        scopes[0].operation_levels,
    )


def analyze(
    model: ModelBase, ceiling: HalVersion | None = None, *, shapes: bool = False
) -> Analysis:
    """Validate a model, keeping all that was learnt on the way.

    What needs a version above `ceiling`, by default the model's own, is noted as a `Need`.
    """
    expect(model, ModelBase, "a model")
    findings = Findings(ceiling or model.hal_version)
    with collector_paused():
        check_pools(model.pools, findings)
        check_extension_table(model, findings)
        if model.referenced:
            cause, detail = Feature.of(FeatureKind.SUBGRAPHS), "the model has referenced subgraphs"
            findings.add(Need.of(HalVersion.V1_3, ("referenced",), detail, cause))
        scopes = [
            Scope(model, index if index >= 0 else None, location, graph, findings)
            for index, (location, graph) in enumerate(model.subgraphs(), -1)
        ]
        for scope in scopes:
            if model.hal_version.is_aidl:
                _check_aidl(scope)
            check_operands(scope)
            check_operations(scope)
            check_dataflow(scope)
            findings.level = max(findings.level, graph_level(scope))
        _raise_callers(scopes[0], check_references(scopes[1:]))
        if (
            model.hal_version >= EXTENSIONS_SINCE
            and findings.level >= EXTENSIONS_SINCE.feature_level
        ):
            check_prefixes(model, findings)
        if shapes:
            from nntypes.validation.inference import check_shapes

            check_pool_files(model.pools, findings)
            check_shapes(scopes)
    return Analysis(findings, scopes)


def structural_faults(analysis: Analysis, *, in_any_graph: bool = False) -> list[Diagnostic]:
    """The errors that are not confined to one operation of the main graph, or of any graph."""
    return [
        fault
        for fault in analysis.findings.faults
        if fault.spot.operator is None
        or fault.cause in _STRUCTURAL
        or (fault.spot.subgraph and not in_any_graph)
    ]


def _check_aidl(scope: Scope) -> None:
    for index, operand in enumerate(scope.graph.operands):
        if not aidl.is_plain(operand):
            refusals = list(aidl.operand_refusals(operand, (*scope.location, "operands", index)))
            if refusals:
                scope.findings.entries += refusals
                scope.faulty.add(index)
                scope.bad_description.add(index)
                scope.bad_shape.add(index)
    for index, operation in enumerate(scope.graph.operations):
        if operation.type >> 8:
            at = (*scope.location, "operations", index)
            scope.findings.entries += aidl.operation_refusals(operation, at)


def _raise_callers(main: Scope, subgraph_levels: list[int]) -> None:
    """Raise the feature level of each IF and WHILE to that of the subgraphs that it runs."""
    if not main.references:
        return
    for step, operation in enumerate(main.graph.operations):
        for index in filter(main.references.__contains__, operation.inputs + operation.outputs):
            level = subgraph_levels[main.references[index]]
            main.operation_levels[step] = max(main.operation_levels[step], level)
