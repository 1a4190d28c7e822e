"""Which elements SLICE and STRIDED_SLICE take along each axis."""

from typing import NamedTuple

from nntypes.formats.tflite.preparation.prepared import Shape
from nntypes.formats.tflite.preparation.steps import PreparingStep, require


class Selection(NamedTuple):
    """The indexes taken along each axis of the input, and the shape that they make."""

    picks: list[range]
    shape: Shape


def slice_selection(step: PreparingStep) -> Selection:
    """What a SLICE takes."""
    shape, starts, lengths = step.shape(0), step.integers(1), step.integers(2)
    picks = [
        range(start, size if length == -1 else start + length)
        for size, start, length in zip(shape, starts, lengths, strict=False)
    ]
    fits = len(picks) == len(shape) and all(
        pick.start <= pick.stop <= size for pick, size in zip(picks, shape, strict=True)
    )
    require(fits, "it can't take {} elements from {} of {}", lengths, starts, shape)
    return Selection(picks, tuple(map(len, picks)))


def strided_selection(step: PreparingStep) -> Selection:
    """What a STRIDED_SLICE takes. Its masks have a bit for each entry of its arguments."""
    shape, strides = step.shape(0), step.integers(3)
    entries = range(len(strides))
    require(0 not in strides and len(strides) <= 32, "its strides are {}", strides)

    def marked(mask: str) -> set[int]:
        return {entry for entry in entries if step.option(mask + "_mask") >> entry & 1}

    ellipses, shrunk = marked("ellipsis"), marked("shrink_axis")
    new_axes = marked("new_axis") - ellipses
    from_first, to_last = marked("begin"), marked("end")
    starts, ends = step.integers(1), step.integers(2)
    picks: list[range] = []
    result: list[int] = []
    for entry in entries:
        rest = shape[len(picks) :]
        if entry in ellipses:
            later = sum(other not in new_axes for other in entries[entry + 1 :])
            covered = rest[: max(len(rest) - later, 1)]
            picks += map(range, covered)
            result += covered
        elif entry in new_axes:
            result.append(1)
        elif rest:
            start = None if entry in from_first else starts[entry]
            pick = range(rest[0])[
                start : None if entry in to_last else ends[entry] : strides[entry]
            ]
            if entry in shrunk:
                picks.append(range(pick.start, pick.start + 1))
                continue
            if step.option("offset"):
                pick = range(pick.start, pick.start + ends[entry], pick.step)
            picks.append(pick)
            result.append(len(pick))
    rest = shape[len(picks) :]
    return Selection([*picks, *map(range, rest)], (*result, *rest))


def strided_shape(step: PreparingStep) -> Shape:
    """The shape of a STRIDED_SLICE. With `offset`, its ends are lengths and no start matters."""
    if not step.option("offset") or step.option("ellipsis_mask") or step.option("new_axis_mask"):
        return strided_selection(step).shape
    lengths = zip(step.integers(2), step.integers(3), strict=True)
    taken = [len(range(0, length, stride)) for length, stride in lengths]
    whole = (*taken, *step.shape(0)[len(taken) :])
    shrunk = step.option("shrink_axis_mask")
    return tuple(size for axis, size in enumerate(whole) if not shrunk >> axis & 1)
