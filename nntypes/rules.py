"""The rules that conversions and imports report under. They import no numpy, for `explain`."""

from nntypes.validation.report import Rule

NO_FIELD = Rule(
    "no-field",
    "The target version has no field that could hold a value, so even an unchecked conversion "
    "would lose it.",
)
COSTS_DIFFER = Rule(
    "costs-differ",
    "Before 1.2, Capabilities have one cost for float32, one for all other types, and from 1.1 one "
    "for relaxed float32. Costs that differ within one of those groups can't be converted down.",
)
UNSUPPORTED_OPERATOR = Rule(
    "unsupported-operator",
    "An imported file has an operator that no version of NNAPI can express, or an option that "
    "NNAPI can't honour. `nntypes compat MODEL` reports on the rest of the file, and "
    "`nntypes.partition` splits it around such operators.",
)
IMPORT_LIMIT = Rule(
    "import-limit",
    "Importing an operator would take constants of more than 64 times the file's size plus 32 MiB. "
    "That is a limit of nntypes, which keeps a small file from taking gigabytes. It says nothing "
    "of what NNAPI can express.",
)
CANNOT_LOWER = Rule(
    "cannot-lower",
    "Something in the model needs a newer version than the target, and no rewrite can remove it. "
    "The message says what each rewrite that was tried would have needed. `nntypes compat "
    "MODEL --target 1.1` shows how the model can be split around it.",
)
CANNOT_EXPORT = Rule(
    "cannot-export",
    "TFLite has no operator for something in the model, or LiteRT would compute it otherwise, and "
    "no rewrite can remove it. The message says what each rewrite would have needed.",
)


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
