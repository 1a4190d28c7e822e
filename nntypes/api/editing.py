"""Editing a model's graph."""

from nntypes.formats.model_argument import taking_file
from nntypes.ir import graph

edit = taking_file(graph.edit, __name__)
