import nntypes
from nntypes import Consequence
from tests.support import samples


def listed(findings):
    return [(found.consequence, found.spot.subgraph, found.spot.operator) for found in findings]


def test_refusals_and_dropped_partitions_are_findings():
    outcome = nntypes.delegation(samples.FIVE_PARTITIONS, "1.3")
    assert listed(outcome.findings()) == [
        *((Consequence.REFUSED, 0, index) for index in outcome.refusals),
        (Consequence.DROPPED, 0, 6),
        (Consequence.DROPPED, 0, 8),
    ]
    assert "keeps only its 3 largest partitions" in list(outcome.findings())[-1].message


def test_errors_and_faults_come_first_whichever_graphs_are_picked():
    failed = nntypes.delegation(samples.OPEN_BATCH, "1.3")
    assert next(failed.findings()) == failed.error == next(failed.findings([]))
    faulty = nntypes.delegation(samples.RESCALING_RELU, "1.3")
    assert list(faulty.findings([])) == faulty.faults != []


def test_findings_cover_every_graph_unless_some_are_picked():
    outcome = nntypes.delegation(samples.TWO_SIGNATURES, "1.3")
    assert listed(outcome.findings()) == [(Consequence.REFUSED, 1, 0)]
    assert list(outcome.findings([0])) == []
