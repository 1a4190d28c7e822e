"""Shape inference: one rule for each operation, shared by validation, the builder and the executor.

A rule takes a `Call` and returns a shape for each output, with None for whatever it can't know. It
raises `ShapeError` only for what is sure to fail, whatever the unknowns turn out to be. Nothing
here imports numpy.
"""
