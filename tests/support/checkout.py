"""Copies of the package's source, laid out as other people get it."""

import shutil

from tests.support.shared import ROOT

LINKED = ("converters", "validation")
_CACHES = shutil.ignore_patterns("__pycache__")


def _copy_without_links(folder):
    def left_out(parent, names):
        return [*_CACHES(parent, names), *(LINKED if parent == str(ROOT / "nntypes") else ())]

    shutil.copytree(str(ROOT / "nntypes"), folder / "nntypes", ignore=left_out)


def as_installed(site):
    """The package in a folder for PYTHONPATH, as a wheel has it."""
    _copy_without_links(site)
    for name in LINKED:
        shutil.copytree(ROOT / name, site / "nntypes" / name, ignore=_CACHES)
    return site


def without_symlinks(folder):
    """The source as Git checks it out on Windows, with a text file for each link."""
    _copy_without_links(folder)
    for name in LINKED:
        shutil.copytree(ROOT / name, folder / name, ignore=_CACHES)
        (folder / "nntypes" / name).write_text(f"../{name}")
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, folder)
    return folder
