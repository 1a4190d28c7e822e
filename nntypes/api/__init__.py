"""The public forms of the functions that need more than the package that does their work.

Most take a model, or a file's path or bytes. The packages below `formats` can't read a file, so a
module here does, with `model_of`. The modules are small so that a call imports only what it needs.
"""
