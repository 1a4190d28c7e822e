"""The rewrites of single NNAPI operations, by family. Each file's rules are tried from the top.

`workarounds` is for operations that fit the target, but meet a known fault of an old release.
"""
