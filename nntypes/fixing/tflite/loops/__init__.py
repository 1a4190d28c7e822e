"""Unrolling the WHILE loops that always run equally often, before the pipeline patches a file.

Start at `unrolling`. `tracing` writes out one loop, and `views` follows the tensor arrays that its
steps read and write.
"""
