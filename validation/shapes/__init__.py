"""Shape inference: one rule for each operation, shared by validation, the builder and the executor.

A rule takes a `Call` and returns a shape for each output, with None for whatever it can't know. It
raises `ShapeError` only for what is sure to fail, whatever the unknowns turn out to be. Nothing
here imports numpy.

Start at `rules.infer`, and at `call` for what a rule is given. `sizes`, `axes`, `layout` and
`windows` hold what the rules share, and each other module has the rules of one family.
"""
