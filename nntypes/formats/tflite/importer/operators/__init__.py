"""A function for each family of TFLite's operators. Importing this fills the registry."""

from nntypes.formats.tflite.importer.operators import (  # noqa: F401
    arithmetic,
    control_flow,
    conversions,
    layers,
    recurrent,
    reductions,
    shaping,
    slicing,
)
