"""`nntypes schema`."""

import json
from argparse import Namespace

from nntypes.cli import OK
from nntypes.cli.files import write_output
from nntypes.hal.json.schema import json_schema


def execute(options: Namespace) -> int:
    """Write one version's schema."""
    schema = json_schema(options.version, options.kind)
    write_output(options.output, f"{json.dumps(schema, indent=2)}\n".encode())
    return OK
