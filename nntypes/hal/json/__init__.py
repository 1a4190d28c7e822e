"""The JSON form of models, requests and memory descriptors.

Start at `reading` and `writing`. `text` handles encodings and syntax errors, and `form_errors`
malformed fields. `positions` finds a diagnostic's line, and `schema` makes the JSON Schemas.
`readable` writes operands with `value` and `name`, which `hal/layout.py` reads.
"""
