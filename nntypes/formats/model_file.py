"""A model or a file as a caller gives it, of which each layer is read once and only if needed."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Self

from nntypes._plumbing.bulk import Bulk, Piece, whole
from nntypes._plumbing.input_shapes import InputShapes
from nntypes._plumbing.wording import quote
from nntypes.errors import FormatError
from nntypes.formats.detection import Format, identify
from nntypes.formats.loading import open_data
from nntypes.hal.base import ModelBase
from nntypes.hal.json.reading import Folder

if TYPE_CHECKING:
    from nntypes.formats.tflite.format.records import TfliteFile
    from nntypes.formats.tflite.importer.entry_points import EntryPoint
    from nntypes.ir.source import Source


@dataclass(frozen=True, eq=False)
class ModelFile:
    """A model or a file's bytes, with the options that say how to read it.

    Its properties raise `FormatError` if the file is malformed, or the options don't suit it.
    """

    given: "Bulk | ModelBase | Source"
    folder: Folder = None
    allow_outside_paths: bool = False
    input_shapes: InputShapes | None = None
    signature: str | None = None
    borrows: bool = True
    """Whether other files that hold its weights may be mapped, as nothing outlives them."""

    @classmethod
    def of_records(
        cls,
        file: "TfliteFile",
        contents: Bulk,
        input_shapes: InputShapes | None,
        signature: str | None,
    ) -> Self:
        """A .tflite file whose records are at hand, so that its `contents` need not be read."""
        reading = cls(contents, input_shapes=input_shapes, signature=signature)
        vars(reading)["tflite"] = file
        return reading

    @cached_property
    def tflite(self) -> "TfliteFile | None":
        """The file's records, if it is a .tflite file."""
        if not isinstance(self.given, Piece) or identify(self.given) is not Format.TFLITE:
            return None
        from nntypes.formats.tflite.format import reader

        return reader.read_file(self.given)

    @cached_property
    def entry(self) -> "EntryPoint":
        """The graph of a .tflite file that is meant, with its input shapes."""
        from nntypes.formats.tflite.importer.entry_points import entry_point

        assert self.tflite
        return entry_point(self.tflite, self.signature, self.input_shapes)

    @cached_property
    def content(self) -> "ModelBase | Source":
        """The model; or for a format that is imported its source, which may have refusals."""
        given, shapes, signature = self.given, self.input_shapes, self.signature
        if isinstance(given, Bulk) and self.tflite:
            from nntypes.formats.tflite.importer.graphs import import_file

            return import_file(self.tflite, len(given), input_shapes=shapes, signature=signature)
        if isinstance(given, Bulk):
            return open_data(
                whole(given),
                folder=self.folder,
                allow_outside_paths=self.allow_outside_paths,
                input_shapes=shapes,
                signature=signature,
                borrowing=self.borrows,
            )
        if signature is not None:
            raise FormatError(f"the model has no signature {quote(signature)}: only files do")
        if shapes is None:
            return given
        if not isinstance(given, ModelBase):
            raise FormatError("input shapes can be given to a model or a file, not to an import")
        from nntypes.builder.input_shapes import with_input_shapes

        return with_input_shapes(given, shapes)

    def hollow_model(self) -> ModelBase:
        """The model, which if it is imported lacks its weights. Raises `ConversionError`."""
        content = self.content
        return content if isinstance(content, ModelBase) else content.as_model(hollow=True)

    def others(self) -> list["ModelFile"]:
        """A reading for each other graph that has a signature, unless one was chosen."""
        if self.signature is not None or not self.tflite:
            return []
        keys = {each.subgraph: each.key for each in reversed(self.tflite.signatures)}
        readings = [
            replace(self, input_shapes=None, signature=keys[index])
            for index in sorted(keys.keys() - {self.entry.subgraph})
        ]
        for reading in readings:
            vars(reading)["tflite"] = self.tflite
        return readings
