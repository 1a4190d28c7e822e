"""The mappers of ONNX's operators. Importing this package fills `MAPPERS` and `FOLDERS`.

A mapper is a function under `@maps`, which takes a `NodeContext` and returns its output tensors.
`activations` has short examples. `layout_propagation` and `windows` hold what mappers share.
"""

from nntypes.formats.onnx.operators import (  # noqa: F401
    activations,
    arithmetic,
    constants,
    convolution,
    indexing,
    matrices,
    quantized,
    recurrent,
    reductions,
    resizing,
    shaping,
    slicing,
)
