"""Making a model as Android's calls do, and changing a finished one without editing its graph.

Start at `model_builder`. It makes nodes and checks arguments with the same code as `ir.Graph`, but
it keeps the caller's operand indexes.
"""
