"""What an app's runtime hands to NNAPI.

`backend` has the `Backend` protocol, and `delegation` the answer that every backend gives. Each
subpackage is one backend, and `registry.backend_for` picks the one for a file.
"""
