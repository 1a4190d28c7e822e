"""Reading the values of options: versions, targets, numbers and sizes."""

import argparse
import re
from collections.abc import Sequence

from nntypes.errors import FormatError
from nntypes.hal.versions import HalVersion

_UNITS = {"": 0, "K": 10, "M": 20, "G": 30, "T": 40}


def hal_version(text: str) -> HalVersion:
    """A version in any of its spellings."""
    try:
        return HalVersion(text)
    except FormatError as error:
        raise argparse.ArgumentTypeError(str(error)) from None


def whole_number(text: str) -> int:
    """An integer of 0 or more."""
    if not re.fullmatch(r"[0-9]{1,20}", text):
        raise argparse.ArgumentTypeError(f"expected a whole number of 0 or more, found {text!r}")
    return int(text)


def percentage(text: str) -> float:
    """A percentage as a share from 0 to 1."""
    match = re.fullmatch(r"([0-9]{1,3}(?:\.[0-9]{1,20})?)%?", text)
    if not match or float(match[1]) > 100:
        raise argparse.ArgumentTypeError(f"expected a percentage from 0 to 100, found {text!r}")
    return float(f"{match[1]}e-2")


def amount_of_bytes(text: str) -> int:
    """A number of bytes, which may have a unit such as M or GiB."""
    match = re.fullmatch(r"([0-9]{1,20})\s*([KMGT]?)I?B?", text.upper())
    if not match:
        raise argparse.ArgumentTypeError(f"expected bytes, such as 512M or 4G, found {text!r}")
    return int(match[1]) << _UNITS[match[2]]


class ChooseTarget(argparse.Action):
    """Stores a version or a driver's profile, and as `target_text` how it was spelt."""

    def __call__(
        self,
        parser: argparse.ArgumentParser,
        namespace: argparse.Namespace,
        values: str | Sequence[object] | None,
        option_string: str | None = None,
    ) -> None:
        from nntypes.lowering.targets.choice import chosen

        try:
            setattr(namespace, self.dest, chosen(str(values)))
        except FormatError as error:
            raise argparse.ArgumentError(self, str(error)) from None
        namespace.target_text = values
