"""Writing a model as C source that builds it with the NDK's calls."""
