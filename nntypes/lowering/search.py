"""Finding the rewrites that make one operation fit.

A rewrite is kept only if all that it makes fits, or can be rewritten until it does. No rule is
used within its own result, so the depth is bounded by the number of rules and not by the model.

An operation that fits but meets one of the target's hazards counts as one that does not fit. Only
if that leaves no way at all is the search made again, keeping each hazard that has no detour.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from nntypes.errors import BuildError
from nntypes.hal.catalog import code_name
from nntypes.hal.enums import OperationType
from nntypes.ir.budget import OUR_OWN, SIZE_CAP, OverBudget
from nntypes.ir.core import Node, is_8_bit, is_empty
from nntypes.lowering.catalog import detours_for, rules_for
from nntypes.lowering.ledger import Ledger
from nntypes.lowering.rewrite_info import Unmet
from nntypes.lowering.rewriter import Rewriter
from nntypes.lowering.rewrites import layout, lossy
from nntypes.lowering.site import Site
from nntypes.runtime.folding import NotFoldable
from nntypes.validation.signatures import SIGNATURES

_Active = tuple[Rewriter, ...]


class Stuck(NamedTuple):
    """An operation that does not fit, and why no rewrite helped."""

    node: Node
    reasons: list[str]
    is_hazard: bool = False
    """Whether it fits after all, and was only turned down for a hazard."""


def place(
    node: Node, ledger: Ledger, allow_lossy: bool, own_rules: Sequence[Rewriter]
) -> Stuck | None:
    """Put a node in the ledger, rewritten if need be. If it is stuck, the ledger is unchanged.

    `own_rules` are tried before those of the catalog.
    """
    exact = _Search(ledger, own_rules, lossy=False)
    if (stuck := exact.place(node)) is None:
        return None
    has_lossy_ways = any(map(is_8_bit, (*node.inputs, *node.outputs)))
    searches = [exact]
    if has_lossy_ways and allow_lossy:
        searches.append(_Search(ledger, own_rules, lossy=True))
        if (stuck := searches[-1].place(node)) is None:
            return None
    for search in searches:
        if search.met_hazard:
            again = _Search(ledger, own_rules, search.lossy, keeps_hazards=True).place(node)
            if again is None:
                return None
            stuck = again if search is searches[-1] else stuck
    if has_lossy_ways and not allow_lossy:
        stuck.reasons.extend(_lossy_advice(node, ledger, own_rules))
    return stuck


def _lossy_advice(node: Node, ledger: Ledger, own_rules: Sequence[Rewriter]) -> list[str]:
    """A sentence on the lossy rewrite that would place a node, if one would."""
    mark, start, advice = ledger.mark(), len(ledger.applied), []
    was_rehearsing, ledger.rehearsing = ledger.rehearsing, True
    if _Search(ledger, own_rules, lossy=True).place(node) is None:
        name = next(info.name for info, _ in reversed(ledger.applied[start:]) if info.lossy)
        advice.append(f"{name} would do it at a cost in accuracy, with --lossy (lossy=True)")
    ledger.rehearsing = was_rehearsing
    ledger.roll_back(mark)
    return advice


@dataclass
class _Search:
    ledger: Ledger
    own_rules: Sequence[Rewriter]
    lossy: bool
    keeps_hazards: bool = False
    met_hazard: bool = False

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
            if stuck := self._place_fitting(node, active):
                return stuck
        elif any(map(is_empty, (*node.inputs, *node.outputs))):
            return Stuck(node, ["no rewrite takes a tensor that has no elements"])
        elif stuck := self._first_of(self._rules_for(node.type), node, active):
            return stuck
        if node.type == OperationType.TRANSPOSE:
            layout.remember(Site(node, ledger, bool(active)))
        return None

    def _rules_for(self, code: int) -> list[Rewriter]:
        return [rule for rule in self.own_rules if code in rule.operations] + rules_for(code)

    def _place_fitting(self, node: Node, active: _Active) -> Stuck | None:
        ledger = self.ledger
        if faults := ledger.hazards(node):
            self.met_hazard = True
            if not any(map(is_empty, (*node.inputs, *node.outputs))):
                strict = _Search(ledger, self.own_rules, self.lossy)
                detours = detours_for(node.type, faults)
                if strict._first_of(detours, node, active, tries_all=True) is None:
                    return None
            if not self.keeps_hazards:
                return Stuck(node, [], is_hazard=True)
        ledger.nodes.append(node)
        return None

    def _first_of(
        self, rules: Sequence[Rewriter], node: Node, active: _Active, tries_all: bool = False
    ) -> Stuck | None:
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
            except NotFoldable as error:
                reasons.append(f"{name} needs {error.needs}")
            except OverBudget as error:
                size = f"a constant of {error.size:,} bytes"
                reasons.append(
                    f"{name} needs {size}, and nntypes allows itself {SIZE_CAP} ({OUR_OWN})"
                )
            except BuildError as error:
                reasons.append(f"{name} would make an invalid operation: {error}")
            else:
                if stuck is None:
                    return None
                is_plainer = stuck.node.type == node.type and not stuck.is_hazard
                if is_plainer and not (self.lossy or tries_all):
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
