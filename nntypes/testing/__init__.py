"""For those who test tools and drivers: random models, and shrinking one that shows a fault.

Start at `random_models`, which checks the arguments and calls `generator/`, or at `reduction`.
"""

from typing import TYPE_CHECKING

from nntypes._plumbing.lazy import defer_imports

if TYPE_CHECKING:
    from nntypes.testing.random_models import models as models
    from nntypes.testing.random_models import random_model as random_model
    from nntypes.testing.reduction import reduce as reduce
else:
    defer_imports()
