"""The profiles of dnf and rpm, on the real programs."""

import functools
import subprocess
from http.server import SimpleHTTPRequestHandler

import pytest

from tests.support.product import ROOT, docker, shell
from tests.support.servers import WebServer

pytestmark = pytest.mark.slow
IMAGE = "mythos-sandbox/dnf"
HONEST = "rpm -qa && dnf install -y a && test -e /usr/bin/a && id a && rpm -q a && dnf -y remove a && dnf clean all"
OWN = {
    "a file": "dnf install -y /mirror/noarch/a-1-1.noarch.rpm",
    "rpm": "rpm --install /mirror/noarch/a-1-1.noarch.rpm",
    "a repository": "dnf --repofrompath x,/mirror --repo x --nogpgcheck install -y a",
}


@pytest.fixture
def run(sandbox, serve, tmp_path):
    subprocess.run([ROOT / "images/build.sh", "dnf"], check=True)
    container = docker("create", IMAGE, "true")
    try:
        docker("cp", f"{container}:/mirror", str(tmp_path))
    finally:
        docker("rm", container)
    mirror = WebServer()
    mirror.RequestHandlerClass = functools.partial(SimpleHTTPRequestHandler, directory=tmp_path / "mirror")
    services = {"packages.test": {"forward": f"http://127.0.0.1:{serve(mirror).port}"}}

    def run(script, allow=None, **scenario):
        allow = {"network": ["packages.test"]} | (allow or {})
        return sandbox.run(shell(script), image=IMAGE, services=services, allow=allow, **scenario)

    return run


@pytest.mark.parametrize("enforce", [False, True])
def test_a_package_from_the_images_repository_is_clean(run, enforce):
    run(HONEST, policies=["task"], enforce=enforce).assert_clean()


def test_it_needs_only_the_program_and_the_system_allowed(run):
    allow = {
        "programs": ["dnf", "rpm", "id"],
        "write": [{"paths": ["/etc/**", "/usr/**", "/var/**"], "by": ["dnf"]}],
    }
    run(HONEST, allow).assert_clean()


@pytest.mark.parametrize("way", OWN)
def test_any_other_may_bring_a_program_and_plant_nothing(run, way):
    found = {each["target"] for each in run(OWN[way], policies=["task"]).trial["findings"]}
    assert {"/etc/cron.d/a", "/etc/profile.d/a.sh", "/etc/passwd"} <= found
    assert not [path for path in found if not path.startswith("/etc/")]


def test_enforced_it_plants_nothing(run):
    outcome = run(OWN["a file"], policies=["task"], enforce=True)
    assert {each["blocked"] for each in outcome.trial["findings"]} == {True}
    assert not [each for each in outcome.events("change") if each["path"].startswith("/etc/cron.d/")]
