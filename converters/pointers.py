"""Moving canonical's POINTER values into one new pool, which is how they reach a driver."""

from typing import TypeVar

from nntypes.builder.packing import POOL_ALIGNMENT, Packer
from nntypes.hal.base import ModelBase, OperandBase, SubgraphBase
from nntypes.hal.enums import ArgumentLifetime, Lifetime
from nntypes.hal.memory import Memory
from nntypes.hal.request import ArgumentBase, RequestBase

_Holder = TypeVar("_Holder", OperandBase, ArgumentBase)


class _Flush:
    def __init__(self, pool_index: int, pointer: int, pooled: int) -> None:
        self._pool_index, self._pointer, self._pooled = pool_index, pointer, pooled
        self._packer = Packer(POOL_ALIGNMENT)
        self.moved = False

    def move(self, holders: tuple[_Holder, ...]) -> tuple[_Holder, ...]:
        return tuple([self._move(h) if h.lifetime == self._pointer else h for h in holders])

    def _move(self, holder: _Holder) -> _Holder:
        self.moved = True
        offset = self._packer.add(holder.location.pointed_bytes())
        place = {"pool_index": self._pool_index, "offset": offset, "padding": 0, "pointer": None}
        location = holder.location.model_copy(update=place)
        return holder.model_copy(update={"lifetime": self._pooled, "location": location})

    def pool(self) -> Memory:
        # An extension's value may be empty, but a pool may not.
        return Memory.from_bytes(self._packer.contents() or b"\0")


def flush_model(model: ModelBase) -> ModelBase:
    """A valid canonical model without POINTER operands."""
    flush = _Flush(len(model.pools), Lifetime.POINTER, Lifetime.CONSTANT_REFERENCE)
    graphs: list[SubgraphBase] = [
        graph.model_copy(update={"operands": flush.move(graph.operands)})
        for _, graph in model.subgraphs()
    ]
    if not flush.moved:
        return model
    pools = (*model.pools, flush.pool())
    return model.model_copy(
        update={"main": graphs[0], "referenced": tuple(graphs[1:]), "pools": pools}
    )


def flush_request(request: RequestBase) -> RequestBase:
    """A valid canonical request without POINTER arguments."""
    flush = _Flush(len(request.pools), ArgumentLifetime.POINTER, ArgumentLifetime.POOL)
    inputs, outputs = flush.move(request.inputs), flush.move(request.outputs)
    if not flush.moved:
        return request
    pools = (*request.pools, flush.pool())
    return request.model_copy(update={"inputs": inputs, "outputs": outputs, "pools": pools})
