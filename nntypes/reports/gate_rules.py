"""The rules that `check --target` reports under. They import no numpy, for `explain`."""

from nntypes.validation.report import Rule

DELEGATE_FAILS = Rule(
    "delegate-fails",
    "Applying TFLite's NNAPI delegate to the file fails on the target. Nothing runs on NNAPI, and "
    "most apps get an exception in place of an interpreter.",
)
NOT_DELEGATED = Rule(
    "not-delegated",
    "TFLite's NNAPI delegate does not take a graph whole on the target, nor the share of its "
    "multiply-adds that `--min-share` asks for.",
)
LEFT_ON_CPU = Rule(
    "left-on-cpu",
    "One reason why TFLite's NNAPI delegate leaves operators to the CPU on the target. It is "
    "reported only where the file does not pass.",
)
DRIVER_REFUSES = Rule(
    "driver-refuses",
    "The target is a driver's profile, which lacks an operation that its version has, or its type, "
    "or wants a constant for one of its arguments.",
)
ONNX_RUNTIME_LIMIT = Rule(
    "onnx-runtime-limit",
    "NNAPI can express this, but ONNX Runtime's documentation says that its NNAPI provider does "
    "not take it. nntypes goes by that documentation, and does not run the provider.",
    "warning",
)
