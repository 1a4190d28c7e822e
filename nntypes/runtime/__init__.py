"""Running a model on numpy, with the arithmetic of Android's CPU kernels.

Start at `prepared`, which makes a `plan` of each graph once and an `execution` for each run. That
calls the functions in `kernels`, through the interface in `call`.
"""
