"""How each NNAPI operation is written in TFLite. Importing this fills `SPELLINGS`."""

from nntypes.formats.tflite.exporter.spellings import (  # noqa: F401
    along_axes,
    elementwise,
    moves,
    weighted,
    windows,
)
