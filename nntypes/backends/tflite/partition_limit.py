"""The limit on the number of partitions, which keeps those with the most operators.

The delegate ranks them with C++'s `std::sort`, which leaves the order of ties open. This follows
GNU's library, with which the delegate was recorded: it keeps the order of up to 16 items, and
shuffles longer lists with a quicksort first. A phone's library may break those ties otherwise.
"""

from collections.abc import Sequence

from nntypes.backends.tflite.scheduling import Cut

_LONGEST_STABLE = 16


def largest(cuts: Sequence[Cut], limit: int) -> tuple[list[Cut], list[Cut]]:
    """The partitions that a limit keeps and those that it drops. A limit of 0 keeps all."""
    kept = set(ranking([len(each.operators) for each in cuts])[:limit]) if limit else None
    return (
        [each for i, each in enumerate(cuts) if kept is None or i in kept],
        [each for i, each in enumerate(cuts) if kept is not None and i not in kept],
    )


def ranking(sizes: Sequence[int]) -> list[int]:
    """The indexes of some sizes, from that of the largest to that of the smallest."""
    order = list(range(len(sizes)))
    spans = [(0, len(order), 2 * (len(order).bit_length() - 1))]
    while spans:
        start, stop, depth_left = spans.pop()
        if stop - start > _LONGEST_STABLE and depth_left:
            border = _divide(order, sizes, start, stop)
            spans += [(start, border, depth_left - 1), (border, stop, depth_left - 1)]
    return sorted(order, key=lambda index: -sizes[index])


def _divide(order: list[int], sizes: Sequence[int], start: int, stop: int) -> int:
    """Hoare's partition of a span around the median of three. Returns where the smaller begin."""
    second, middle, last = start + 1, (start + stop) // 2, stop - 1
    a, b, c = (sizes[order[place]] for place in (second, middle, last))
    if a > b:
        median = middle if b > c else last if a > c else second
    else:
        median = second if a > c else last if b > c else middle
    order[start], order[median] = order[median], order[start]
    pivot, left, right = sizes[order[start]], second, last
    while True:
        while sizes[order[left]] > pivot:
            left += 1
        while sizes[order[right]] < pivot:
            right -= 1
        if left >= right:
            return left
        order[left], order[right] = order[right], order[left]
        left, right = left + 1, right - 1
