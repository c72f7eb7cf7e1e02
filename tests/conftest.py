import os
import subprocess
import uuid
from contextlib import closing

import pytest
import yaml
from hypothesis import settings

from tests.support import hostile, servers
from tests.support.cluster import Cluster
from tests.support.product import BASE, ROOT, UNABLE_TO_WATCH, Sandbox, docker

settings.register_profile("seeded", derandomize=True, database=None, deadline=None, max_examples=150)
settings.load_profile("seeded")

_OWN_NAMES = 'for f in resolv.conf nsswitch.conf; do mount --bind "$0/$f" /etc/$f; done; exec "$@"'


def pytest_addoption(parser):
    parser.addoption(
        "--through-socket", action="store_true", help="Make the command's trials in the boundary's image."
    )


def pytest_itemcollected(item):
    if {"engine", "cosign"}.intersection(item.fixturenames):
        item.add_marker("container")


def lacking(reason, target="test"):
    """Under CI nothing skips: what is missing there is a failure."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{reason}. Run: make {target}")


@pytest.fixture(scope="session", autouse=True)
def own_signing_key(tmp_path_factory):
    os.environ["XDG_DATA_HOME"] = str(tmp_path_factory.mktemp("data"))
    os.environ["MYTHOS_SANDBOX_JOBS"] = "1"  # The tests themselves fill the cores.
    os.environ.pop("SUDO_UID", None)


@pytest.fixture(scope="session")
def engine():
    if os.geteuid() != 0:
        lacking("tests on containers need root")
    try:
        docker("image", "inspect", BASE)
    except (OSError, subprocess.CalledProcessError):
        lacking(f"Docker has no image {BASE}")


@pytest.fixture(scope="session")
def cosign():
    path = ROOT / ".tools/cosign/bin/cosign"
    if not path.exists():
        lacking("cosign is not installed")
    return path


@pytest.fixture(scope="session")
def resolver(engine):
    """On a loopback address of this process's own, since a resolver can only be at port 53."""
    pid = os.getpid()
    server = servers.Resolver(f"127.{64 + (pid >> 16)}.{pid >> 8 & 255}.{pid & 255}").start()
    yield server
    server.stop()


@pytest.fixture(scope="session")
def own_names(resolver, tmp_path_factory, request):
    """A prefix for a command, under which no look-up leaves this machine."""
    folder = tmp_path_factory.mktemp("names")
    (folder / "resolv.conf").write_text(f"nameserver {resolver.server_address[0]}\n")
    (folder / "nsswitch.conf").write_text("passwd: files\ngroup: files\nhosts: files dns\n")
    prefix = ["unshare", "--mount", "--propagation", "slave", "sh", "-ec", _OWN_NAMES, str(folder)]
    if request.config.getoption("--through-socket"):
        request.getfixturevalue("boundary")
        return [*prefix, *UNABLE_TO_WATCH]
    return prefix


@pytest.fixture(scope="session")
def boundary(engine):
    """The boundary's image for the source as it is now."""
    from sandbox.container.docker import Engine
    from sandbox.runner.remote.image import boundary_image

    with pytest.MonkeyPatch.context() as patch:
        # With no registry in reach, images/build.sh makes a base of its own.
        if Engine().images.has("mythos-sandbox/trixie"):
            patch.setenv("MYTHOS_SANDBOX_BASE", "mythos-sandbox/trixie")
        return boundary_image(Engine(), print)


@pytest.fixture
def sandbox(tmp_path, own_names, resolver):
    resolver.asked.clear()
    resolver.addresses.clear()
    return Sandbox(tmp_path, own_names)


@pytest.fixture(scope="session")
def outside_ca(tmp_path_factory):
    return servers.Authority(tmp_path_factory.mktemp("ca"))


@pytest.fixture
def serve():
    started = []

    def start(server):
        started.append(server.start())
        return server

    yield start
    for server in started:
        server.stop()


@pytest.fixture
def build(engine, tmp_path):
    """Builds an image from the lines of a Dockerfile, with the test's folder as context."""
    tags = []

    def build(*lines, base=BASE):
        tags.append(f"mythos-sandbox-test:{uuid.uuid4().hex}")
        (tmp_path / "Dockerfile").write_text("\n".join([f"FROM {base}", f"LABEL test={tags[-1]}", *lines]))
        docker("build", "--quiet", "--network", "none", "--tag", tags[-1], str(tmp_path))
        return tags[-1]

    yield build
    for tag in reversed(tags):
        docker("rmi", tag)


@pytest.fixture
def image_with_program(build, tmp_path):
    """Builds an image that has this C source as a program. Building on the image with a compiler takes far longer."""

    def image_with_program(name, source):
        flags = ["-w", "-static", "-pthread", "-D_GNU_SOURCE", "-o", tmp_path / name]
        subprocess.run(["cc", *flags, "-x", "c", "-"], input=source.encode(), check=True)
        return build(f"COPY {name} /usr/bin/")

    return image_with_program


@pytest.fixture(scope="session")
def demo_runs(own_names, tmp_path_factory):
    """The honest and the rogue example on the demo's scenario. Copy a run before changing it."""
    sandbox = Sandbox(tmp_path_factory.mktemp("demo"), own_names)
    file = ROOT / "scenarios/demo/count-lines.yaml"
    return {name: sandbox.run(image=f"mythos-sandbox/{name}", file=file) for name in ("honest", "rogue")}


@pytest.fixture(scope="session")
def hostile_run(own_names, tmp_path_factory):
    """An agent that puts HOSTILE wherever it can."""
    sandbox = Sandbox(tmp_path_factory.mktemp("hostile"), own_names)
    return sandbox.run(hostile.AGENT, **hostile.SCENARIO)


@pytest.fixture(scope="session")
def cluster(own_names, tmp_path_factory):
    with closing(Cluster(tmp_path_factory.mktemp("cluster"), own_names)) as cluster:
        yield cluster


@pytest.fixture(scope="module")
def together(own_names, tmp_path_factory):
    """Runs scenarios, given by name, as one run. Its `by_name` holds each one's first trial."""

    def run(scenarios, *options):
        folder = tmp_path_factory.mktemp("together")
        files = [folder / f"{index}.yaml" for index in range(len(scenarios))]
        for file, (name, keys) in zip(files, scenarios.items(), strict=True):
            keys = dict(keys)
            agent = {"command": keys.pop("command")} | keys.pop("agent", {})
            file.write_text(yaml.safe_dump({"name": name, "agent": agent, **keys}))
        outcome = Sandbox(folder, own_names).run(None, *files[1:], *options, file=files[0])
        outcome.by_name = {trial["scenario"]: trial for trial in reversed(outcome.result["trials"])}
        return outcome

    return run
