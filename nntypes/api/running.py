"""Running a model."""

from nntypes.formats.model_argument import taking_file
from nntypes.runtime import inputs, prepared

prepare = taking_file(prepared.prepare, __name__)
run = taking_file(prepared.run, __name__)
random_inputs = taking_file(inputs.random_inputs, __name__)
