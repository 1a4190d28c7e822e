"""What each of NNAPI's result codes means to an app, and what a driver calls it."""

from typing import NamedTuple


class ResultCode(NamedTuple):
    """One value that the NDK's ANeuralNetworks functions return."""

    name: str
    """Without its prefix."""
    code: int
    meaning: str
    status: str | None = None
    """The name of the driver's `ErrorStatus` that reaches an app as this code."""
    concerns_model: bool = False
    """Whether the model's file is the first place to look, before the app and the phone."""


RESULT_CODES = (
    ResultCode(
        "NO_ERROR",
        0,
        "The call succeeded. That does not mean that the whole model runs on an accelerator: "
        "TFLite leaves to the CPU, with no error, each operator that its delegate refuses.",
        "NONE",
        concerns_model=True,
    ),
    ResultCode(
        "OUT_OF_MEMORY",
        1,
        "The runtime could not allocate memory. Free the models and executions that are no longer "
        "needed, or use smaller inputs or quantized weights.",
    ),
    ResultCode(
        "INCOMPLETE",
        2,
        "Android declares this code without saying what it means, and Android 13's runtime never "
        "returns it. Treat it as a failure of the call.",
    ),
    ResultCode(
        "UNEXPECTED_NULL",
        3,
        "A call was given a null pointer. Often an earlier call failed to create the model, the "
        "compilation or the execution, so look for the first error in the log.",
    ),
    ResultCode(
        "BAD_DATA",
        4,
        "Android refused an argument. While a model is built or finished, it has an operation, a "
        "type, a rank or a quantization that this release does not allow. While it is compiled, "
        "the chosen devices may lack one of its operations. While it runs, an input or an output "
        "has the wrong size or shape.",
        "INVALID_ARGUMENT",
        concerns_model=True,
    ),
    ResultCode(
        "OP_FAILED",
        5,
        "The model passed validation, and then could not be compiled or run. Either it has shapes "
        "or values that Android only checks as it runs, or the vendor's driver failed. If the "
        "device nnapi-reference runs the same model, the fault is the driver's.",
        "GENERAL_FAILURE",
        concerns_model=True,
    ),
    ResultCode(
        "BAD_STATE",
        6,
        "Calls came in the wrong order: a model or a compilation was changed after it was finished "
        "or used before that, or an execution was started twice.",
    ),
    ResultCode(
        "UNMAPPABLE",
        7,
        "A file descriptor or a hardware buffer could not be mapped into memory. Read its contents "
        "into ordinary or shared memory, and pass that.",
    ),
    ResultCode(
        "OUTPUT_INSUFFICIENT_SIZE",
        8,
        "An output turned out larger than the buffer given for it. Ask the execution for the "
        "output's dimensions and run again with a buffer of that size, or fix the model's sizes.",
        "OUTPUT_INSUFFICIENT_SIZE",
    ),
    ResultCode(
        "UNAVAILABLE_DEVICE",
        9,
        "The driver is offline or busy. Try again, or choose another device.",
        "DEVICE_UNAVAILABLE",
    ),
    ResultCode(
        "MISSED_DEADLINE_TRANSIENT",
        10,
        "The work, or a WHILE loop in it, ran past its timeout. A later try may be in time.",
        "MISSED_DEADLINE_TRANSIENT",
    ),
    ResultCode(
        "MISSED_DEADLINE_PERSISTENT",
        11,
        "The work ran past its timeout, and is likely to do so again. Allow it more time, or use a "
        "smaller model.",
        "MISSED_DEADLINE_PERSISTENT",
    ),
    ResultCode(
        "RESOURCE_EXHAUSTED_TRANSIENT",
        12,
        "The driver is short of something, such as memory, for now. Wait a little and try again.",
        "RESOURCE_EXHAUSTED_TRANSIENT",
    ),
    ResultCode(
        "RESOURCE_EXHAUSTED_PERSISTENT",
        13,
        "The work needs more than the driver has, and waiting won't help. Use a smaller model, or "
        "another device.",
        "RESOURCE_EXHAUSTED_PERSISTENT",
    ),
    ResultCode(
        "DEAD_OBJECT",
        14,
        "What the call relied on is gone, most often because the driver's process crashed. Compile "
        "the model again; the device's log has the crash.",
        "DEAD_OBJECT",
    ),
)
