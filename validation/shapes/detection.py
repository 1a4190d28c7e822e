"""Shape rules of the object-detection operations."""
