"""What a report offers of `fix`. It runs `fix`, verification included, and tells the result."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

from nntypes._plumbing.bulk import Piece
from nntypes.backends.backend import AppOptions, Phone
from nntypes.backends.delegation import Delegation
from nntypes.backends.registry import backend_for
from nntypes.errors import Error, LimitError
from nntypes.formats.model_file import ModelFile
from nntypes.formats.tflite.example_shapes import example_shapes
from nntypes.hal.versions import HalVersion
from nntypes.ir.source import Source
from nntypes.lowering.comparison import LOSSY_SHARE
from nntypes.lowering.dry_run import DryRun
from nntypes.lowering.targets.choice import chosen_target
from nntypes.lowering.targets.profile import DriverProfile
from nntypes.reports.delegate_report import entry_points, passes, worst_of
from nntypes.runtime.time_limit import DEFAULT_LOOP_SECONDS, time_limited

if TYPE_CHECKING:
    from nntypes.fixing.api import FixedFormat
    from nntypes.fixing.fixed import Fixed, LossyOutcome

# Fixing more than this would keep a report waiting.
_MOST_OPERATORS, _MOST_ONCE_REWRITTEN, _MOST_BYTES = 1_000, 3_000, 32 << 20


class Offer(NamedTuple):
    """A result that `fix` has reached, and the arguments with which it reaches it again."""

    graphs: Sequence[Sequence[Delegation]]
    """The new file's entry points on the target, and then on each later release."""
    loss: float | None = None
    """How far a result moved, as a share of its range. None if it does not take `lossy`."""

    @classmethod
    def of(
        cls, result: "Fixed | LossyOutcome", signature: str | None, loss: float | None = None
    ) -> "Offer":
        """The offer of a result, for one signature or else for all."""
        return cls([entry_points(each, signature) for each in (result.after, *result.later)], loss)

    @property
    def works(self) -> bool:
        """Whether no release has an error or a fault, so that the command can exit 0."""
        return all(passes(each, 0) for each in self.graphs)

    @property
    def worst(self) -> Delegation:
        """The graph and release that get least, which is the target unless another gets less."""
        return min(map(worst_of, self.graphs), key=lambda each: (each.works, *_reach(each)))

    @property
    def min_share_percent(self) -> int | None:
        """The most that `--min-share` may ask for. None if the result is whole."""
        split = [graph for each in self.graphs for graph in each if not graph.whole]
        if not split:
            return None
        share = min(graph.multiply_add_share for graph in split)
        percent = math.floor(share * 100)
        # The product can round up to a whole number.
        return percent - (percent / 100 > share)

    @property
    def tolerance_percent(self) -> int | None:
        """The least whole `--tolerance` that it takes. None if the default is enough."""
        if self.loss is None or self.loss <= LOSSY_SHARE:
            return None
        return min(math.floor(self.loss * 100) + 1, 100)


class Offers(NamedTuple):
    """The result to offer, and the one that `lossy` or its absence gives in its place."""

    chosen: Offer | None
    other: Offer | None = None
    format: "FixedFormat" = "tflite"


def is_quick_to_fix(file: ModelFile, target: HalVersion | DriverProfile) -> bool:
    """Whether a file is an imported one that is small enough to be fixed for a report."""
    source = file.content
    if not (isinstance(source, Source) and isinstance(file.given, Piece)):
        return False
    graphs = file.tflite.subgraphs if file.tflite else [source]
    if sum(len(g.operators) for g in graphs) > _MOST_OPERATORS or len(file.given) > _MOST_BYTES:
        return False
    if source.external_bytes > _MOST_BYTES:
        return False
    dry_run = DryRun(chosen_target(target), lossy=False)
    return dry_run.verdict(source.program).size <= _MOST_ONCE_REWRITTEN


def _with_static_inputs(file: ModelFile, phone: Phone, options: AppOptions) -> ModelFile | None:
    """A .tflite file with example sizes for its dynamic inputs, if the delegate fails without."""
    backend = backend_for(file)
    if not (file.tflite and backend) or file.input_shapes:
        return None
    (outcome,) = backend.delegations(file, [phone], options)
    shapes = example_shapes(file.tflite, file.entry.subgraph) if outcome.error else {}
    return replace(file, input_shapes={**shapes}) if shapes else None


