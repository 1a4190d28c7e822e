"""Short sequences of NNAPI's operations that importers and rewrites share, each in its oldest form.

A pattern is a function that takes a `PatternTape`, adds nodes to it and returns the result's value.
If it can't, it raises a `BuildError`: one of those in `failures`, or `OverBudget`. It may have
added nodes by then, so drop the tape. Start at `tape`; `formulas` has the simplest patterns.
"""
