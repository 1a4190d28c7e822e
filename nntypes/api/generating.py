"""Writing a model as C source."""

from nntypes.formats.model_argument import taking_file
from nntypes.formats.ndk import translation_unit

to_c = taking_file(translation_unit.to_c, __name__)
