"""Making a canonical model, and the editable graph that importers and rewrites work on."""
