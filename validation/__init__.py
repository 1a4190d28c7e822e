"""Whether a model, a request or a memory descriptor is legal, and which version it needs."""

from typing import TYPE_CHECKING

from nntypes._plumbing.lazy import offer

# Type checkers read the imports, and Python reads the table. A test holds the two together.
if TYPE_CHECKING:
    from nntypes.validation.memory_desc import validate_memory_desc as validate_memory_desc
    from nntypes.validation.model import validate as validate
    from nntypes.validation.report import MemoryDescReport as MemoryDescReport
    from nntypes.validation.report import Report as Report
    from nntypes.validation.request import validate_request as validate_request
else:
    offer(
        __name__,
        {
            "memory_desc": ["validate_memory_desc"],
            "model": ["validate"],
            "report": ["MemoryDescReport", "Report"],
            "request": ["validate_request"],
        },
    )
