import pytest

import nntypes
from nntypes.backends.backend import RELEASES
from nntypes.backends.tflite.delegate import delegate_releases
from nntypes.fixing.tflite.repairs import with_unused_tensors
from nntypes.formats.tflite.format.reader import read_file
from nntypes.formats.tflite.format.writer import write_file
from nntypes.formats.tflite.operators import entry_of
from nntypes.formats.tflite.prepare import prepare_graph
from tests.formats.tflite.operators.uses import USES, sketched
from tests.support.delegate_bugs import float16_chain, hybrid, int8_chain
from tests.support.shared import shared_path
from tests.support.tflite_graphs import GraphSketch
from tests.support.tflite_records import interpreter

EVERY_API = [release.api_level for release in RELEASES]


def crashing(data, **options):
    """The API levels on which the delegate reads freed memory."""
    outcomes = delegate_releases(read_file(data), **options)
    return [
        release.api_level
        for release, outcome in outcomes.items()
        if any(bug.rule == "delegate-crashes" for bug in outcome.bugs)
    ]


def test_a_chain_of_31_is_safe_and_one_of_32_is_not():
    assert nntypes.delegation(float16_chain(31), "android-11").whole
    assert (crashing(float16_chain(31)), crashing(float16_chain(32))) == ([], EVERY_API)
    outcome = nntypes.delegation(float16_chain(32), "android-11")
    assert (outcome.whole, outcome.faults, len(outcome.partitions)) == (False, [], 1)
    assert [bug.spot.operator for bug in outcome.bugs] == [62]


@pytest.mark.parametrize("min_share", [None, 0])
def test_a_crash_fails_the_gate(min_share):
    report = nntypes.check_target(float16_chain(32), "android-11", min_share=min_share)
    assert (report.ok, [each.rule for each in report.diagnostics]) == (False, ["delegate-crashes"])
    assert "may crash" in report.summary


def test_int8_constants_are_copied_before_android_11():
    assert (crashing(int8_chain(42)), crashing(int8_chain(43))) == ([], [27, 28, 29])


@pytest.mark.parametrize(("unused", "crashes"), [(100, True), (222, True), (223, False)])
def test_ten_unused_tensors_make_one_free_place(unused, crashes):
    """With 320 tensors, the tenth that the table grows by holds the 32 copies."""
    assert bool(crashing(float16_chain(32, unused=unused))) == crashes


def test_the_kernels_temporaries_take_up_room_too():
    def layers(count, unused):
        s = GraphSketch()
        x = s.input(shape=(1, 2))
        for _ in range(count):
            x = s.op("FULLY_CONNECTED", x, s.half([[1, 2], [3, 4]]), s.half([1, 2]))
        for _ in range(unused):
            s.tensor()
        return write_file(s.file(x))

    # 2,121 tensors grow to 2,333 places, and 180 temporaries leave 32 of those for 60 copies.
    assert crashing(layers(30, 1970)) == EVERY_API
    assert crashing(nntypes.fix(layers(30, 1970), "api-27").data) == []


def test_from_android_10_dropped_partitions_are_built_too():
    s = GraphSketch()
    x = s.input("int8", scale=0.5)
    for _ in range(30):
        x = s.op("ADD", x, s.constant([1, 2], "int8", scale=0.5), version=2)
        x = s.op("ADD", x, s.constant([1, 2], "int8", scale=0.5), version=3)
    assert crashing(write_file(s.file(x)), max_partitions=1) == [29]


@pytest.mark.parametrize(
    ("name", "apis"),
    [
        ("faults_0_2_0/float16_chain_32", EVERY_API),
        ("models/tflite/blazeface_fp16", EVERY_API[1:]),
        ("models/converted/cnn_f16", []),
    ],
)
def test_real_files(name, apis):
    assert crashing(shared_path(f"{name}.tflite").read_bytes()) == apis


def test_ten_unused_tensors_for_each_weight_are_too_few_on_several_threads():
    file = read_file(shared_path("models/tflite/selfie_segmentation_fp16.tflite").read_bytes())
    found = [
        crashing(write_file(with_unused_tensors(file, {0: count})[0]))
        for count in (10 * 110, 30 * 110 + 170)
    ]
    assert found == [[30, 31, 33], []]


def assert_counted_as_in_litert(data):
    graph = prepare_graph(read_file(data))
    entries = [(entry_of(op.record), op) for op in graph.operators]
    added = sum(entry.temporaries(op) + entry.temporaries_at_init(op) for entry, op in entries)
    (run := interpreter(data)).allocate_tensors()
    assert len(graph.graph.tensors) + added == run._interpreter.NumTensors(0)


@pytest.mark.parametrize("use", {use[0]: use for use in USES}.values(), ids=lambda use: use[0])
def test_each_kernel_adds_the_temporaries_that_its_entry_says(use):
    assert_counted_as_in_litert(write_file(sketched(*use).file()))


@pytest.mark.parametrize("layout", ["one", "each"])
@pytest.mark.parametrize("name", ["CONV_2D", "DEPTHWISE_CONV_2D", "TRANSPOSE_CONV"])
def test_so_does_each_hybrid_kernel(name, layout):
    assert_counted_as_in_litert(hybrid(name, layout))
