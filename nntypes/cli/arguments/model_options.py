"""The options that say how to read a model, which every command that reads one takes."""

import argparse
import re
from collections.abc import Sequence

_SHAPE = re.compile(
    r"(?:(.+)=)?\s*[\[(]?\s*([0-9]{1,20}(?:\s*[,x]\s*[0-9]{1,20})*)?[\s,]*[\])]?", re.S
)


def add_model_options(parser: argparse.ArgumentParser) -> None:
    """Add the options that `InputFile.model_in` reads."""
    parser.add_argument(
        "--input-shape",
        dest="input_shapes",
        action=_AddShape,
        metavar="NAME=1,128,128,3",
        help="give sizes to an input, by its name or position (default 0); repeat it for others",
    )
    parser.add_argument("--signature", metavar="NAME", help="this entry point of a .tflite file")
    parser.add_argument(
        "--allow-outside-paths",
        action="store_true",
        help="let a pool's path lead out of the document's folder",
    )


class _AddShape(argparse.Action):
    def __call__(
        self,
        parser: argparse.ArgumentParser,
        namespace: argparse.Namespace,
        values: str | Sequence[object] | None,
        option_string: str | None = None,
    ) -> None:
        match = _SHAPE.fullmatch(str(values))
        if not (match and match[2]):
            message = f"expected an input's sizes, as in image=1,128,128,3, found {values!r}"
            raise argparse.ArgumentError(self, message)
        name, shape = match[1] or "0", [int(size) for size in re.findall("[0-9]+", match[2])]
        shapes = getattr(namespace, self.dest) or {}
        if shapes.get(name, shape) != shape:
            raise argparse.ArgumentError(self, f"the input {name!r} is given two shapes")
        setattr(namespace, self.dest, shapes | {name: shape})
