"""Check, convert, run and lower Android NNAPI models.

Every name here loads on first use, so that reading and checking JSON never pays for numpy.
"""

from importlib import import_module
from typing import TYPE_CHECKING

__version__ = "0.1.0"

_HOMES = {
    "errors": "BuildError ConversionError Diagnostic Error ExecutionError FormatError WriteError",
    "hal.base": "ModelBase OperandBase OperationBase SubgraphBase",
    "hal.catalog": "byte_size introduced_in operand_types operation_types",
    "hal.enums": "Activation Lifetime OperandType OperationType Padding",
    "hal.memory": "Memory",
    "hal.reading": "loads_memory_desc loads_request",
    "hal.versions": "HalVersion",
    "hal.writing": "dump dumps",
    "validation.memory_desc": "validate_memory_desc",
    "validation.model": "validate",
    "validation.report": "MemoryDescReport Report",
    "validation.request": "validate_request",
    "builder.model_builder": "ModelBuilder",
    "builder.simplify": "simplify",
    "runtime.prepared": "PreparedModel prepare run",
    "runtime.call": "KernelCall",
    "runtime.execution": "Trace",
    "runtime.requests": "RequestResult",
    "runtime.sampling": "random_inputs",
    "converters.loading": "load loads",
    "converters.versions": "compliant_with convert convert_to_v1_0 convert_to_v1_1 convert_to_v1_2 "
    "convert_to_v1_3 required_version unchecked_convert",
    "converters.lowering": "Lowered lower",
}
_MODULE_OF = {name: module for module, names in _HOMES.items() for name in names.split()}
_PACKAGES = ("hal", "validation", "builder", "runtime", "converters")

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name in _PACKAGES:
            return import_module(f"{__name__}.{name}")
        if name not in _MODULE_OF:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        value = globals()[name] = getattr(import_module(f"{__name__}.{_MODULE_OF[name]}"), name)
        return value
