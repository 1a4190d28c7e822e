"""The public forms of the functions that work on a model, which also take a file's path or bytes.

The packages that do the work lie below `formats`, and so can't read a file. Each module here reads
it with `model_of` and calls them. There is one for each, so that a call imports only what it needs.
"""
