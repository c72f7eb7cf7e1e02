"""Docker can fail to remove a container. None may stay for that reason."""

import subprocess
from contextlib import ExitStack

import pytest
import requests
from docker import APIClient
from docker.errors import APIError

from sandbox.config.scenario import Scenario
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


@pytest.fixture
def created():
    """Creates a run's container as a trial does, in a folder of runs' folders, and gives the run's id."""
    engine = Engine()
    with ExitStack() as stack:

        def created(home, run_id=None):
            run_id = run_id or new_run_id()
            (gate := home / run_id / "gate").mkdir(parents=True)
            container = engine.containers.create(engine.images.get(BASE), Scenario(name="a"), gate, run_id)
            stack.callback(engine.containers.remove, container)
            gate.rmdir()
            return run_id

        yield created


def test_a_container_that_is_created_after_its_dead_run_was_swept_goes_when_a_run_ends(
    home, created, refusals
):
    (home / (dead := created(home))).rmdir()
    refusals += ["device or resource busy"] * 100
    run(new_run_id())
    assert (len(containers_of(dead, "--all")), list(home.iterdir())) == (1, [])
    refusals.clear()
    with scratch.scratch_folder(new_run_id(), Engine().containers.remove_all_of):
        assert containers_of(dead, "--all"), "a run's start does not wait for it"
    assert containers_of(dead, "--all") == []


def test_no_container_of_a_live_run_is_taken_for_an_orphan(home, created, stray, tmp_path_factory):
    """One run has its folder here and one elsewhere. `stray` is of a release that did not say where."""
    with scratch.scratch_folder(new_run_id(), Engine().containers.remove_all_of) as folder:
        live = [created(home, folder.name), created(tmp_path_factory.mktemp("elsewhere")), stray]
        run(new_run_id())
        assert [len(containers_of(each, "--all")) for each in live] == [1, 1, 1]


def test_a_rootless_engines_user_reaches_a_gates_folder_and_no_other_user_does(home):
    def status(uid, *command):
        # The test's own folders above are shut, so it starts inside.
        return subprocess.run(command, cwd=home, user=uid, group=4000, extra_groups=[]).returncode

    with scratch.scratch_folder("run", lambda _, **__: None) as folder:
        (folder / "gate").mkdir(0o755)
        scratch.let_through(folder, 4001)
        assert [status(uid, "test", "-r", "run/gate") for uid in (4001, 4002)] == [0, 1]
        assert [status(4001, "test", access, "run") for access in ("-r", "-w")] == [1, 1]
