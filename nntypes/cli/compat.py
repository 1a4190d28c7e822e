"""`nntypes compat`."""

import json
import math
from argparse import Namespace

from nntypes._plumbing.collector import collector_paused
from nntypes.cli import FINDING, OK
from nntypes.cli.compat_delegate import DelegateText
from nntypes.cli.compat_nnapi import NnapiText
from nntypes.cli.files import InputFile
from nntypes.cli.terminal import print_lines
from nntypes.reports.compatibility import compatibility
from nntypes.reports.compatibility_json import compatibility_record

_SCREEN = 40


@collector_paused()
def execute(options: Namespace) -> int:
    """Report on one model."""
    with InputFile.model_in(options).blamed() as file:
        reading = file.reading()
        result = compatibility(reading, options.target, lossy=options.lossy)
    if options.format == "json":
        print_lines([[json.dumps(compatibility_record(result), indent=2)]])
    else:
        text = (DelegateText if result.delegate else NnapiText)(result, reading, options)
        print_lines(text.lines(math.inf if options.verbose else _SCREEN))
    return OK if result.fits else FINDING
