"""Running a model on numpy, with the arithmetic of Android's CPU kernels."""
