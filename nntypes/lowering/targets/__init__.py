"""What a model is lowered for: a HAL version, or a driver that supports a part of one.

Start at `Target` in `target.py`. `profile.py` has the JSON document that describes a driver, and
`choice.py` parses the ways in which a caller names a target.
"""
