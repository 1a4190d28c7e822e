"""A `Compatibility` as JSON's plain values, with its fields in camel case."""

from collections.abc import Iterable

from nntypes.backends.delegation import Delegation
from nntypes.errors import Diagnostic, Spot
from nntypes.hal.struct import hal_name
from nntypes.reports.causes import CauseGroup
from nntypes.reports.compatibility import Compatibility
from nntypes.reports.delegate_report import DelegateReport, describe_outcome

Record = dict[str, object]


def compatibility_record(result: Compatibility) -> Record:
    """What `compat --format json` prints."""
    record: Record = {
        "requiredVersion": result.required_version,
        "loweredVersion": result.lowered_version,
        "operations": [_fields(operation) for operation in result.operations],
        "causes": _causes(result.causes),
        "warnings": _causes(result.warnings),
        "diagnostics": [
            {"rule": d.rule, "severity": d.severity, "path": d.path, "message": d.message}
            for d in result.diagnostics
        ],
    }
    if result.target:
        record["target"] = result.target
        record["fits"] = result.fits
        record["operationShare"] = result.operation_share
        record["multiplyAddShare"] = result.multiply_add_share
        record["parts"] = [
            {
                "nnapi": part.on_nnapi,
                "operations": part.operations,
                "inputs": part.inputs,
                "outputs": part.outputs,
                "multiplyAdds": part.multiply_adds,
                "reasons": part.reasons,
            }
            for part in result.parts
        ]
    if result.profile:
        record["profile"] = result.profile.name
        record["driverRefusals"] = _causes(result.driver_refusals)
    record["format"] = result.format
    record["delegate"] = result.delegate and _delegate(result.delegate)
    record["signatures"] = {key: compatibility_record(r) for key, r in result.signatures.items()}
    return record


def _fields(item: object) -> Record:
    return {hal_name(name): value for name, value in vars(item).items()}


def _causes(causes: Iterable[CauseGroup]) -> list[Record]:
    return [_fields(cause) | {"kind": cause.kind.value} for cause in causes]


def _delegate(report: DelegateReport) -> Record:
    return {
        "follows": report.follows,
        "releases": list(map(_delegation, report.releases.values())),
        "target": report.target and _delegation(report.target),
        "causes": [
            _fields(cause) | {"operators": list(cause.operators)} for cause in report.causes
        ],
    }


def _delegation(outcome: Delegation) -> Record:
    error = outcome.error
    return {
        "release": outcome.release,
        "android": outcome.release.android,
        "apiLevel": outcome.release.api_level,
        **_graph(outcome),
        "error": error and {"kind": error.kind, **_spot(error.spot), "message": str(error)},
        "faults": list(map(_fault, outcome.faults)),
        "warnings": list(map(_fault, outcome.warnings)),
        "subgraphs": list(map(_graph, outcome.subgraphs.values())),
    }


def _graph(outcome: Delegation) -> Record:
    return {
        "subgraph": outcome.subgraph,
        "signatures": outcome.signatures,
        "summary": describe_outcome(outcome),
        "whole": outcome.whole,
        "multiplyAddShare": outcome.multiply_add_share,
        "partitions": outcome.partitions,
        "dropped": outcome.dropped,
        "refusals": {
            index: {"failures": refusal.failures, "message": str(refusal)}
            for index, refusal in outcome.refusals.items()
        },
    }


def _spot(spot: Spot) -> Record:
    tensor = spot.tensor.number if spot.tensor else None
    return {"subgraph": spot.subgraph, "operator": spot.operator, "tensor": tensor}


def _fault(fault: Diagnostic) -> Record:
    return {"rule": fault.rule, **_spot(fault.spot), "message": fault.message}
