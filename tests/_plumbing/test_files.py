import os
import stat
import sys

import pytest

from nntypes import WriteError
from nntypes._plumbing.files import Drafts

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX permissions")


def modes(folder):
    return [stat.S_IMODE(path.stat().st_mode) for path in folder.iterdir()]


@pytest.mark.parametrize("mode", [0o600, 0o640, 0o777])
def test_a_draft_has_its_targets_permissions_before_it_has_contents(tmp_path, mode):
    (target := tmp_path / "m.json").touch()
    target.chmod(mode)
    with Drafts() as drafts, drafts.open(target):
        drafts.add_by_contents(tmp_path / "m", ".pool", b"weights", target)
        assert modes(tmp_path) == [mode] * 3
    assert modes(tmp_path) == [mode] * 2


def test_a_new_file_gets_the_usual_permissions(tmp_path):
    (tmp_path / "usual").touch()
    with Drafts() as drafts:
        drafts.add(tmp_path / ("\N{SNOWMAN}" * 80), b"")
    assert len(set(modes(tmp_path))) == 1


def test_nothing_is_removed_unless_all_is_written(tmp_path):
    (stale := tmp_path / "stale").touch()
    with pytest.raises(WriteError), Drafts() as drafts:
        drafts.remove(stale)
        drafts.add(tmp_path / "no folder" / "new", b"")
    assert os.listdir(tmp_path) == ["stale"]  # noqa: PTH208
