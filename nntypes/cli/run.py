"""`nntypes run`."""

import io
from argparse import Namespace
from collections.abc import Iterator, Mapping

import numpy as np

from nntypes._plumbing.wording import quote, sizes
from nntypes.cli import FINDING, OK
from nntypes.cli.files import InputFile, array_file, is_stdout, pool_files_blamed, write_output
from nntypes.cli.terminal import Line, aligned, print_lines, progress_shown
from nntypes.errors import FormatError
from nntypes.ir.arrays import Array
from nntypes.runtime.execution import Trace
from nntypes.runtime.inputs import narrowed, random_inputs, read_inputs
from nntypes.runtime.prepared import PreparedModel

_SHOWN_ELEMENTS = 6


def execute(options: Namespace) -> int:
    """Run a model once, summarize its outputs, and save them if asked to."""
    is_random = options.random or options.seed is not None
    if is_random + bool(options.inputs) + (options.request is not None) > 1:
        raise FormatError("give input files, or --random, or --request, but only one of them")
    if options.tensors and options.request is not None:
        raise FormatError("--tensors does not go with --request")
    with InputFile.model_in(options).named_in_errors() as file:
        model, int64_inputs = file.model_to_run()
    limits = {name: getattr(options, name) for name in ("memory_limit", "loop_timeout")}
    with file.named_in_errors(), pool_files_blamed(model.pools):
        prepared = PreparedModel(model, **{k: v for k, v in limits.items() if v is not None})
    saved: dict[str, Array] = {}

    outputs: list[Array | None]
    if options.request is not None:
        with InputFile.request_in(options).named_in_errors() as file:
            request = file.request()
            with pool_files_blamed(request.pools):
                result = prepared.execute(request)
        outputs = result.outputs
        if result.status:
            print_lines(
                [f"output {position} is {sizes(shape)}, too large for its place in the request"]
                for position, (shape, fits) in enumerate(result.output_shapes)
                if not fits
            )
            return FINDING
    else:
        inputs: list[Array | None]
        if is_random:
            inputs = [*random_inputs(model, options.seed or 0, memory_limit=prepared.memory_limit)]
            saved.update({f"in{i}": array for i, array in enumerate(inputs) if array is not None})
        elif model.main.input_indexes and not options.inputs:
            raise FormatError("the model needs inputs: give .npy or .npz files, or --random")
        else:
            files = [None if path == "none" else array_file(path) for path in options.inputs]
            inputs = read_inputs(files, model.main.input_names, prepared.memory_limit)
            inputs = narrowed(inputs, int64_inputs)

        def keep(trace: Trace) -> None:
            if trace.subgraph is None:
                saved.update({f"t{i}": array for i, array in trace.outputs.items()})

        with progress_shown():
            outputs = [*prepared.run(inputs, observer=keep if options.tensors else None)]

    results = {f"out{i}": array for i, array in enumerate(outputs) if array is not None}
    if options.output is not None:
        archive = io.BytesIO()
        np.savez(archive, **results, **saved)  # type: ignore[arg-type]
        write_output(options.output, archive.getvalue())
    names = {f"out{i}": model.main.operand_name(n) for i, n in enumerate(model.main.output_indexes)}
    print_lines(
        _summary(results, names), to_stderr=options.output is not None and is_stdout(options.output)
    )
    return OK


def _summary(results: Mapping[str, Array], names: Mapping[str, str | None]) -> Iterator[Line]:
    rows = []
    for key, array in results.items():
        first = [f"{value:.6g}" for value in array.flat[:_SHOWN_ELEMENTS].tolist()]
        values = ", ".join(first + ["..."] * (array.size > _SHOWN_ELEMENTS))
        title = f"{key} {quote(names[key])}" if names[key] else key
        rows.append([title, f"{array.dtype} {sizes(array.shape)}", values])
    return ([line] for line in aligned(rows))
