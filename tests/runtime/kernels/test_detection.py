import math

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import nntypes
from tests.support.operations import quantized, run_operation, tensor

TRANSFORM = "AXIS_ALIGNED_BBOX_TRANSFORM"
TRANSFORM_BOXES = np.float32([[2, 4, 6, 12], [0, 0, 10, 10]])
DELTAS = np.float32([[0, 0, 0, 0, 0.5, -0.25, math.log(2), 0], [-1, 1, 0, 0, 0, 0, 3, 3]])
IMAGE_SIZES = np.float32([[15, 30], [100, 9]])
MOVED = [[2, 4, 6, 12, 2, 2, 9, 10], [0, 10, 0, 15, 0, 0, 30, 15]]


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_boxes_move_and_are_cut_to_their_image(dtype):
    boxes, deltas, sizes = (array.astype(dtype) for array in (TRANSFORM_BOXES, DELTAS, IMAGE_SIZES))
    assert_allclose(run_operation(TRANSFORM, boxes, deltas, [1, 0], sizes), MOVED, atol=5e-3)


@pytest.mark.parametrize(("dtype", "zero_point"), [(np.uint8, 128), (np.int8, 0)])
def test_quantized_boxes_count_eighths(dtype, zero_point):
    boxes, sizes = (
        quantized((a * 8).astype(np.uint16), 0.125) for a in (TRANSFORM_BOXES, IMAGE_SIZES)
    )
    deltas = quantized((np.rint(DELTAS * 32) + zero_point).astype(dtype), 1 / 32, zero_point)
    assert (run_operation(TRANSFORM, boxes, deltas, [1, 0], sizes) / 8).tolist() == MOVED


def test_no_boxes():
    unknown = [tensor(name) for name in ("TENSOR_FLOAT32", "TENSOR_FLOAT32", "TENSOR_INT32")]
    inputs = [TRANSFORM_BOXES[:0], DELTAS[:0], np.zeros(0, np.int32)]
    assert run_operation(TRANSFORM, *unknown, IMAGE_SIZES, inputs=inputs).shape == (0, 8)


@pytest.mark.parametrize(
    ("boxes", "batches", "message"),
    [
        (TRANSFORM_BOXES, [0, 2], "batches holds 2; an index must be from 0 to 1"),
        (TRANSFORM_BOXES, [-1, 0], "batches holds -1"),
        ([[0, 0, 1, 1], [0, 2, 1, 1.5]], [0, 0], r"boxes holds the box \[0, 2, 1, 1.5\]"),
        ([[math.nan, 0, 1, 1]] * 2, [0, 0], r"boxes holds the box \[nan, 0, 1, 1\]"),
    ],
)
def test_faults_in_the_data(boxes, batches, message):
    with pytest.raises(nntypes.ExecutionError, match=message):
        run_operation(TRANSFORM, boxes, DELTAS, batches, IMAGE_SIZES)


# The first two overlap by a half, and the third stands apart.
BOXES = np.float32([[0, 0, 4, 2], [0, 0, 2, 2], [10, 10, 12, 12]])
SCORES = np.float32([[1, 0.5], [1, 0.75], [1, 0.25]])


def nms(scores=SCORES, boxes=None, batches=(0, 0, 0), **named):
    defaults = {"score_threshold": 0, "max_detections": -1, "iou_threshold": 0.5, "sigma": 0.5}
    named = defaults | {"nms_score_threshold": 0.125} | named
    boxes = np.tile(BOXES, 2) if boxes is None else boxes
    return run_operation("BOX_WITH_NMS_LIMIT", scores, boxes, batches, **named)


def overlap(a, b):
    shared = max(min(a[2], b[2]) - max(a[0], b[0]), 0) * max(min(a[3], b[3]) - max(a[1], b[1]), 0)
    return shared / ((a[2] - a[0]) * (a[3] - a[1]) + (b[2] - b[0]) * (b[3] - b[1]) - shared)


def naive_nms(boxes, scores, least, threshold):
    kept = []
    for i in sorted(range(len(scores)), key=lambda i: -scores[i]):
        if scores[i] > least and all(overlap(boxes[i], boxes[k]) < threshold for k in kept):
            kept.append(i)
    return kept


