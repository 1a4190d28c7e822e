"""Moving canonical's POINTER values into one new pool, which is how they reach a driver."""

from typing import TypeVar

from nntypes.errors import ConversionError
from nntypes.hal.base import LocationBase, ModelBase, OperandBase
from nntypes.hal.enums import ArgumentLifetime, Lifetime
from nntypes.hal.memory import MAX_OFFSET, POOL_ALIGNMENT, Memory, Packer
from nntypes.hal.request import ArgumentBase, RequestBase

_Holder = TypeVar("_Holder", OperandBase, ArgumentBase)


class _Flush:
    def __init__(self, pool_index: int, pointer: int, pooled: int) -> None:
        self._pool_index, self._pointer, self._pooled = pool_index, pointer, pooled
        self._packer = Packer(POOL_ALIGNMENT)
        self._size = 0
        self.moved = False

    def move(self, *groups: tuple[_Holder, ...]) -> list[tuple[_Holder, ...]]:
        """Copy each POINTER operand or argument into the pool, and return the groups updated.

        A pointer that holds fewer bytes than its length only has room reserved. That room lies past
        the pool's contents, so the value stays unreadable and no bytes are made up.
        """
        result = [list(group) for group in groups]
        pointers = [(g, i) for g in result for i, h in enumerate(g) if h.lifetime == self._pointer]
        for group, index in sorted(pointers, key=lambda at: _is_short(at[0][at[1]].location)):
            group[index] = self._move(group[index])
        return list(map(tuple, result))

    def _move(self, holder: _Holder) -> _Holder:
        self.moved, place = True, holder.location
        if _is_short(place):
            offset = self._size + -self._size % POOL_ALIGNMENT
        else:
            offset = self._packer.add((place.pointer or b"")[: place.length])
        self._size = offset + place.length
        if offset > MAX_OFFSET:
            raise ConversionError("the POINTER values take more than the 4 GiB that a pool can")
        moved = place._changed(pool_index=self._pool_index, offset=offset, padding=0, pointer=None)
        return holder._changed(lifetime=self._pooled, location=moved)

    def pool(self) -> Memory:
        # An extension's value may be empty, but a pool may not.
        data = self._packer.contents() if self._size else b"\0"
        return Memory(name="ashmem", size=self._size or 1, data=data or None)


def _is_short(place: LocationBase) -> bool:
    return len(place.pointer or b"") < place.length


def flush_model(model: ModelBase) -> ModelBase:
    """A valid canonical model without POINTER operands."""
    flush = _Flush(len(model.pools), Lifetime.POINTER, Lifetime.CONSTANT_REFERENCE)
    graphs = [graph for _, graph in model.subgraphs()]
    moved = flush.move(*(graph.operands for graph in graphs))
    graphs = [g._changed(operands=new) for g, new in zip(graphs, moved, strict=True)]
    if not flush.moved:
        return model
    pools = (*model.pools, flush.pool())
    return model._changed(main=graphs[0], referenced=tuple(graphs[1:]), pools=pools)


def flush_request(request: RequestBase) -> RequestBase:
    """A valid canonical request without POINTER arguments."""
    flush = _Flush(len(request.pools), ArgumentLifetime.POINTER, ArgumentLifetime.POOL)
    inputs, outputs = flush.move(request.inputs, request.outputs)
    if not flush.moved:
        return request
    pools = (*request.pools, flush.pool())
    return request._changed(inputs=inputs, outputs=outputs, pools=pools)
