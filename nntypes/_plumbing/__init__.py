"""What every package needs, and which knows nothing of NNAPI.

`wording` has pieces of messages, `arguments` the checks of public functions' arguments, `files`
safe reading and writing, and `bulk` the streaming of large weights. `limits` and `lazy` are small
because they are imported at startup, and import nothing.
"""
