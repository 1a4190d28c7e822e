import pytest

from nntypes.ir.budget import Budget, OverBudget


def test_only_growth_beyond_widening_is_charged():
    budget = Budget(100)
    budget.spend(400, replaced=100)
    budget.spend(100, replaced=10)
    assert budget.left == 40
    with pytest.raises(OverBudget) as caught:
        budget.spend(41)
    assert (caught.value.size, budget.left) == (41, 40)


def test_one_constant_may_be_large_only_beside_what_it_replaces():
    budget = Budget(10_000, largest_new=10)
    budget.spend(160, replaced=10)
    with pytest.raises(OverBudget):
        budget.spend(161, replaced=10)