@pytest.mark.parametrize(
    ("named", "rows", "scores"),
    [
        ({}, [1, 2], [0.75, 0.25]),
        ({"iou_threshold": 0.6}, [1, 0, 2], [0.75, 0.5, 0.25]),
        ({"nms_score_threshold": 0}, [1, 2, 0], [0.75, 0.25, 0]),
        ({"kernel": "linear"}, [1, 0, 2], [0.75, 0.25, 0.25]),
        ({"kernel": "gaussian"}, [1, 0, 2], [0.75, 0.5 * math.exp(-0.5), 0.25]),
        ({"score_threshold": 0.25}, [1], [0.75]),
        ({"max_detections": 1}, [1], [0.75]),
        ({"max_detections": 0}, [], []),
        ({"score_threshold": 0.9}, [], []),
    ],
)
def test_three_boxes(named, rows, scores):
    kept_scores, boxes, classes, batches = nms(**named)
    assert_allclose(kept_scores, scores, rtol=1e-6)
    assert_array_equal(boxes, BOXES[rows], strict=True)
    assert (classes.tolist(), batches.tolist()) == ([1] * len(rows), [0] * len(rows))


def test_each_image_keeps_its_best_in_order_of_class():
    rng = np.random.default_rng(0)
    scores, low = rng.random((40, 4), np.float32), rng.random((40, 4, 2), np.float32) * 2
    boxes, batches = np.concatenate([low, low + 3], axis=2), np.int32([5] * 25 + [2] * 15)
    expected = []
    for start, end in (0, 25), (25, 40):
        found = [
            (start + row, label)
            for label in (1, 2, 3)
            for row in naive_nms(boxes[start:end, label], scores[start:end, label], 0.3, 0.5)
        ]
        best = sorted(found, key=lambda place: -scores[place])[:7]
        expected += sorted(best, key=lambda place: place[1])
    rows, labels = np.transpose(expected)
    results = nms(scores, boxes.reshape(40, 16), batches, score_threshold=0.3, max_detections=7)
    wanted = [scores[rows, labels], boxes[rows, labels], labels, batches[rows]]
    for actual, array in zip(results, wanted, strict=True):
        assert_array_equal(actual, array)


@pytest.mark.parametrize(("dtype", "zero_point"), [(np.uint8, 130), (np.int8, 2)])
def test_quantized_scores(dtype, zero_point):
    scores = quantized((SCORES * 100 + zero_point).astype(dtype), 0.01, zero_point)
    boxes = quantized((np.tile(BOXES, 2) * 8).astype(np.uint16), 0.125)
    kept_scores, kept_boxes, _, _ = nms(scores, boxes, kernel="gaussian")
    assert (kept_scores - zero_point).tolist() == [75, 30, 25]
    assert_array_equal(kept_boxes, BOXES[[1, 0, 2]] * 8)


def test_no_boxes_come_in():
    unknown = [tensor(name) for name in ("TENSOR_FLOAT32", "TENSOR_FLOAT32", "TENSOR_INT32")]
    results = nms(
        *unknown, inputs=[SCORES[:0], np.zeros((0, 8), np.float32), np.zeros(0, np.int32)]
    )
    assert [result.shape for result in results] == [(0,), (0, 4), (0,), (0,)]


def test_an_inverted_box_fails():
    with pytest.raises(nntypes.ExecutionError, match=r"boxes holds the box \[2, 4, 0, 0\]"):
        nms(boxes=np.tile(BOXES[:, ::-1], 2))


def proposals(scores, deltas, anchors, image_sizes, **named):
    defaults = {"pre_nms_limit": -1, "post_nms_limit": -1, "iou_threshold": 0.4, "min_size": 1}
    named = defaults | named
    return run_operation("GENERATE_PROPOSALS", scores, deltas, anchors, image_sizes, 3, 5, **named)


