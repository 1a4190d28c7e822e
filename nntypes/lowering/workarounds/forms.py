"""The same operation at another rank, or with an argument given in another way."""

from nntypes.hal.enums import Activation
from nntypes.lowering.rewriter import rewrite
from nntypes.lowering.site import Site, rank_of, shape_of


@rewrite(
    "pad-at-rank-4",
    "PAD",
    needs="Constant paddings, and at most one unknown size.",
    cost="A RESHAPE before and after.",
)
def PAD_AT_RANK_4(site: Site) -> None:
    """Gives the input of a PAD leading sizes of 1, up to rank 4."""
    x, added = site["input"], 4 - rank_of(site["input"])
    paddings = [[0, 0]] * added + site.contents("paddings").tolist()
    padded = site.op("PAD", site.reshape(x, (1,) * added + shape_of(x)), paddings)
    site.reshape(padded, shape_of(site.output), site.output)


@rewrite(
    "supply-permutation",
    "TRANSPOSE",
    needs="Nothing.",
    cost="Nothing.",
)
def SUPPLY_PERMUTATION(site: Site) -> None:
    """Writes out the permutation that a TRANSPOSE of a matrix leaves implicit."""
    site.again(site.output, permutation=[1, 0])


@rewrite(
    "reshape-single-element",
    "MEAN STRIDED_SLICE",
    needs="Nothing.",
    cost="A RESHAPE.",
)
def RESHAPE_SINGLE_ELEMENT(site: Site) -> None:
    """Gives a result that has no axis left the shape [1]."""
    site.reshape(site.again(), [1], site.output)


@rewrite(
    "unfuse-activation",
    "L2_POOL_2D",
    needs="Nothing.",
    cost="One more operation.",
)
def UNFUSE_ACTIVATION(site: Site) -> None:
    """Applies an operation's activation as an operation of its own."""
    site.finish(Activation(site.setting("activation")).name, site.again(activation="none"))
