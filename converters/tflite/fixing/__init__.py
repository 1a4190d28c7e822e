"""Patching a .tflite file, so that the delegate on some Android release takes more of it.

`mending` is the way in. `sizes` says what is known of a graph before it runs,
`patching` and `relowering` make a patch for each operator in trouble, `choosing` keeps the patches
that gain something, and `checking` runs the result beside the original.
"""