@pytest.mark.parametrize(
    "named", [{}, {"pre_nms_limit": 6}, {"post_nms_limit": 2}, {"min_size": 5}, {"nchw": True}]
)
def test_proposals_equal_a_naive_search(named):
    rng = np.random.default_rng(1)
    scores, deltas = (
        rng.random((2, 3, 4, 2), np.float32),
        rng.random((2, 3, 4, 8), np.float32) - 0.5,
    )
    anchors, sizes = np.float32([[-2, -2, 6, 4], [0, 0, 4, 8]]), np.float32([[12, 20], [9, 14]])
    expected = []
    for batch, (height, width) in enumerate(sizes):
        found = []
        for y, x, a in np.ndindex(3, 4, 2):
            x1, y1, x2, y2 = anchors[a] + [5 * x, 3 * y] * 2
            dx, dy, dw, dh = deltas[batch, y, x, 4 * a : 4 * a + 4]
            cx, cy = (x1 + x2) / 2 + dx * (x2 - x1), (y1 + y2) / 2 + dy * (y2 - y1)
            w, h = math.exp(dw) * (x2 - x1) / 2, math.exp(dh) * (y2 - y1) / 2
            box = np.clip([cx - w, cy - h, cx + w, cy + h], 0, [width, height] * 2)
            found.append((scores[batch, y, x, a], box))
        found = sorted(found, key=lambda pair: -pair[0])[: named.get("pre_nms_limit")]
        found = [(s, box) for s, box in found if min(box[2:] - box[:2]) > named.get("min_size", 1)]
        kept = naive_nms([box for _, box in found], [s for s, _ in found], -1, 0.4)
        expected += [(*found[i], batch) for i in kept[: named.get("post_nms_limit")]]
    order = (0, 3, 1, 2) if "nchw" in named else (0, 1, 2, 3)
    results = proposals(scores.transpose(order), deltas.transpose(order), anchors, sizes, **named)
    for actual, wanted in zip(results, zip(*expected, strict=True), strict=True):
        assert_allclose(actual, wanted, atol=1e-5)


@pytest.mark.parametrize(("dtype", "zero_point"), [(np.uint8, 128), (np.int8, 0)])
def test_quantized_proposals(dtype, zero_point):
    scores, deltas = (
        quantized((np.reshape(values, (1, 1, 2, -1)) + zero_point).astype(dtype), 0.25, zero_point)
        for values in ([1, 3], [0, 0, 0, 0, 1, 0, 0, 0])
    )
    anchors, sizes = quantized(np.int16([[-8, 0, 24, 16]]), 0.125), np.uint16([[80, 80]])
    kept, boxes, _ = proposals(scores, deltas, anchors, quantized(sizes, 0.125))
    assert (kept - zero_point).tolist() == [3, 1]
    assert (boxes / 8).tolist() == [[5, 0, 9, 2], [0, 0, 3, 2]]


def test_proposals_may_all_be_too_small():
    ones = np.ones((1, 1, 1, 4), np.float32)
    results = proposals(ones[..., :1], ones, [[0, 0, 1, 1]], [[9, 9]], min_size=50)
    assert [result.shape for result in results] == [(0,), (0, 4), (0,)]


