"""A container's ids and the host's. `make test-hosts` runs whole trials on engines that map them."""

import os
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sandbox.container.id_maps import OVERFLOW_ID, IdMap, IdMaps
from sandbox.container.rootfs import Root
from sandbox.container.users import ContainerUser, owner_on_host
from sandbox.container.workspace import open_file
from sandbox.errors import InputError

ROOTLESS = IdMap.parse("         0       1000          1\n         1     100000      65536\n")


@pytest.mark.parametrize(("own", "host"), [(0, 1000), (1, 100000), (65536, 165535), (65537, None)])
def test_an_id_on_the_host(own, host):
    assert ROOTLESS.on_host(own) == host


@pytest.mark.parametrize("host", [0, 999, 1001, 99999, 165536])
def test_another_id_of_the_hosts_is_nobody_inside(host):
    assert ROOTLESS.inside(host) == OVERFLOW_ID


@given(st.integers(0, 65536))
def test_an_id_comes_back_as_it_was(own):
    assert ROOTLESS.inside(ROOTLESS.on_host(own)) == own


@pytest.mark.parametrize(
    "user",
    [
        ContainerUser(70000, 0, (0,), "/"),
        ContainerUser(1, 70000, (), "/"),
        ContainerUser(1, 1, (1, 70000), "/"),
    ],
)
def test_a_user_that_the_container_lacks_is_refused(user):
    with pytest.raises(InputError, match="/etc/subuid"):
        owner_on_host(user, IdMaps(ROOTLESS, ROOTLESS))


@pytest.mark.usefixtures("engine")
def test_files_are_made_on_a_mount_that_does_not_know_the_hosts_root():
    script = "echo; read _; exec setpriv --reuid 0 --regid 0 --clear-groups sh -c 'mount -t tmpfs -o mode=0 - /mnt; echo; cat'"
    command = ["unshare", "--user", "--mount", "--keep-caps", "sh", "-c", script]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as rootless:
        rootless.stdout.readline()
        for name in ("uid_map", "gid_map"):
            with open(f"/proc/{rootless.pid}/{name}", "w") as file:
                file.write("0 100000 65536")
        rootless.stdin.write(b"\n")
        rootless.stdout.readline()
        root = Root(rootless.pid)
        with pytest.raises(OSError, match="Value too large"):
            os.mkdir(root.path + b"/mnt/plain")
        with open_file(root, "/mnt/folder/file", "replace", root.ids.on_host(7, 8)):
            pass
        made = os.stat(root.path + b"/mnt/folder/file")
        assert (made.st_uid, made.st_gid) == (100007, 100008)
        with pytest.raises(OSError, match="Value too large"):  # This thread is the host's root again.
            os.mkdir(root.path + b"/mnt/plain")
