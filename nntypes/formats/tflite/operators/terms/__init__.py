"""The vocabulary in which entries are written. `entry.Entry` lists what an entry can say.

`versions`, `preparing`, `numerics`, `requirements` and `mapping` each have the terms for one part.
"""
