"""Arguments and operations that say nothing."""

from nntypes.ir.core import Node
from nntypes.lowering.rewriter import rewrite
from nntypes.lowering.site import Site, quantization
from nntypes.validation.defaults import restates_default, shortest_form
from nntypes.validation.signatures.terms import Arg


def _says_nothing(site: Site, arg: Arg) -> bool:
    if arg.optional:
        return site[arg.name].present is False
    shape = site.inputs[0].shape
    is_last_axis = arg.name == "axis" and shape and site.number("axis") == len(shape) - 1
    return bool(is_last_axis) or restates_default(arg, site[arg.name])


def _needed_count(site: Site) -> int:
    """How many of its inputs an operation needs."""
    form = shortest_form(site.form, lambda arg: _says_nothing(site, arg))
    return len(site.inputs) - len(site.form.args) + len(form.args)


@rewrite(
    "drop-identity-cast",
    "CAST",
    when=lambda site: quantization(site["input"]) == quantization(site.output),
    needs="An input and an output of one type, as after float16-to-float32.",
    cost="Nothing, or a copy where the result is an output of the model.",
)
def DROP_IDENTITY_CAST(site: Site) -> None:
    """Reads a CAST's input in place of its output."""
    site.forward(site["input"])


@rewrite(
    "drop-default-arguments",
    when=lambda site: _needed_count(site) < len(site.inputs),
    needs="Constant arguments.",
    cost="Nothing.",
)
def DROP_DEFAULT_ARGUMENTS(site: Site) -> None:
    """Leaves off trailing arguments that only restate a default: NHWC, a dilation of 1, the last
    axis, resizing flags that are off, and omitted layer-norm weights.
    """
    inputs = site.inputs[: _needed_count(site)]
    site.tape.nodes.append(Node(site.type, inputs, site.outputs, site.node.origin))
