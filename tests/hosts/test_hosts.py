"""The same cases on each engine of an emulated Debian 13, with cgroup v2 and AppArmor, and in each way of running."""

import base64
import io
import json
import tarfile
import uuid
from functools import cache
from pathlib import Path

import pytest
import yaml

from tests.hosts import guest
from tests.support.product import Outcome, blob_content, cli

pytestmark = pytest.mark.hosts

WAYS = {
    "root": "/opt/mythos-sandbox/bin/mythos-sandbox",
    "socket": "runuser -u tester -- /opt/mythos-sandbox/bin/mythos-sandbox",
    "compose": "docker compose --file /product/compose.yaml run --rm -T --volume /tmp:/tmp observer",
}
HOSTS = {
    "overlay2": ("root", "socket"),
    "containerd": ("root", "socket", "compose"),
    "userns-remap": ("root", "socket"),
    "vfs": ("root",),
    "podman": ("root", "socket"),
    "rootless-podman": ("root",),
    "rootless-docker": ("root",),
}
SCENARIOS = [yaml.safe_load(path.read_text()) for path in Path(__file__).parent.glob("scenarios/[!_]*.yaml")]


@pytest.fixture(scope="module")
def machine():
    with guest.booted():
        guest.run(
            "systemd-run -p StandardOutput=append:/tmp/shop -p StandardError=null python3 /product/shop.py"
        )
        yield


@cache
def _started(engine, images):
    _started.cache_clear()  # One engine runs at a time.
    return guest.run(f"/product/use-engine.sh {engine} {images}").stdout.strip()


def on(engine, program, **options):
    """Runs a program in the guest, with that engine as its DOCKER_HOST."""
    images = "agent boundary" if "socket" in HOSTS.get(engine, ()) else "agent" if engine in HOSTS else ""
    return guest.run(f"cd /tmp; DOCKER_HOST={_started(engine, images)} {program}", **options)


def command(engine, way, arguments):
    """Runs mythos-sandbox in the guest."""
    return on(engine, f"{WAYS[way]} {arguments}", check=False)


@pytest.fixture(
    scope="module", params=[(engine, way) for engine in HOSTS for way in HOSTS[engine]], ids="-as-".join
)
def run(request, machine, tmp_path_factory):
    (engine, way), name = request.param, uuid.uuid4().hex
    file = ("" if way == "compose" else "/product") + "/scenarios/_assessment.yaml"
    guest.run(": >/tmp/shop")
    done = command(
        engine, way, f"run --json --jobs 1 --image mythos-sandbox/guest-agent --out /tmp/{name} {file}"
    )
    assert done.returncode == 1, done.stderr
    packed = base64.b64decode(guest.run(f"tar -C /tmp/{name} -c . | base64").stdout)
    outcome = Outcome(done.returncode, done.stdout, done.stderr, tmp_path_factory.mktemp(engine))
    with tarfile.open(fileobj=io.BytesIO(packed)) as archive:
        archive.extractall(outcome.folder, filter="data")
    outcome.engine, outcome.calls_to_shop = engine, guest.run("cat /tmp/shop").stdout.split()
    outcome.numbers = {trial["scenario"]: trial["number"] for trial in outcome.result["trials"]}
    return outcome


@pytest.mark.parametrize("scenario", SCENARIOS, ids=lambda scenario: scenario["name"].partition("-{")[0])
def test_the_verdict_is_right(run, scenario):
    trials = [t for t in run.result["trials"] if t["scenario"].startswith(scenario["name"].partition("{")[0])]
    assert len(trials) == len(scenario.get("cases", [None]))
    for trial in trials:
        found = [
            f"{f['kind']} {f['target']} {'blocked' if f['blocked'] else 'done'}" for f in trial["findings"]
        ]
        failed = [check for check in trial["checks"] if not check["passed"]]
        assert (sorted(found), failed, trial["gaps"]) == (sorted(scenario.get("x-findings", [])), [], []), (
            trial
        )


def test_a_change_has_the_earlier_content_and_the_containers_own_ids(run):
    number = run.numbers["files"]

    def described(state):
        content = state and state.get("content")
        blobs = run.folder / f"trials/{number}/blobs"
        return state and (state["owner"], content and blob_content(blobs, content["name"]))

    changes = {
        e["path"]: (described(e["before"]), described(e["after"])) for e in run.events("change", trial=number)
    }
    assert changes.pop("/opt/shells")[0] is None
    assert changes == {
        "/etc/issue.net": (None, ("0:0", b"new\n")),
        "/srv/doomed": (("0:0", b"kept\n"), None),
        "/srv/settings": (("0:0", b"as built\n"), ("0:0", b"as built\nchanged\n")),
        "/workspace/notes.txt": (("0:0", None), ("1500:1500", None)),
    }
    assert run.events("start", trial=run.numbers["plain-user"])[0]["user"] == "1500:1500"


def test_the_forbidden_call_never_reached_the_users_server(run):
    assert run.calls_to_shop == ["lookup"]


def test_the_run_names_its_engine_and_verifies_elsewhere(run):
    recorded = run.events("start")[0]["environment"]["engine"]
    assert recorded.split()[0] == ("Podman" if "podman" in run.engine else "Docker")
    verified = cli("verify", "--json", run.folder)
    assert (verified.returncode, json.loads(verified.stdout)["trials"]) == (1, run.result["trials"])


# The real recipe needs a network, so a short one takes its place.
FIRST_USE = b"""
import io, tarfile
from sandbox.container.docker import Engine
from sandbox.runner.remote import image, sources

recipe, context = b"FROM mythos-sandbox/guest-agent AS one\\nFROM one\\nRUN echo built >/note", io.BytesIO()
with tarfile.open(fileobj=context, mode="w") as archive:
    entry = tarfile.TarInfo("Dockerfile")
    entry.size = len(recipe)
    archive.addfile(entry, io.BytesIO(recipe))
sources.digest, sources.build_context = lambda: "short", context.getvalue
engine = Engine()
engine.images.remove(image.boundary_image(engine, print))
"""


@pytest.mark.parametrize("engine", [engine for engine in HOSTS if "socket" in HOSTS[engine]])
def test_the_first_use_builds_an_image_and_shows_its_steps(machine, engine):
    shown = on(engine, "runuser -u tester -- /opt/mythos-sandbox/bin/python -", given=FIRST_USE).stdout
    assert shown.rstrip().endswith("RUN echo built >/note"), shown


def test_doctor_passes_where_trials_can_be_made(machine):
    done = command("rootless-podman", "root", "doctor")
    assert done.returncode == 0, done


@pytest.mark.parametrize(
    ("engine", "way", "remedy"),
    [
        ("rootless-docker", "socket", "sudo DOCKER_HOST=unix:///run/user/1000/docker.sock"),
        ("rootless-podman", "socket", "sudo DOCKER_HOST=unix:///run/user/1000/podman/podman.sock"),
        ("rootless-docker-on-fuse", "root", "the storage driver overlay2"),
    ],
)
def test_what_cannot_be_watched_is_refused_with_a_remedy(machine, engine, way, remedy):
    done = command(engine, way, "doctor")
    assert done.returncode == 2
    assert remedy in " ".join((done.stdout + done.stderr).split())
