"""Importing a TFLite file's operators as NNAPI's operations. Start at `graphs.read_tflite`.

`operators/` has a function for each kind of operator, which gets an `ImportContext` and is listed
in the `registry`. `fragments` imports a few operators of a graph on their own, for `fix`.
"""

from nntypes.formats.tflite.importer.graphs import read_tflite
from nntypes.formats.tflite.importer.registry import operator_reference

__all__ = ["operator_reference", "read_tflite"]
