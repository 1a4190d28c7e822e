"""Editing and running .tflite files for the pipeline. `passes` is the way in, through `editor`.

`patching/` makes and applies patches, from the rules in `rewrites/` and what `analysis/` proves of
a graph. `checking` compares the result with the original, by `running/`. `repairs` and `metadata`
change a file as a whole, and `subgraphs` cuts and joins graphs for all of these. `loops/` unrolls a
file's loops before any of that.
"""
