"""Shape rules of the operations on batches of images."""
