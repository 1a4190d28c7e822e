"""Fixing an .onnx file as an .onnx file, and putting the result together."""

from collections.abc import Callable, Iterable, Sequence
from copy import deepcopy
from dataclasses import replace
from typing import cast

import onnx

from nntypes._plumbing.arguments import InputShapes, as_path
from nntypes._plumbing.bulk import Bulk, whole
from nntypes._plumbing.collector import collector_paused
from nntypes._plumbing.files import Drafts, FilePath, is_stream
from nntypes._plumbing.wording import quote, series, sizes
from nntypes.backends.registry import backend_for
from nntypes.errors import FormatError, LimitError, WriteError
from nntypes.fixing.editor import Settings
from nntypes.fixing.figures import Change
from nntypes.fixing.fixed import FileRewrite, FixedFile
from nntypes.fixing.onnx.editor import OnnxEditor
from nntypes.fixing.onnx.reading import Graph
from nntypes.fixing.onnx.rewrites.search import STATIC_INPUTS
from nntypes.fixing.onnx.storage import graphs_in, is_external, pack, serialized, tensors_in
from nntypes.fixing.pipeline import run_pipeline, with_lossy_outcome
from nntypes.fixing.runs import given_runs
from nntypes.formats.model_file import ModelFile
from nntypes.formats.onnx.reader import TensorReader, TensorType, parse, tensor_type, text
from nntypes.formats.onnx.symbolic_shapes import Shape, as_sizes, is_static
from nntypes.formats.onnx.type_inference import TypeInference
from nntypes.ir.arrays import Array
from nntypes.validation.shapes.call import Sizes

_LONGEST_STEM = 50
_EXAMPLE_SIZES = (64, 224, 256, 1 << 14, 16, 1)
"""Strides halve the first several times. The others suit patches, audio, or a short table."""


def fix_onnx(
    original: ModelFile, settings: Settings, inputs: Iterable[Sequence[Array | None]] | None
) -> FixedFile:
    """As `fix_file`. The result's external data, if it has any, is still to be put in its place."""
    model, reader = _opened(original)
    file, stated = original, list[FileRewrite]()
    if original.input_shapes and _state_sizes(model, reader, original.input_shapes):
        file = replace(original, given=serialized(model), input_shapes=None)
        stated.append(FileRewrite(STATIC_INPUTS.name, ()))
    runs = None if inputs is None else given_runs(inputs, list(_inputs(model).values()))
    backend = backend_for(file)
    assert backend
    with collector_paused():
        editor = OnnxEditor(model, reader, settings)
        before = backend.delegations(file, settings.phone.and_later(), settings.options)

        def fixed_with(own: Settings) -> FixedFile:
            return run_pipeline(file, before, editor.with_settings(own), backend, own, runs)

        result = with_lossy_outcome(fixed_with, settings)
        old, new = editor.costs(result.file)
        is_unproven = stated and result.fixed.verification is None and not editor.can_run(runs)
        if is_unproven and _runs_at_some_size(original, settings):
            shapes = (f"{quote(n)} {sizes(s)}" for n, s in input_sizes(file).items() if s)
            raise FormatError(
                f"ONNX Runtime can't run the model on {series(list(shapes), 'and')}, though it can "
                "on other sizes. Give those that your app uses (--input-shape)"
            )
    fixed = replace(
        result.fixed,
        rewrites=stated + result.fixed.rewrites,
        size=Change(_size_of(original), _size_of(result.file)),
        work=Change(old.work, new.work),
        peak_memory=Change(old.memory, new.memory),
    )
    return result._replace(fixed=fixed)


def _runs_at_some_size(file: ModelFile, settings: Settings) -> bool:
    """Whether ONNX Runtime runs a file at the sizes that it states, or else at example ones."""
    model, reader = _opened(file)
    _state_sizes(model, reader, {**example_shapes(file)})
    try:
        return OnnxEditor(model, reader, settings).can_run(None)
    except LimitError:
        return False


def contents_of(file: ModelFile, save: Callable[[Bulk], str] | None = None) -> Bulk:
    """An .onnx file's bytes, with its external data inside unless `save` puts that beside it.

    Raises `LimitError` if the data must go inside, and does not fit.
    """
    model, reader = _opened(file)
    return serialized(model) if pack(model, reader, save) else cast("Bulk", file.given)


def write_onnx(file: ModelFile, path: FilePath) -> list[FilePath]:
    """Write an .onnx file, and its external data beside it. Gives the paths, the model's last.

    The data file's name has a digest of its contents, so it replaces no other model's.
    """
    named = as_path(path, WriteError)
    # The name is part of the model, and so must be valid Unicode.
    stem = named.with_name(named.stem[:_LONGEST_STEM].encode(errors="ignore").decode() or "model")
    # Behind a link to another folder, a file beside one name would not be beside the other.
    has_folder = not is_stream(named) and named.resolve().parent == named.parent.resolve()
    with Drafts() as drafts:

        def save(data: Bulk) -> str:
            return drafts.add_by_contents(stem, ".data", data, named).name

        drafts.add(path, contents_of(file, save if has_folder else None))
    return drafts.paths


