"""For those who test tools and drivers: random models, also as a Hypothesis strategy.

Start at `random_models`, which checks the arguments and calls `generator/`.
"""

from typing import TYPE_CHECKING

from nntypes._plumbing.lazy import defer_imports

if TYPE_CHECKING:
    from nntypes.testing.random_models import models as models
    from nntypes.testing.random_models import random_model as random_model
else:
    defer_imports()
