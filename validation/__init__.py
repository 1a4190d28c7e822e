"""Whether a model, a request or a memory descriptor is legal, and which version it needs.

Start at `model.analyze`, which runs each check over a `Scope` for each graph. A rule stands beside
its check. `signatures/` has what each operation takes, `shapes/` what it gives, and `releases/` the
bugs of old Android releases. `queries` answers from the same tables without a model.

The query `signatures` is offered by `nntypes` alone, since here that name is a subpackage's.
"""

from typing import TYPE_CHECKING

from nntypes._plumbing.lazy import defer_imports

if TYPE_CHECKING:
    from nntypes.validation.memory_desc import validate_memory_desc as validate_memory_desc
    from nntypes.validation.model import validate as validate
    from nntypes.validation.queries import FormArgument as FormArgument
    from nntypes.validation.queries import OperationForm as OperationForm
    from nntypes.validation.queries import SignatureGain as SignatureGain
    from nntypes.validation.queries import VersionChanges as VersionChanges
    from nntypes.validation.queries import changes as changes
    from nntypes.validation.queries import supports as supports
    from nntypes.validation.report import MemoryDescReport as MemoryDescReport
    from nntypes.validation.report import Report as Report
    from nntypes.validation.request import validate_request as validate_request
else:
    defer_imports()
