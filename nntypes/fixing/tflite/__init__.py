"""Editing and running .tflite files for the pipeline. `editor` is the way in.

`proposing` makes patches from the rules in `rewrites/`, with `target` to say what the delegate
takes. `cleanup` applies them, and `comparing` runs them in LiteRT or in our executor.
"""
