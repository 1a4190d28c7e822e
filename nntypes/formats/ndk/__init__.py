"""Writing a model as C source that builds it with the NDK's calls.

Start at `translation_unit`, which fills the templates beside it from `tables` and `main_data`.
"""
