"""Generated graphs, fixed and then compared in LiteRT on inputs that `fix` did not draw.

For a long run: python -m benchmarks.fix_cases --random 3000
"""

import pytest

import nntypes
from nntypes.fixing.tflite.running import litert_process
from nntypes.formats.tflite.format.writer import write_file
from tests.support.fix_judge import complaints, differences
from tests.support.random_tflite import random_file
from tests.support.tflite_graphs import GraphSketch

COUNT = 25


@pytest.mark.parametrize(("api", "has_litert"), [(28, True), (29, True), (28, False), (30, False)])
def test_a_fixed_graph_gives_the_originals_results(api, has_litert, monkeypatch):
    monkeypatch.setattr(litert_process, "is_installed", lambda: has_litert)
    changed, first = 0, COUNT * (2 * api + has_litert)
    for seed in range(first, first + COUNT):
        fixed = nntypes.fix(data := random_file(seed), f"api-{api}")
        assert not any(rewrite.lossy for rewrite in fixed.rewrites), seed
        assert complaints(data, fixed, f"api-{api}", twice=False) == [], seed
        changed += bool(fixed.rewrites)
    assert changed >= COUNT // 5


def written(build, signature=()):
    s = GraphSketch()
    x = s.input(shape=(1, 97))
    s.tensors[x] = s.tensors[x]._replace(shape_signature=signature)
    return write_file(s.file(build(s, x)))


def reduced(s, name, x):
    return s.op(name, x, s.constant([1], "int32"), to=s.tensor(shape=(1, 1)), keep_dims=True)


def total(s, x):
    return reduced(s, "SUM", x)


def total_by_mean(s, x):
    return s.op("MUL", reduced(s, "MEAN", x), s.constant([97]))


def remembering(weight):
    def build(s, x):
        state = s.tensor(shape=(1, 1))
        s.tensors[state] = s.tensors[state]._replace(is_variable=True)
        weights = s.constant([[1] * 97]), s.constant([[weight]]), s.constant([0])
        return s.op("RNN", x, *weights, state, to=s.tensor(shape=(1, 1)))

    return build


WRONG = {
    "small": (written(total), written(lambda s, x: s.op("ADD", total(s, x), s.constant([1e-5])))),
    "resized": (written(total, (1, -1)), written(total_by_mean, (1, -1))),
    "ties|mask": tuple(
        written(lambda s, x, f=f: s.op("FLOOR", f(s, x))) for f in (total, total_by_mean)
    ),
    "normal": (written(remembering(0.5)), written(remembering(0))),
}


@pytest.mark.parametrize("kind", WRONG)
def test_the_judge_notices_each_kind_of_wrong_file(kind):
    original, wrong = WRONG[kind]
    assert differences(original, original) == []
    found = differences(original, wrong)
    assert any(word in line for line in found for word in kind.split("|")), found