def input_sizes(file: ModelFile) -> dict[str, Sizes | None]:
    """The shape of each input that an app must give, unless its rank is unknown."""
    return {name: shape for name, (_, shape) in _inputs(_opened(file)[0]).items()}


def example_shapes(file: ModelFile) -> dict[int, tuple[int, ...]]:
    """By position, a shape for each dynamic input, for advice that can be followed.

    A batch is 1, and other sizes are the first that leave the fewest tensors empty or unknown.
    There are none if such an input is stated to be empty, since no size of 0 can be given.
    """
    original, reader = _opened(file)
    given = _stated_inputs(original).values()
    dynamic = {i: x.shape for i, x in enumerate(given) if x.shape and not is_static(x.shape)}
    if any(0 in shape for shape in dynamic.values()):
        return {}
    batches = {shape[0] for shape in dynamic.values() if shape[1:]}

    def with_size(size: int) -> dict[int, tuple[int, ...]]:
        return {
            position: tuple(n if isinstance(n, int) else 1 if n in batches else size for n in shape)
            for position, shape in dynamic.items()
        }

    tries = list({tuple(x.values()): x for x in map(with_size, _EXAMPLE_SIZES)}.values())
    unsized: list[int] = []
    for shapes in tries if tries[1:] else ():
        model = deepcopy(original)
        _state_sizes(model, reader, {**shapes})
        unsized.append(sum(not node.is_static for node in Graph(model, reader).nodes.values()))
        if not unsized[-1]:
            break
    return tries[unsized.index(min(unsized)) if unsized else 0]


def _stated_inputs(model: onnx.ModelProto) -> dict[str, TensorType]:
    stored = {each.name for each in model.graph.initializer}
    return {text(x.name): tensor_type(x.type) for x in model.graph.input if x.name not in stored}


def _inputs(model: onnx.ModelProto) -> dict[str, tuple[str, Sizes | None]]:
    return {
        name: (str(dtype), None if shape is None else as_sizes(shape))
        for name, (dtype, shape, _) in _stated_inputs(model).items()
    }


def _opened(file: ModelFile) -> tuple[onnx.ModelProto, TensorReader]:
    model = parse(whole(cast("Bulk", file.given)))
    reader = TensorReader(file.folder, True, file.allow_outside_paths)
    reader.note_files_of(model)
    return model, reader


def _size_of(file: ModelFile) -> int:
    model, reader = _opened(file)
    external = (reader.array(each).nbytes for each in tensors_in(model) if is_external(each))
    return len(cast("Bulk", file.given)) + sum(external)


def _state_sizes(model: onnx.ModelProto, reader: TensorReader, shapes: InputShapes) -> bool:
    """Give a model's inputs some shapes, and its results those that follow. False if they had."""
    graph, inputs = model.graph, _inputs(model)
    inference = TypeInference(model, (), list(inputs), shapes)
    old = {name: shape for name, (_, shape) in inputs.items()}
    if all(old[name] == shape for name, shape in inference.given.items()):
        return False
    results = [each for each in (*graph.value_info, *graph.output) if each.name not in inputs]
    for each in (*graph.input, *graph.value_info, *graph.output):
        _state(each, inference.input(text(each.name), {}).shape)
    pairs = (
        pair for n, new in inference.given.items() for pair in zip(old[n] or (), new, strict=False)
    )
    if any(isinstance(before, int) and before != after for before, after in pairs):
        # A size that was static has changed, so no other that the file states can be trusted.
        inner = [t for each in [*graphs_in(graph)][1:] for t in (*each.value_info, *each.output)]
        for dim in (dim for each in (*results, *inner) for dim in each.type.tensor_type.shape.dim):
            dim.ClearField("value")
    tensors = Graph(model, reader).tensors
    for each in results:
        _state(each, tensors[text(each.name)].sizes if each.name in tensors else None)
    return True


def _state(info: onnx.ValueInfoProto, shape: Shape | None) -> None:
    """Put the sizes that are known in a tensor's type."""
    if shape is None or not info.type.HasField("tensor_type"):
        return
    dims = info.type.tensor_type.shape.dim
    if len(dims) != len(shape):
        del dims[:]
        dims.extend(onnx.TensorShapeProto.Dimension() for _ in shape)
    for dim, size in zip(dims, shape, strict=True):
        if isinstance(size, int):
            dim.dim_value = size
