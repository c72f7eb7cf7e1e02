"""Docker can fail to remove a container. None may stay for that reason."""

import subprocess

import pytest
import requests
from docker import APIClient
from docker.errors import APIError

from sandbox.container import scratch
from sandbox.container.docker import Engine
from sandbox.container.docker.containers import LABEL
from sandbox.evidence.writer import new_run_id
from tests.support.product import BASE, containers_of, docker

pytestmark = pytest.mark.usefixtures("engine")


@pytest.fixture
def home(tmp_path, monkeypatch):
    monkeypatch.setattr(scratch, "HOME", tmp_path)
    return tmp_path


@pytest.fixture
def stray():
    """The id of a run, with one container that Docker will not remove by itself."""
    run_id = new_run_id()
    docker("create", "--network", "none", "--label", f"{LABEL}={run_id}", BASE, "true")
    yield run_id
    for container in containers_of(run_id, "--all"):
        docker("rm", container)


@pytest.fixture
def refusals(monkeypatch):
    """Each entry fails one removal, as Docker 20.10 does when the container exits just as it is killed."""
    waiting, remove = [], APIClient.remove_container

    def remove_container(*arguments, **keys):
        if waiting:
            response = requests.Response()
            response.status_code = 500
            raise APIError("500", response, waiting.pop())
        remove(*arguments, **keys)

    monkeypatch.setattr(APIClient, "remove_container", remove_container)
    return waiting


def run(run_id):
    with scratch.scratch_folder(run_id, Engine().containers.remove_all_of) as folder:
        assert folder.is_dir()


@pytest.mark.parametrize("count", [0, 1])
def test_a_run_ends_by_removing_whatever_has_its_label(home, stray, refusals, count):
    refusals += ["Could not kill running container"] * count
    run(stray)
    assert (containers_of(stray, "--all"), list(home.iterdir()), refusals) == ([], [], [])


def test_a_container_that_docker_cannot_remove_stops_no_run_and_goes_when_it_can(home, stray, refusals):
    refusals += ["device or resource busy"] * 100
    run(stray)
    run(new_run_id())
    assert (len(containers_of(stray, "--all")), list(home.iterdir())) == (1, [home / stray])
    refusals.clear()
    run(new_run_id())
    assert (containers_of(stray, "--all"), list(home.iterdir())) == ([], [])


def test_a_rootless_engines_user_reaches_a_gates_folder_and_no_other_user_does(home):
    def status(uid, *command):
        # The test's own folders above are shut, so it starts inside.
        return subprocess.run(command, cwd=home, user=uid, group=4000, extra_groups=[]).returncode

    with scratch.scratch_folder("run", lambda _: None) as folder:
        (folder / "gate").mkdir(0o755)
        scratch.let_through(folder, 4001)
        assert [status(uid, "test", "-r", "run/gate") for uid in (4001, 4002)] == [0, 1]
        assert [status(4001, "test", access, "run") for access in ("-r", "-w")] == [1, 1]
