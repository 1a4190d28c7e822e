"""An exporter for each NNAPI operation that TFLite has. Importing this fills `EXPORTERS`.

An exporter is a function under `@exports`, and its docstring is its entry in the reference.
"""

from nntypes.formats.tflite.exporter.operators import convolution, elementwise, movement, reductions  # noqa: F401
