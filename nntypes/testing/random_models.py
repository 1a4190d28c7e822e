"""Random models that are valid and run: from a seed, or as a Hypothesis strategy."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from nntypes._plumbing.arguments import as_integer, as_list
from nntypes._plumbing.collector import collector_paused
from nntypes._plumbing.wording import series
from nntypes.errors import FormatError
from nntypes.hal.base import ModelBase
from nntypes.hal.catalog import OPERATION_SINCE, as_operand_type, operation_types
from nntypes.hal.enums import OperandType, OperationType
from nntypes.hal.versions import HalVersion
from nntypes.testing.generator.choices import Choices, runnable_types
from nntypes.testing.generator.graphs import LARGEST_SIZE, RandomGraph
from nntypes.testing.generator.tensors import Random
from nntypes.validation.queries import supports

if TYPE_CHECKING:
    from hypothesis.strategies import SearchStrategy


def random_model(
    version: HalVersion | str | int = HalVersion.CANONICAL,
    *,
    seed: int = 0,
    operations: Iterable[OperationType | int | str] | None = None,
    types: Iterable[OperandType | int | str] | None = None,
    size: int = 10,
) -> ModelBase:
    """A valid model of a version, with `size` operations, that runs on `random_inputs`.

    The same arguments give the same model. Only `operations` are used, and each of them is if
    `size` allows. Each operation computes on one of `types`, in the sense of `supports`. The
    subgraphs of IF and WHILE add element-wise operations, which `size` does not count. Raises
    `FormatError` for arguments that no model can meet.
    """
    choices, size = _choices(version, operations, types), _size(size)
    seed, codes = as_integer(seed, "an integer for the seed"), list(choices.types)
    graph = RandomGraph(choices, Random(seed))
    # The first operation is the only one that may be any, so seeds take them all in turn.
    turn, first = divmod(seed, len(codes))
    first_types = choices.types[codes[first]]
    missing = dict.fromkeys(codes if operations is not None and size >= len(codes) else ())
    with collector_paused():
        graph.start(codes[first], first_types[turn % len(first_types)])
        missing.pop(codes[first], None)
        for left in range(size - 1, 0, -1):
            if left > len(missing):
                code = graph.extend_by_any()
            else:
                order = graph.rng.sample(list(missing), len(missing))
                if (joined := next(filter(graph.extend, order), None)) is None:
                    graph.start(order[0])
                code = order[0] if joined is None else joined
            missing.pop(code, None)
        return graph.finish()


def models(
    version: HalVersion | str | int = HalVersion.CANONICAL,
    *,
    operations: Iterable[OperationType | int | str] | None = None,
    types: Iterable[OperandType | int | str] | None = None,
    size: int = 10,
) -> "SearchStrategy[ModelBase]":
    """A Hypothesis strategy for models like `random_model`'s, of 1 to `size` operations.

    A failing example shrinks to few operations on small tensors. Raises `ModuleNotFoundError` if
    Hypothesis is not installed.
    """
    try:
        from hypothesis import strategies
    except ImportError:
        raise ModuleNotFoundError(
            'nntypes.testing.models needs Hypothesis: run `pip install "nntypes[hypothesis]"`',
            name="hypothesis",
        ) from None
    choices, size = _choices(version, operations, types), _size(size)

    def build(steps: Sequence[tuple[OperationType, int]], type: int, largest: int) -> ModelBase:
        # Each step has its own seed, so that it changes little when Hypothesis drops another.
        (first, seed), *others = steps
        graph = RandomGraph(choices, Random(seed), largest)
        graph.start(first, choices.types[first][type % len(choices.types[first])])
        for code, seed in others:
            graph.rng = Random(seed)
            if not graph.extend(code):
                graph.extend_by_any()
        return graph.finish()

    step = strategies.tuples(
        strategies.sampled_from(list(choices.types)), strategies.integers(0, 2**16)
    )
    return strategies.builds(
        build,
        strategies.lists(step, min_size=1, max_size=size),
        strategies.integers(0, len(OperandType)),
        strategies.integers(1, LARGEST_SIZE),
    )


def _size(size: int) -> int:
    if (size := as_integer(size, "a number of operations for the size")) < 1:
        raise FormatError(f"size is {size}; a model has 1 or more operations")
    return size


def _choices(version: HalVersion | str | int, operations: object, types: object) -> Choices:
    """The operations and types to draw from, each of which must be of use."""
    version = HalVersion(version)
    codes = sorted(set(operation_types(version)) - {OperationType.OEM_OPERATION})
    if operations is not None:
        codes = sorted({_operation(key, version) for key in _listed(operations, "operations")})
    allowed = {code: runnable_types(code, version) for code in codes}
    if types is None:
        return Choices(version, allowed)
    wanted = sorted({as_operand_type(key) for key in _listed(types, "types")})
    chosen = {code: tuple(type for type in allowed[code] if type in wanted) for code in codes}
    for code in codes if operations is not None else ():
        if not chosen[code]:
            is_valid = any(supports(code, version, type) for type in wanted)
            raise FormatError(
                f"{code} {'does not run on' if is_valid else 'does not take'} {series(wanted)} in "
                f"{version.label}; it can be drawn on {series(allowed[code])}"
            )
    for type in wanted:
        if not any(type in each for each in chosen.values()):
            subject = "no operation" if operations is None else "none of these operations"
            raise FormatError(f"{subject} can be drawn on {type} in {version.label}")
    return Choices(version, {code: each for code, each in chosen.items() if each})


def _listed(items: object, noun: str) -> list[object]:
    if not (listed := as_list(items, noun)):
        raise FormatError(f"the list of {noun} is empty; leave it out to allow all")
    return listed


def _operation(key: object, version: HalVersion) -> OperationType:
    code = OperationType.of(key, "an operation")
    if code is OperationType.OEM_OPERATION:
        raise FormatError(f"{code} can't be drawn, as only its vendor knows what it takes")
    if not supports(code, version):
        raise FormatError(f"{code} needs {OPERATION_SINCE[code].label}, not {version.label}")
    return code
