"""Writing a model as a .tflite file."""

from nntypes.formats.model_argument import taking_file
from nntypes.formats.tflite.exporter import whole_model

to_tflite = taking_file(whole_model.to_tflite, __name__)
