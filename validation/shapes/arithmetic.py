"""Shape rules of element-wise operations, reductions, normalizations and matrix products."""
