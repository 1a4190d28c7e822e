"""Short sequences of NNAPI's operations that importers and rewrites share, each in its oldest form.

An idiom is a function that takes an `PatternTape`, adds nodes to it and returns the result's value.
If it can't, it raises a `BuildError`: one of those in `failures`, or `OverBudget`. It may have
added nodes by then, so drop the tape.
"""
