"""An argument that is a model, or a model's file by its path or its bytes."""

import inspect
import os
from collections.abc import Callable
from functools import wraps
from typing import Concatenate, ParamSpec, Protocol, TypeAlias, TypeVar, cast, overload

from nntypes._plumbing.files import FileBytes, FilePath
from nntypes.hal.base import ModelBase

File: TypeAlias = FilePath | FileBytes
ModelOrFile: TypeAlias = ModelBase | File

_Rest = ParamSpec("_Rest")
_Other = TypeVar("_Other")
_Result_co = TypeVar("_Result_co", covariant=True)


@overload
def model_of(given: ModelOrFile, *, lossy: bool = False) -> ModelBase: ...
@overload
def model_of(given: _Other, *, lossy: bool = False) -> _Other | ModelBase: ...
def model_of(given: object, *, lossy: bool = False) -> object:
    """The model in a file, as `load` reads it. Anything else is left for the caller to judge."""
    if not isinstance(given, str | os.PathLike | FileBytes):
        return given
    from nntypes.formats.loading import load

    return load(given, lossy=lossy)


class TakesFile(Protocol[_Rest, _Result_co]):
    """A function whose first argument is a model, or a file's path or bytes."""

    def __call__(
        self, model: ModelOrFile, *args: _Rest.args, **kwargs: _Rest.kwargs
    ) -> _Result_co: ...


def taking_file(
    function: Callable[Concatenate[ModelBase, _Rest], _Result_co], module: str
) -> TakesFile[_Rest, _Result_co]:
    """A function of a `model` that also takes a file. `module` is where pickle will find it."""

    @wraps(function)
    def with_model(model: ModelOrFile, *args: _Rest.args, **kwargs: _Rest.kwargs) -> object:
        return function(model_of(model), *args, **kwargs)

    signature = inspect.signature(function)
    first, *rest = signature.parameters.values()
    signature = signature.replace(parameters=[first.replace(annotation=ModelOrFile), *rest])
    vars(with_model)["__signature__"] = signature
    with_model.__module__ = module
    return cast("TakesFile[_Rest, _Result_co]", with_model)
