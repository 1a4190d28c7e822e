"""Making, of a model in any format, a .tflite file that a phone accelerates."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from numbers import Real

import numpy as np

from nntypes._plumbing.arguments import as_integer, as_path
from nntypes._plumbing.bulk import Piece
from nntypes._plumbing.collector import collector_paused
from nntypes._plumbing.files import FileBytes, FilePath
from nntypes._plumbing.input_shapes import InputShapes
from nntypes._plumbing.progress import stage
from nntypes._plumbing.wording import count, quote, sizes
from nntypes.backends.backend import DEFAULT_PARTITION_LIMIT
from nntypes.builder.input_shapes import with_input_shapes
from nntypes.errors import ConversionError, FormatError, InputError
from nntypes.fixing.checking import Leeway, check_export
from nntypes.fixing.fixed import Fixed, Mending
from nntypes.fixing.mending import mend
from nntypes.fixing.settings import Settings
from nntypes.fixing.trial_inputs import Runs, seeded_runs
from nntypes.formats.detection import Format, identify
from nntypes.formats.loading import open_data, view_model_file
from nntypes.formats.tflite.exporter.whole_model import to_tflite
from nntypes.formats.tflite.format.reader import read_file
from nntypes.formats.tflite.format.records import Subgraph
from nntypes.formats.tflite.importer.entry_points import EntryPoint, entry_point
from nntypes.hal.base import ModelBase
from nntypes.hal.json.reading import Folder
from nntypes.ir.arrays import Array, little_endian
from nntypes.lowering.comparison import LOSSY_SHARE
from nntypes.lowering.targets.choice import TargetChoice, chosen_target
from nntypes.lowering.verification import as_runs
from nntypes.validation.shapes.sizes import agree


def fix(
    model: FilePath | FileBytes | ModelBase,
    target: TargetChoice,
    *,
    lossy: bool = False,
    tolerance: float = LOSSY_SHARE,
    input_shapes: InputShapes | None = None,
    signature: str | None = None,
    inputs: Iterable[Sequence[Array | None]] | None = None,
    seed: int = 0,
    max_partitions: int = DEFAULT_PARTITION_LIMIT,
) -> Fixed:
    """Rewrite a .tflite file, so that TFLite's delegate on a target takes as much of it as it can.

    The result can take the original's place in an app, and gives its results on `inputs`, a list of
    arrays for each run, or else on random inputs from `seed`. `lossy=True` allows rewrites that
    cost accuracy, if no result moves by more than the share `tolerance` of its range. Every
    signature is fixed; `signature` picks the one that `input_shapes` and `inputs` are for, and that
    is reported on.

    A model in another format is exported first, and raises `ConversionError` if it can't be.
    """
    settings = Settings(
        chosen_target(target),
        bool(lossy),
        max_partitions,
        as_integer(seed, "a seed"),
        checked_tolerance(tolerance),
    )
    folder: Folder = None
    subject: Piece | ModelBase
    if isinstance(model, FileBytes):
        subject = bytes(model)
    elif isinstance(model, ModelBase):
        subject = with_input_shapes(model, input_shapes) if input_shapes else model
    else:
        subject, folder = view_model_file(model), as_path(model).parent
    if not isinstance(subject, ModelBase) and identify(subject) is not Format.TFLITE:
        opened = open_data(subject, folder=folder, input_shapes=input_shapes, signature=signature)
        subject = opened if isinstance(opened, ModelBase) else opened.as_model(borrowing=True)
    return repair(subject, settings, input_shapes, signature, inputs).fixed()


def checked_tolerance(tolerance: object) -> float:
    """An argument that must be a share of a result's range."""
    if not isinstance(tolerance, Real) or not 0 < float(tolerance) <= 1:
        raise FormatError(f"a tolerance is above 0 and at most 1 (100%), not {quote(tolerance)}")
    return float(tolerance)


def repair(
    subject: Piece | ModelBase,
    settings: Settings,
    input_shapes: InputShapes | None,
    signature: str | None,
    inputs: Iterable[Sequence[Array | None]] | None,
) -> Mending:
    """As `fix`, for a .tflite file's bytes or a model that has its shapes. No weight is copied."""
    data = to_tflite(subject) if isinstance(subject, ModelBase) else subject
    with collector_paused():
        file = read_file(data)
        entry = entry_point(file, signature, input_shapes if data is subject else None)
        runs = (
            None if inputs is None else _given_runs(inputs, file.subgraphs[entry.subgraph], entry)
        )
        mending = mend(file, data, entry, settings._replace(file_size=len(data)), runs)
    if not isinstance(subject, ModelBase):
        return mending
    return mending._replace(account=_checked_against(subject, mending, runs, settings))


def _given_runs(
    inputs: Iterable[Sequence[Array | None]], graph: Subgraph, entry: EntryPoint
) -> Runs:
    """The caller's inputs, which must have the types and the fixed sizes of the graph's."""
    runs = [[little_endian(np.asarray(array)) for array in run] for run in as_runs(inputs)]
    for run in runs:
        if len(run) != len(graph.inputs):
            raise InputError(f"the model has {count(len(graph.inputs), 'input')}, not {len(run)}")
        for position, (array, index) in enumerate(zip(run, graph.inputs, strict=True)):
            tensor = graph.tensors[index]
            shape = entry.shapes.get(position, tensor.open_shape)
            if array.dtype.name != tensor.type or not agree(array.shape, shape):
                raise InputError(
                    f"input {position} is {array.dtype} {sizes(array.shape)}; the model takes "
                    f"{tensor.type} {sizes(shape)}"
                )
    return runs


@stage("Running the file beside the model")
def _checked_against(
    model: ModelBase, mending: Mending, given: Runs | None, settings: Settings
) -> Fixed:
    """A result that was exported from a model, with its comparison to that model."""
    fixed, file, contents = mending
    runs = given or seeded_runs(file.subgraphs[0], settings.seed)
    leeway = Leeway(any(rewrite.lossy for rewrite in fixed.rewrites), settings.tolerance)
    size, seeded = len(contents), given is None
    outcome = runs and check_export(model, file, runs, leeway, seeded=seeded, size=size)
    if not outcome:
        return fixed
    if not outcome.ok:
        details = "; ".join(outcome.verification.details()) if outcome.verification else "it fails"
        raise ConversionError(
            f"in {outcome.checker}, the .tflite file does not match the model: {details}. If it is "
            "quantized, rounding may have grown: judge it on real inputs (--inputs), or allow more "
            "(--lossy --tolerance)"
        )
    return replace(fixed, verification=outcome.verification, checked_with=outcome.checker)