def offers(file: ModelFile, phone: Phone, options: AppOptions, lossy: bool) -> list[Offers]:
    """What fixing a file gains, in each format that is worth it. Raises `LimitError` if it is slow.

    An .onnx file stays one if that helps. It becomes a .tflite file only if that gets further.
    """
    backend, found = backend_for(file), list[Offers]()
    formats: list[FixedFormat] = ["onnx", "tflite"] if file.is_onnx else ["tflite"]
    for format in formats:
        best = found[0].chosen if found else None
        if best and best.worst.whole:
            break
        try:
            made = _offers_as(format, file, phone, options, lossy)
        except LimitError:
            if not found:
                raise
            continue
        except Error:
            continue
        if made.chosen and backend and format != formats[0]:
            if best is None:
                best = Offer([[each] for each in backend.delegations(file, [phone], options)])
            if best.works and _reach(made.chosen.worst) <= _reach(best.worst):
                continue
        found += [made] if made.chosen else []
    return found


def _offers_as(
    format: "FixedFormat", file: ModelFile, phone: Phone, options: AppOptions, lossy: bool
) -> Offers:
    """Fix a file, and keep only the outcome. Raises what `fix` does, with a shorter time limit.

    A lossy result is chosen if it gets further, unless it needs more than the default tolerance
    and there is an exact one. A file of another format gains if any of it goes to NNAPI.
    """
    from nntypes.fixing.api import fix_file
    from nntypes.fixing.editor import Settings

    # A file of another format is imported first, and that alone can need `lossy`.
    is_converted = format == "tflite" and not file.tflite
    source = file.content if is_converted else None
    must_be_lossy = isinstance(source, Source) and bool(source.differences())
    settings = Settings(phone, options=options)
    if lossy or must_be_lossy:
        settings = settings.at_any_loss()
    with time_limited(DEFAULT_LOOP_SECONDS):
        result = fix_file(file, settings, format=format)
    fixed = result.fixed
    own = Offer.of(fixed, file.signature, result.loss if settings.lossy else None)
    has_gained = own.works and (fixed.after.partitions if is_converted else fixed.rewrites)
    first = own if has_gained else None
    further = fixed.with_lossy and Offer.of(
        fixed.with_lossy, file.signature, fixed.with_lossy.tolerance
    )
    if not (further and further.works) or (first and _reach(further.worst) <= _reach(own.worst)):
        return Offers(first, None, format)
    if first and further.tolerance_percent:
        return Offers(first, further, format)
    return Offers(further, first, format)


def _reach(graph: Delegation) -> tuple[bool, float, int]:
    return graph.whole, round(graph.multiply_add_share, 3), -len(graph.partitions)


def static_offer(
    file: ModelFile, phone: Phone, options: AppOptions, lossy: bool, dynamic: Sequence[Offers]
) -> tuple[ModelFile, Offers] | None:
    """The file with example sizes and its offer, if that gets further than the `dynamic` ones.

    The file keeps its format, so that the app can keep its runtime. Raises as `offers` does.
    """
    own = next((each for each in dynamic if file.tflite or each.format == "onnx"), None)
    if not file.is_onnx:
        static = None if own else _with_static_inputs(file, phone, options)
        found = offers(static, phone, options, lossy) if static else []
        return (static, found[0]) if static and found else None
    from nntypes.fixing.onnx.api import example_shapes

    if file.input_shapes or not (shapes := example_shapes(file)):
        return None
    static = replace(file, input_shapes={**shapes})
    found = [each for each in offers(static, phone, options, lossy) if each.format == "onnx"]
    new, old = (each.chosen if each else None for each in (found and found[0], own))
    is_further = new and new.worst.partitions and (not old or _reach(new.worst) > _reach(old.worst))
    return (static, found[0]) if is_further else None
