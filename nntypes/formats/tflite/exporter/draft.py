"""Moved."""

from nntypes.formats.tflite.exporter.builder import ACTIVATIONS as ACTIVATIONS  # FORWARD
from nntypes.formats.tflite.exporter.builder import EXPORTERS as EXPORTERS  # FORWARD
from nntypes.formats.tflite.exporter.builder import Exporter as Exporter  # FORWARD
from nntypes.formats.tflite.exporter.builder import OperatorBuilder as OperatorBuilder  # FORWARD
from nntypes.formats.tflite.exporter.builder import TfliteCall as TfliteCall  # FORWARD
from nntypes.formats.tflite.exporter.builder import Unsupported as Unsupported  # FORWARD
from nntypes.formats.tflite.exporter.builder import dims as dims  # FORWARD
from nntypes.formats.tflite.exporter.builder import exports as exports  # FORWARD
from nntypes.formats.tflite.exporter.builder import integers as integers  # FORWARD
from nntypes.formats.tflite.exporter.builder import one_element as one_element  # FORWARD
from nntypes.formats.tflite.exporter.builder import other_sign as other_sign  # FORWARD
from nntypes.formats.tflite.exporter.builder import scalar as scalar  # FORWARD

Lacks = Unsupported  # FORWARD
Draft = OperatorBuilder  # FORWARD
Spelling = Exporter  # FORWARD
spells = exports  # FORWARD
SPELLINGS = EXPORTERS  # FORWARD
