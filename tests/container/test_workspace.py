"""Putting files into a container."""

import errno
import os

import pytest

from sandbox.container.rootfs import Root
from sandbox.container.workspace import open_file
from sandbox.errors import HostError, InputError


@pytest.mark.parametrize(
    ("number", "kind", "remedy"),
    [(errno.ENOSPC, HostError, "Free some space"), (errno.EROFS, InputError, "Choose another path")],
)
def test_a_full_disk_is_not_blamed_on_the_scenarios_path(tmp_path, number, kind, remedy):
    root, owner = Root(os.getpid()), (os.getuid(), os.getgid())
    with pytest.raises(kind, match=remedy), open_file(root, str(tmp_path / "notes"), "replace", owner):
        raise OSError(number, os.strerror(number))
