from nntypes import Cause, Spot
from nntypes.reports.causes import cause_groups
from nntypes.rules import IMPORT_NOTE, ONNX_RUNTIME_LIMIT


def test_findings_are_grouped_by_their_cause_and_not_by_its_words():
    causes = [Cause("a", "alike"), Cause("b", "alike"), Cause("a", "alike")]
    findings = [IMPORT_NOTE.caused_by(cause, Spot(0, i)) for i, cause in enumerate(causes)]
    assert [group.operations for group in cause_groups(findings)] == [[0, 2], [1]]


def test_a_limit_of_onnx_runtime_is_one_cause_with_or_without_its_advice():
    findings = [
        ONNX_RUNTIME_LIMIT.caused_by(Cause("rank", "too high", advice), Spot(0, i))
        for i, advice in enumerate(["Use TFLite.", ""])
    ]
    assert [(g.operations, g.advice) for g in cause_groups(findings)] == [([0, 1], "Use TFLite.")]
