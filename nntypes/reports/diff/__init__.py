"""How two models differ as graphs, whatever their numbering, storage and version.

Start at `differences`. It reads each model as a `normal_form`, and `matching` pairs the operations.
"""