def postprocess(dtype=np.float32, **named):
    """Two images. The first two anchors coincide, and the third's box moves and grows."""
    scores = np.array([[[1, 0.875, 0.25], [1, 0.5, 0.75], [1, 0, 0.625]], [[1, 0, 0]] * 3], dtype)
    deltas = np.zeros((2, 3, 5), dtype)
    deltas[:, 2] = [10, -4, 0, 8 * math.log(2), 99]
    anchors = [[1, 2, 2, 4], [1, 2, 2, 4], [10, 20, 2, 4]]
    defaults = {"max_detections": 3, "max_classes_per_detection": 1, "max_detections_per_class": 2}
    named = defaults | {"score_threshold": 0.125, "iou_threshold": 0.5} | named
    return run_operation("DETECTION_POSTPROCESSING", scores, deltas, anchors, 10, 4, 5, 8, **named)


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
@pytest.mark.parametrize(
    ("named", "eighths", "labels", "far"),
    [
        ({}, [7, 5, 0], [0, 1], [0, 1]),
        ({"background_in_labels": True}, [7, 5, 0], [1, 2], [0, 1]),
        ({"max_detections": 1, "max_classes_per_detection": 3}, [7, 2, 0], [0, 1], [0, 0]),
        ({"max_classes_per_detection": 2}, [7, 2, 5, 0, 0, 0], [0, 1, 1, 0], [0, 0, 1, 1]),
        ({"regular_nms": True}, [7, 6, 5], [0, 1, 1], [0, 0, 1]),
        ({"regular_nms": True, "max_detections": 2}, [7, 6], [0, 1], [0, 0]),
        ({"regular_nms": True, "max_detections_per_class": 1}, [7, 6, 0], [0, 1], [0, 0]),
    ],
)
def test_postprocessing(dtype, named, eighths, labels, far):
    scores, boxes, classes, counts = postprocess(dtype, **named)
    count = len(labels)
    assert (scores[0] * 8).tolist() == eighths
    assert (classes[0, :count].tolist(), counts.tolist()) == (labels, [count, 0])
    assert_allclose(boxes[0, :count], np.array([[0, 0, 2, 4], [11, 12, 13, 20]])[far], atol=0.01)
    assert not any(array[0, count:].any() or array[1].any() for array in (scores, boxes, classes))


HEATMAP = "HEATMAP_MAX_KEYPOINT"


def hill(x0, y0, height):
    y, x = np.indices((5, 5), np.float32)
    return height - 2 * (x - x0) ** 2 - (y - y0) ** 2 + (x - x0) * (y - y0)


def test_the_top_of_a_quadratic_is_found_exactly():
    heatmap = np.stack([hill(1.25, 2.75, 7), hill(3, 1.125, -2)], axis=-1)[None]
    scores, places = run_operation(HEATMAP, heatmap, [[10, 100, 20, 150]])
    assert_allclose(scores, [[7, -2]], atol=1e-5)
    assert_allclose(places, [[[13.5, 132.5], [17, 116.25]]], atol=1e-4)


def test_a_peak_in_a_corner_is_mirrored_and_so_stays():
    scores, places = run_operation(
        HEATMAP, np.float32([[1, 9], [0, 2]]).reshape(1, 2, 2, 1), [[0, 0, 2, 2]]
    )
    assert (scores.tolist(), places.tolist()) == ([[9]], [[[1.5, 0.5]]])


def test_a_flat_heatmap_peaks_at_its_first_pixel():
    scores, places = run_operation(HEATMAP, np.ones((1, 4, 4, 1), np.float16), [[0, 0, 8, 8]])
    assert (scores.tolist(), places.tolist()) == ([[1]], [[[1, 1]]])


def test_a_step_is_at_most_one_and_a_half_pixels():
    # The gradient is (0.5, 0) and the Hessian [[-2, 1.9], [1.9, -2]]: a step of (2.56, 2.44).
    patch = np.float32([[-0.2, -1, -4], [-1.5, 0, -0.5], [-4, -1, -0.2]])
    _, places = run_operation(HEATMAP, patch.reshape(1, 3, 3, 1), [[0, 0, 3, 3]])
    assert_allclose(places, [[[1.5 + 1.5, 1.5 + 1.5 * 0.95]]], atol=1e-5)


def test_signed_nchw_equals_shifted_unsigned_nhwc():
    stored = np.random.default_rng(0).integers(0, 256, (2, 4, 4, 3))
    boxes = quantized(np.uint16([[0, 8, 80, 160], [16, 16, 40, 24]]), 0.125)
    unsigned = run_operation(HEATMAP, quantized(stored.astype(np.uint8), 0.5, 100), boxes)
    shifted = quantized((stored - 128).astype(np.int8).transpose(0, 3, 1, 2), 0.5, -28)
    signed = run_operation(HEATMAP, shifted, boxes, nchw=True)
    assert_array_equal(signed[0], unsigned[0].astype(int) - 128)
    assert_array_equal(signed[1], unsigned[1])


def test_an_inverted_heatmap_box_fails():
    with pytest.raises(nntypes.ExecutionError, match="must have x1 <= x2"):
        run_operation(HEATMAP, np.ones((1, 2, 2, 1), np.float32), [[3, 0, 2, 2]])
