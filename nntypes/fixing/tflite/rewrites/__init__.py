"""The rewrites that only `fix` makes. Each is a decorated function, registered by being here.

`canonical` keeps an operator and simplifies its form. `operators` replaces a file's operator with
others. `nodes` rewrites NNAPI nodes, for an operator that is imported, lowered and exported again.
A rule on a file's operator writes with `builder` and `constants`, and `search` tries those rules.
"""
