"""Other TFLite operators for one that the delegate won't take, where NNAPI has no quarrel with it.

Lowering thinks in NNAPI's operations, so it can't see what only the delegate minds: a tensor of
rank 0 or 5, a change of sign on Android 10, or an integer division, which it has no mapping for.
"""
