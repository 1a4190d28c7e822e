"""Running a patched file beside its original. `comparing` is the way in.

It feeds `trial_inputs` to both, in LiteRT (`litert_process`) or else in our executor. `activations`
and `staging` keep that within memory for large inputs and large weights.
"""
