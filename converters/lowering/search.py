"""Finding the rewrites that make one operation fit.

A rewrite is kept only if all that it makes fits, or can be rewritten until it does. No rule is
used within its own result, so the depth is bounded by the number of rules and not by the model.
"""

from collections.abc import Sequence
from typing import NamedTuple

from nntypes.converters.lowering.catalog import rules_for
from nntypes.converters.lowering.ledger import Ledger
from nntypes.converters.lowering.rewrite_info import Unmet
from nntypes.converters.lowering.rewriter import Rewriter
from nntypes.converters.lowering.rewrites import layout, lossy
from nntypes.converters.lowering.site import Site
from nntypes.errors import BuildError
from nntypes.hal.catalog import code_name
from nntypes.hal.enums import OperationType
from nntypes.ir.core import Node, is_8_bit, is_empty
from nntypes.validation.signatures import SIGNATURES

_Active = tuple[Rewriter, ...]


class Stuck(NamedTuple):
    """An operation that does not fit, and why no rewrite helped."""

    node: Node
    reasons: list[str]


def place(node: Node, ledger: Ledger, allow_lossy: bool) -> Stuck | None:
    """Put a node in the ledger, rewritten if need be. If it is stuck, the ledger is unchanged."""
    stuck = _Search(ledger, lossy=False).place(node)
    if stuck is None or not any(map(is_8_bit, (*node.inputs, *node.outputs))):
        return stuck
    if allow_lossy:
        return _Search(ledger, lossy=True).place(node)
    mark, start = ledger.mark(), len(ledger.applied)
    ledger.rehearsing = True
    if _Search(ledger, lossy=True).place(node) is None:
        name = next(info.name for info, _ in reversed(ledger.applied[start:]) if info.lossy)
        stuck.reasons.append(f"{name} would do it at a cost in accuracy, with --lossy (lossy=True)")
    ledger.rehearsing = False
    ledger.roll_back(mark)
    return stuck


class _Search(NamedTuple):
    ledger: Ledger
    lossy: bool

    def place(self, node: Node, active: _Active = ()) -> Stuck | None:
        ledger = self.ledger
        if ledger.aliases:
            node.inputs = list(map(ledger.resolve, node.inputs))
        if ledger.floats and any(value in ledger.floats for value in node.inputs):
            stuck = self._first_of([lossy.QUANTIZED_TO_FLOAT], node, active)
            return stuck and Stuck(node, ["it reads a value that became a float", *stuck.reasons])
        tidying = layout.cancelling_rule(node, ledger)
        if tidying and self._first_of([tidying], node, active) is None:
            return None
        if ledger.target.fits(node):
            ledger.nodes.append(node)
        elif any(map(is_empty, (*node.inputs, *node.outputs))):
            return Stuck(node, ["no rewrite takes a tensor that has no elements"])
        elif stuck := self._first_of(rules_for(node.type), node, active):
            return stuck
        if node.type == OperationType.TRANSPOSE:
            layout.remember(Site(node, ledger, bool(active)))
        return None

    def _first_of(self, rules: Sequence[Rewriter], node: Node, active: _Active) -> Stuck | None:
        ledger, reasons = self.ledger, list[str]()
        if node.type not in SIGNATURES:
            return Stuck(node, reasons)
        site = Site(node, ledger, bool(active))
        for rule in rules:
            if (rule.info.lossy and not self.lossy) or rule in active or not rule.when(site):
                continue
            mark, name = ledger.mark(), rule.info.name
            try:
                stuck = self._apply(rule, site, active)
            except Unmet as unmet:
                reasons.append(f"{name} needs {unmet}")
            except BuildError as error:
                reasons.append(f"{name} would make an invalid operation: {error}")
            else:
                if stuck is None:
                    return None
                if stuck.node.type == node.type and not self.lossy:
                    # The other rules were just tried on a plainer form of this operation.
                    ledger.roll_back(mark)
                    return Stuck(stuck.node, reasons + stuck.reasons)
                made = code_name(stuck.node.type)
                reasons += [f"{name} makes a {made} that does not fit", *stuck.reasons]
            ledger.roll_back(mark)
        return Stuck(node, reasons)

    def _apply(self, rule: Rewriter, site: Site, active: _Active) -> Stuck | None:
        site.tape.nodes = []
        rule.apply(site)
        self.ledger.applied.append((rule.info, site.node.origin))
        for made in site.tape.nodes:
            if stuck := self.place(made, (*active, rule)):
                return stuck
        return None
