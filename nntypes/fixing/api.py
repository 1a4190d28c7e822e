"""`fix`, which makes of a model a .tflite or .onnx file that a phone accelerates."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Literal, cast, get_args

from nntypes._plumbing.arguments import InputShapes, as_integer
from nntypes._plumbing.bulk import Bulk, Piece, joined
from nntypes._plumbing.collector import collector_paused
from nntypes._plumbing.files import FileBytes, FilePath
from nntypes._plumbing.wording import quote
from nntypes.backends.backend import DEFAULT_OPTIONS, AppOptions, Phone
from nntypes.backends.registry import backend_for
from nntypes.errors import ConversionError, FormatError, LimitError
from nntypes.fixing.bundles import fix_members, fixed_bundle
from nntypes.fixing.editor import MAX_SLOWDOWN, Runs, Settings
from nntypes.fixing.figures import Change
from nntypes.fixing.fixed import Fixed, FixedFile
from nntypes.fixing.tflite.passes import fix_in_passes
from nntypes.fixing.tflite.patching.guards import built_in_axes, static_axes, with_inputs_guarded
from nntypes.fixing.tflite.patching.target import DelegateTarget
from nntypes.fixing.tflite.running.activations import refuse_if_too_large
from nntypes.fixing.tflite.running.comparing import verify_export
from nntypes.fixing.tflite.running.trial_inputs import checked_runs
from nntypes.fixing.worth import checked_slowdown
from nntypes.formats.detection import Format, identify
from nntypes.formats.model_file import ModelFile
from nntypes.formats.onnx import require_extra
from nntypes.formats.opening import open_path
from nntypes.formats.tflite.cost import graph_cost
from nntypes.formats.tflite.exporter.whole_model import to_tflite
from nntypes.formats.tflite.format.writer import write_file
from nntypes.formats.tflite.prepare import prepare_graph
from nntypes.hal.base import ModelBase
from nntypes.hal.json.reading import Folder
from nntypes.ir.arrays import Array
from nntypes.ir.cost import Cost
from nntypes.lowering.comparison import LOSSY_SHARE, checked_tolerance
from nntypes.lowering.targets.choice import TargetChoice
from nntypes.runtime.time_limit import time_limited

FixedFormat = Literal["tflite", "onnx"]


def fix(
    model: FilePath | FileBytes | ModelBase,
    target: TargetChoice,
    *,
    format: FixedFormat = "tflite",
    lossy: bool = False,
    tolerance: float = LOSSY_SHARE,
    input_shapes: InputShapes | None = None,
    signature: str | None = None,
    inputs: Iterable[Sequence[Array | None]] | None = None,
    seed: int = 0,
    driver: TargetChoice | None = None,
    max_partitions: int = DEFAULT_OPTIONS.max_partitions,
    disallow_nnapi_cpu: bool | None = DEFAULT_OPTIONS.disallow_nnapi_cpu,
    allow_dynamic_dimensions: bool = DEFAULT_OPTIONS.allow_dynamic_dimensions,
    allow_fp16: bool = DEFAULT_OPTIONS.allow_fp16,
    time_limit: float | None = None,
    max_slowdown: float = MAX_SLOWDOWN,
) -> Fixed:
    """Rewrite a .tflite file, so that TFLite's delegate on a target takes as much of it as it can.

    A target stands for that release and all later ones, and `later` says what those do.
    The result can take the original's place in an app, and gives its results on `inputs`, a list of
    arrays for each run, or else on random inputs from `seed`. `lossy=True` allows rewrites that
    cost accuracy, if no result moves by more than the share `tolerance` of its range. Without it, a
    result that stops short says in `with_lossy` what it would reach. Every
    signature is fixed; `signature` picks the one that `input_shapes` and `inputs` are for, and that
    is reported on.

    No rewrite is made that costs more than it gains, unless it ends an error or a fault. A model
    that becomes whole may take `max_slowdown` times its work and memory, by an estimate.

    `driver` and the app's options are as for `delegation`. With `allow_fp16`, no rewrite is made
    that `needs_float32`.

    With `format="onnx"`, an .onnx file stays one, and is fixed for ONNX Runtime's NNAPI provider.
    `data` then holds its external weights too, and `LimitError` is raised if that is over 2 GiB.

    Of a MediaPipe .task bundle, each .tflite file is fixed and all else is kept: see `members`.
    A model in another format is exported first, and raises `ConversionError` if it can't be,
    or if its results could differ and `lossy` is not set.
    Raises `LimitError` if the activations are too large, or if checking the result runs out of
    memory or of `time_limit` seconds, which are 300 unless given, and 10 for a run with a loop.
    """
    if format not in get_args(FixedFormat):
        raise FormatError(f'format is {quote(format)}; expected "tflite" or "onnx"')
    phone, seed = Phone.of(target, driver), as_integer(seed, "a seed")
    options = AppOptions(
        max_partitions, disallow_nnapi_cpu, allow_dynamic_dimensions, allow_fp16
    ).checked()
    settings = Settings(
        phone,
        bool(lossy),
        checked_tolerance(tolerance),
        seed,
        options,
        checked_slowdown(max_slowdown),
    )

    def fix_one(given: Piece | ModelBase, folder: Folder = None) -> FixedFile:
        file = ModelFile(given, folder, False, input_shapes or None, signature, borrows=False)
        with time_limited(time_limit):
            return fix_file(file, settings, inputs, format)

    if isinstance(model, ModelBase):
        result = fix_one(model)
    elif (opened := open_path(model)).archive:
        is_for_one = bool(input_shapes) or inputs is not None or signature is not None
        return fixed_bundle(opened, fix_members(opened, fix_one, is_for_one_model=is_for_one))
    else:
        found = opened.only_model()
        result = fix_one(found.read(), found.folder)
    if format == "onnx":
        from nntypes.fixing.onnx.api import contents_of

        return replace(result.fixed, data=joined(contents_of(result.file)))
    return replace(result.fixed, data=joined(result.contents))


def fix_file(
    original: ModelFile,
    settings: Settings,
    inputs: Iterable[Sequence[Array | None]] | None = None,
    format: FixedFormat = "tflite",
) -> FixedFile:
    """As `fix`, without copying any weight. A file of another format is exported first."""
    if format == "onnx":
        require_onnx(original)
        from nntypes.fixing.onnx.api import fix_onnx

        return fix_onnx(original, settings, inputs)
    with collector_paused():
        model = None if original.tflite else _model_in(original, settings.lossy)
        file = ModelFile(to_tflite(model, lossy=settings.lossy)) if model else original
        if model and file.tflite:
            refuse_if_too_large(file.tflite.subgraphs[0])
            relied_on = static_axes if _may_fold_sizes(original) else built_in_axes
            if axes := relied_on(file.tflite):
                target = DelegateTarget(settings.phone, settings.options)
                file = ModelFile(write_file(with_inputs_guarded(file.tflite, axes, target)))
        backend = backend_for(file)
        assert backend
        runs = None if inputs is None else checked_runs(inputs, file)
        result = fix_in_passes(file, backend, settings, runs)
        result = _with_figures(result, file, original)
    return _beside_model(model, result, runs, settings) if model else result


def _beside_model(
    model: ModelBase, result: FixedFile, runs: Runs | None, settings: Settings
) -> FixedFile:
    """An exported result, compared with its model. So is the lossy one that it tells of."""
    fixed = verify_export(model, result, runs, settings)
    if result.lossy and (told := fixed.with_lossy):
        fixed = replace(fixed, with_lossy=None)
        with suppress(ConversionError, LimitError):
            found = _beside_model(model, result.lossy, runs, settings.at_any_loss())
            told = replace(told, verification=found.fixed.verification, tolerance=found.loss)
            fixed = replace(fixed, with_lossy=told)
    moved = fixed.verification.share if settings.lossy and fixed.verification is not None else 0
    return result._replace(fixed=fixed, loss=max(result.loss, moved))


def require_onnx(file: ModelFile) -> None:
    """Raise `FormatError` unless a file can be fixed as an .onnx file."""
    found = identify(file.given) if isinstance(file.given, Piece) else "a model of nntypes's own"
    if found is not Format.ONNX:
        raise FormatError(
            f"only an ONNX model can be fixed as an .onnx file, and this seems to be {found}; "
            "any model can be fixed as a .tflite file"
        )
    if file.signature is not None:
        raise FormatError(f"an ONNX model has no signature {quote(file.signature)}, nor any other")
    require_extra()


def _with_figures(result: FixedFile, file: ModelFile, source: ModelFile) -> FixedFile:
    """A result with the costs of its entry point, beside those in the `file` made of `source`."""

    def cost(each: ModelFile) -> Cost:
        assert each.tflite
        return graph_cost(prepare_graph(each.tflite, each.entry.subgraph, each.entry.shapes))[0]

    old = cost(file)
    new = old if result.file is file else cost(result.file)
    given = file.given if isinstance(source.given, ModelBase) else source.given
    fixed = replace(
        result.fixed,
        size=Change(len(cast("Bulk", given)), len(result.contents)),
        work=Change(old.work, new.work),
        peak_memory=Change(old.memory, new.memory),
    )
    return result._replace(fixed=fixed)


def _may_fold_sizes(file: ModelFile) -> bool:
    """Whether any constant of an import may have been computed from its inputs' sizes."""
    operators = () if isinstance(file.content, ModelBase) else file.content.operators
    return bool(file.input_shapes) or any(op.name in ("Shape", "Size") for op in operators)


def _model_in(file: ModelFile, lossy: bool) -> ModelBase:
    content = file.content
    if isinstance(content, ModelBase):
        return content
    return content.as_model(lossy=lossy, borrowing=True)
