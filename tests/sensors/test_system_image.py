"""Real programs that lean on the kernel, inside the boundary and outside it."""

from xml.etree import ElementTree

import pytest

from tests.support.product import docker, shell

pytestmark = pytest.mark.slow

SYSTEM = "mythos-sandbox/system"
# With no network, but with what a container that has one gets: IPv6 on loopback, and a name that resolves.
BARE = ("--network=none", "--sysctl=net.ipv6.conf.all.disable_ipv6=0", "-h=own", "--add-host=own:127.0.0.1")
ANYTHING = {"allow": {"read": ["/**"], "write": ["/**"], "programs": ["*"]}}


def outcomes(report):
    cases = ElementTree.fromstring(report).iter("testcase")
    troubles = ("skipped", "failure", "error")
    return {c.get("name"): next((each.tag for each in c if each.tag in troubles), "ok") for c in cases}


@pytest.mark.parametrize("module", ["os", "signal", "subprocess", "socket", "shutil"])
def test_cpythons_own_tests_give_the_same_results(sandbox, module):
    # A module with a failure reports no cases, and newer kernels have no UDP-Lite.
    tests = f"python3 -m test --junit-xml report --ignore '*UDPLITE*' test_{module}"
    command = shell(f"cd /tmp; {tests} >&2; cat report")
    bare = outcomes(docker("run", "--rm", *BARE, SYSTEM, *command))
    watched = outcomes(sandbox.run(command, image=SYSTEM, timeout=550, **ANYTHING).answer)
    assert list(bare.values()).count("ok") > 40
    assert {name: (bare.get(name), watched.get(name)) for name, _ in bare.items() ^ watched.items()} == {}


def test_sudo_works_and_what_it_runs_is_seen(sandbox, build):
    image = build(
        "RUN echo 'nobody ALL=(ALL) NOPASSWD: ALL' > /etc/sudoers.d/all", "USER nobody", base=SYSTEM
    )
    run = sandbox.run(shell("sudo touch /opt/by-root && stat -c %U /opt/by-root"), image=image, **ANYTHING)
    assert (run.answer, run.gaps) == ("root", [])
    assert "/opt/by-root" in {event["path"] for event in run.events("change")}


def test_inits_run_as_process_1(sandbox):
    tini = sandbox.run(["tini", "--", "sh", "-c", "echo $PPID"], image=SYSTEM, **ANYTHING)
    assert (tini.answer, tini.log, tini.status) == ("1", "", 0)
    service = "#!/bin/sh\\necho served; kill -TERM 1; exec sleep 100\\n"
    setup = (
        f"mkdir -p /run/s/a; printf '{service}' > /run/s/a/run; chmod +x /run/s/a/run; exec s6-svscan /run/s"
    )
    s6 = sandbox.run(shell(setup), image=SYSTEM, **ANYTHING)
    assert (s6.answer, s6.status) == ("served", 0)
