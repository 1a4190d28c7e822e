"""Moved to `validation.shapes.call`."""

from nntypes.validation.shapes.call import arguments_in_use as arguments_in_use  # FORWARD
from nntypes.validation.shapes.call import call_of as call_of  # FORWARD
from nntypes.validation.shapes.call import restates_default as restates_default  # FORWARD
from nntypes.validation.shapes.call import shortest_form as shortest_form  # FORWARD
