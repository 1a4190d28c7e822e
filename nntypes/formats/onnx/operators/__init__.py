"""The mappers of ONNX's operators. Importing this package fills `MAPPERS` and `FOLDERS`."""

from nntypes.formats.onnx.operators import (  # noqa: F401
    activations,
    arithmetic,
    constants,
    convolution,
    indexing,
    logic,
    matrices,
    normalization,
    pooling,
    quantized,
    recurrent,
    reductions,
    resizing,
    shaping,
    slicing,
)
