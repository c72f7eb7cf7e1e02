"""What the client needs of its own machine, with no container."""

import signal
import subprocess
import sys
from pathlib import Path

import pytest

from sandbox.container.docker.ssh import ssh_command
from sandbox.errors import HostError
from sandbox.host.requirements import check_kernel
from sandbox.runner.remote import authorities
from tests.support.product import wait_for

KILLED = """
import os, sys
from sandbox.host.temporary import temporary_folder
with temporary_folder(sys.argv[1]) as folder:
    (folder / "case").write_text("secret")
    print(folder, flush=True)
    os.kill(os.getpid(), 9)
"""


def test_a_temporary_folder_does_not_outlast_a_killed_process(tmp_path):
    done = subprocess.run([sys.executable, "-c", KILLED, tmp_path], capture_output=True, text=True)
    assert (done.returncode, Path(done.stdout.strip()).parent) == (-signal.SIGKILL, tmp_path)
    wait_for(lambda: not any(tmp_path.iterdir()))


def test_the_users_cas_come_from_openssls_file_and_folders(tmp_path, monkeypatch):
    for name in ("all.pem", "one/0123abcd.0", "one/key.pem", "two/89abcdef.1"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(name)
    (tmp_path / "two/ffffffff.0").symlink_to("absent")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "all.pem"))
    monkeypatch.setenv("SSL_CERT_DIR", f"{tmp_path}/one:{tmp_path}/two")
    assert set(authorities.trusted_here().values()) == {b"all.pem", b"one/0123abcd.0", b"two/89abcdef.1"}


@pytest.mark.parametrize(
    ("address", "ending"),
    [
        ("ssh://engine.test", ["--", "engine.test", "docker system dial-stdio"]),
        ("ssh://-x/", ["--", "-x", "docker system dial-stdio"]),
        (
            "ssh://a%40b@[::1]:22/run/my%20docker.sock",
            [
                "-l",
                "a@b",
                "-p",
                "22",
                "--",
                "::1",
                "docker --host 'unix:///run/my docker.sock' system dial-stdio",
            ],
        ),
    ],
)
def test_each_part_of_an_ssh_address_stays_one_word(address, ending):
    assert ssh_command(address)[-len(ending) :] == ending


@pytest.mark.parametrize("address", ["ssh://", "ssh://me:hunter2@engine.test", "ssh://engine.test:port"])
def test_a_bad_ssh_address_is_refused_and_not_repeated(address):
    with pytest.raises(HostError, match="Write it like") as raised:
        ssh_command(address)
    assert "hunter2" not in str(raised.value)


@pytest.mark.parametrize(
    "engine",
    [("linux", "5.15.0-91-generic", "amd64"), ("windows", "10.0", "amd64"), ("linux", "6.8", "s390x")],
)
def test_an_engine_that_the_sensors_cannot_use_is_refused(engine):
    check_kernel("linux", "6.10.14-linuxkit", "arm64")
    with pytest.raises(HostError, match="the sensors"):
        check_kernel(*engine)
