"""Patching a .tflite file, so that the delegate on some Android release takes more of it.

`mending` is the way in, and `one_graph` leads each graph through these steps:

1. `sizes` says what is known of it before it runs.
2. `patching` makes a patch for each operator in trouble: by `retouching` it, with one of the
   `substitutes`, or by `relowering` it, with `goal` as the target and some `rules` of its own.
3. `applying` joins patches up, and `choosing` keeps those that gain something.
4. `verifying` runs each patch beside what it replaces, and the whole beside the original.
"""
