"""What can be proved of a graph without running it. Each module answers one question.

`shapes` says which sizes are static, `integer_ranges` how large integers get, `sensitivity` where
rounding matters, and `float16_safety` whether new operators hold in 16 bits.
"""
