"""Shape rules of the operations that move, select or look up elements."""
