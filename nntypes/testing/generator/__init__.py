"""Drawing a model at random, one operation after another.

Start at `graphs`, which picks an operation from `choices` and a tensor for it to read. `operations`
draws its operands: their types and forms come from its signature, most shapes from its shape rule,
and the rest from the tables in `arguments`. The validator's own checks then accept or reject it.
Each of the `tensors` has sample values, which set its quantization and keep its numbers in range.
"""
