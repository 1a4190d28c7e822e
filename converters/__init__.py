"""Turning one model into another: versions, lowering, partitions, TFLite and PyTorch files."""
