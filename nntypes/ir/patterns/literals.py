"""Moved."""

from nntypes.ir.patterns.tape import constant_like as constant_like  # FORWARD
from nntypes.ir.patterns.tape import full as full  # FORWARD
from nntypes.ir.patterns.tape import retyped as retyped  # FORWARD
from nntypes.ir.patterns.tape import shallow_copy as shallow_copy  # FORWARD

holding = constant_like  # FORWARD
twin = shallow_copy  # FORWARD
