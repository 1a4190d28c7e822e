"""Validating a model, or a request or a memory descriptor against models."""

from collections.abc import Sequence
from typing import cast

from nntypes._plumbing.arguments import as_list
from nntypes.formats.model_argument import ModelOrFile, model_of, taking_file
from nntypes.hal.base import ModelBase
from nntypes.hal.request import MemoryDescBase, RequestBase
from nntypes.validation import model as checks
from nntypes.validation.report import MemoryDescReport, Report

validate = taking_file(checks.validate, __name__)


def validate_request(
    request: RequestBase, model: ModelOrFile | None = None, *, allow_unspecified_output: bool = True
) -> Report:
    """Check a request against its model, and report every independent fault.

    The newer of the two claims is the one judged, since drivers take older documents too.
    `allow_unspecified_output=False` asks for every output's size, as a fenced execution does.
    Without a model, this checks the request's pools and locations.
    """
    from nntypes.validation.request import validate_request

    read = None if model is None else model_of(model)
    return validate_request(request, read, allow_unspecified_output=allow_unspecified_output)


def validate_memory_desc(
    desc: MemoryDescBase, models: Sequence[ModelOrFile] | None = None
) -> MemoryDescReport:
    """Check a memory descriptor against its models, and combine what they say of its buffer.

    Without models, this checks only its roles, and the report has no dimensions or operand.
    """
    from nntypes.validation.memory_desc import validate_memory_desc

    if models is None:
        return validate_memory_desc(desc)
    read = [model_of(model) for model in as_list(models, "models")]
    return validate_memory_desc(desc, cast("list[ModelBase]", read))
