"""A function for each family of TFLite's operators. Importing this fills the tables of mappers."""

from nntypes.formats.tflite.importer.operators import (  # noqa: F401
    arithmetic,
    comparisons,
    control_flow,
    conversions,
    images,
    layers,
    lookups,
    recurrent,
    reductions,
    shaping,
    slicing,
)
