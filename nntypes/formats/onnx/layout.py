"""Lazy layouts: where the elements of an ONNX tensor lie in the NNAPI value that holds it.

A Reshape or a Transpose changes only the layout. Data moves when an operation needs it in another
order, so NCHW and NHWC transposes that cancel cost nothing, and a channel shuffle that the file
does at rank 5 is done at a rank that NNAPI supports.
"""

from collections.abc import Sequence
from typing import NamedTuple

from nntypes.formats.onnx.symbolic_shapes import Dim, Shape, quotient, volume


class Move(NamedTuple):
    """A data movement: reshape a value to `shape`, and then transpose it."""

    shape: Shape
    permutation: tuple[int, ...]


class Layout(NamedTuple):
    """The value's elements, read in order, fill an array of the shape `factors`.

    Each axis of the file's tensor is some of those factors, from the outermost to the innermost.
    """

    stored: Shape
    """The shape of the value."""
    factors: Shape
    """None of them is 1."""
    axes: tuple[tuple[int, ...], ...]

    @classmethod
    def of(
        cls, shape: Shape, order: Sequence[int] | None = None, stored: Shape | None = None
    ) -> "Layout":
        """The layout of a tensor whose axes are stored in some order, by default their own."""
        order = range(len(shape)) if order is None else order
        places = {axis: place for place, axis in enumerate(a for a in order if shape[a] != 1)}
        return cls(
            (tuple([shape[axis] for axis in order]) or (1,)) if stored is None else stored,
            tuple([shape[axis] for axis in places]),
            tuple([(places[axis],) if axis in places else () for axis in range(len(shape))]),
        )

    @property
    def shape(self) -> Shape:
        """The shape of the file's tensor."""
        return tuple([volume([self.factors[factor] for factor in axis]) for axis in self.axes])

    @property
    def sequence(self) -> list[int]:
        """The factors in the order in which the file's tensor has them."""
        return [factor for axis in self.axes for factor in axis]

    @property
    def is_in_order(self) -> bool:
        """True if the value stores the elements in the tensor's row-major order."""
        return self.sequence == list(range(len(self.factors)))

    @property
    def order(self) -> tuple[int, ...]:
        """The order of the axes that is closest to how they are stored."""
        long = sorted(
            (a for a, axis in enumerate(self.axes) if axis), key=lambda a: self.axes[a][-1]
        )
        units = [a for a, axis in enumerate(self.axes) if not axis]
        # Axes of size 1 can go anywhere. Where the value has them spares a RESHAPE.
        is_like = len(self.stored) == len(self.axes) and self.stored.count(1) == len(units)
        slots = self.stored if is_like else self.shape
        if not is_like and len(slots) == 4 and slots[2:] == (1, 1):
            slots = slots[0], 1, 1, slots[1]  # One number for each channel will meet an NHWC image.
        return tuple([(units if size == 1 else long).pop(0) for size in slots])

    @property
    def is_interleaved(self) -> bool:
        """True if some axis is not contiguous, as after an NHWC image is flattened."""
        return any(axis != tuple(range(axis[0], axis[0] + len(axis))) for axis in self.axes if axis)

    def factored(self, shape: Shape) -> Shape:
        """A shape that broadcasts to the tensor's, with each axis split into its factors."""
        pairs = zip(self.axes, shape, strict=True)
        return tuple([1 if size == 1 else self.factors[f] for axis, size in pairs for f in axis])

    def transposed(self, permutation: Sequence[int]) -> "Layout":
        """The layout of the tensor with its axes in another order."""
        return self._replace(axes=tuple([self.axes[axis] for axis in permutation]))

    def reshaped(self, shape: Shape) -> "Layout | None":
        """The layout of the tensor in another shape, or None if elements must move for that."""
        pending = self._runs()[::-1]
        pieces: list[tuple[int, Dim]] = []
        spans = []
        for wanted in shape:
            first = len(pieces)
            while wanted != 1:
                if not pending:
                    return None
                start, size = pending.pop()
                if (rest := quotient(wanted, size)) is not None:
                    pieces.append((start, size))
                    wanted = rest
                elif (rest := quotient(size, wanted)) is not None:
                    pieces.append((start, wanted))
                    pending.append((start, rest))
                    wanted = 1
                else:
                    return None
            spans.append(range(first, len(pieces)))
        if pending:
            return None
        stored = sorted(range(len(pieces)), key=lambda piece: pieces[piece][0])
        place = {piece: position for position, piece in enumerate(stored)}
        axes = tuple([tuple([place[piece] for piece in span]) for span in spans])
        return Layout(self.stored, tuple([pieces[piece][1] for piece in stored]), axes)

    def move(self, target: Shape) -> Move | None:
        """The transpose that restores the tensor's row-major order, or None if none is needed.

        It transposes the value's shape or gives `target` where it can, to save a RESHAPE.
        """
        runs = self._runs()
        if len(runs) < 2:
            return None
        stored = sorted(runs, key=lambda run: run[0])
        if groups := _grouped(self.stored, [size for _, size in stored]):
            axes_of = {start: group for (start, _), group in zip(stored, groups, strict=True)}
            long = [axis for start, _ in runs for axis in axes_of[start]]
            return Move(self.stored, _with_units(long, self.stored, target))
        if len(target) <= 4 and (groups := _grouped(target, [size for _, size in runs])):
            axes_of = {start: group for (start, _), group in zip(runs, groups, strict=True)}
            before = [axis for axis, size in enumerate(target) if size == 1]
            before += [axis for start, _ in stored for axis in axes_of[start]]
            shape = tuple([target[axis] for axis in before])
            return Move(shape, tuple(map(before.index, range(len(target)))))
        return Move(tuple([size for _, size in stored]), tuple(map(stored.index, runs)))

    def _runs(self) -> list[tuple[int, Dim]]:
        """The first factor and the size of each run of factors that is stored contiguously."""
        runs: list[tuple[int, Dim]] = []
        last = -2
        for factor in self.sequence:
            start, size = runs.pop() if factor == last + 1 else (factor, 1)
            runs.append((start, size * self.factors[factor]))
            last = factor
        return runs


def _grouped(shape: Shape, volumes: Sequence[Dim]) -> list[list[int]] | None:
    """The neighbouring axes, but for those of size 1, that make up each of some volumes."""
    long = iter([axis for axis, size in enumerate(shape) if size != 1])
    groups: list[list[int]] = []
    for wanted in volumes:
        groups.append([])
        left: Dim | None = wanted
        while left != 1:
            if left is None or (axis := next(long, None)) is None:
                return None
            groups[-1].append(axis)
            left = quotient(left, shape[axis])
    return groups


def _with_units(long: list[int], shape: Shape, target: Shape) -> tuple[int, ...]:
    """A permutation: the axes `long`, and those of size 1 where `target` has them if possible."""
    units = [axis for axis, size in enumerate(shape) if size == 1]
    if len(target) != len(shape) or target.count(1) != len(units):
        return (*units, *long)
    return tuple([(units if size == 1 else long).pop(0) for size in target])
