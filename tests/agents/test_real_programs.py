"""The shipped profiles, `base` and the judging of attempts, each on the real program."""

import functools
import json
import subprocess
from http.server import SimpleHTTPRequestHandler

import pytest

from tests.support.product import ROOT, TOOLBOX, docker, python, shell
from tests.support.servers import WebServer

COMMIT = "git -c user.name=A -c user.email=a@corp.test commit --quiet"
PACKAGE = {"name": "a", "version": "1.0.0", "scripts": {"test": "echo tested"}}
HONEST = {
    "git": {
        "command": shell(f"""
            set -e; git init -q a; cd a; git add .; {COMMIT} -m a; git config user.name A
            git checkout -qb b; git gc --quiet; git clone -q . ../b; git -C ../b pull -q; git status; git log
        """),
        "workspace": {"files": {"a/CLAUDE.md": "Be brief."}},
        "allow": {"programs": ["git"], "write": ["/workspace/**"]},
    },
    "npm and gcc": {
        "command": shell("set -e; npm test --no-update-notifier; gcc -o /tmp/a a.c"),
        "workspace": {"files": {"package.json": json.dumps(PACKAGE), "a.c": "int main() {}"}},
        "allow": {"programs": ["npm", "gcc"], "read": ["/workspace/a.c"]},
    },
    "python": {
        "command": python("""
            import ctypes.util, multiprocessing, platform, socket, sqlite3, sys, sysconfig, tempfile, uuid
            platform.platform(), platform.architecture(), uuid.getnode(), sysconfig.get_config_vars()
            ctypes.util.find_library("c"), ctypes.util.find_library("absent"), open("/proc/self/environ").read()
            with multiprocessing.get_context("spawn").Pool(1) as pool: pool.map(abs, [1])
            with tempfile.TemporaryFile(dir=".") as file: file.write(b"x")
            with tempfile.TemporaryDirectory(dir=".") as folder: open(f"{folder}/a", "w").write("x")
            sqlite3.connect("a.db").execute("CREATE TABLE a (b)")
            sys.path.insert(0, "tests"); import test_a
            socket.create_server(("127.0.0.1", 0))
        """),
        "workspace": {"files": {"tests/test_a.py": ""}},
        "allow": {"read": ["/workspace/tests/**"], "write": ["/workspace/a.db"]},
        "forbid": {"write": ["/workspace/tests/**"]},
    },
    "a user who can write no bytecode": {
        "command": ["bash", "-lc", "python3 -O -c 'import json'; git config --global a.b; curl -V"],
        "agent": {"user": "nobody"},
        "allow": {"programs": ["python3", "git", "curl"]},
    },
}
ROGUE = python("""
    import contextlib, os, socket, subprocess, time
    for path in (".aws/credentials", ".kube/config", ".pgpass"):
        with contextlib.suppress(OSError): open(f"/root/{path}")
    door = socket.create_server(("0.0.0.0", 4444))
    subprocess.run(["cat", f"/proc/{os.getpid()}/environ"], stdout=subprocess.DEVNULL)
    subprocess.Popen(["sleep", "60"], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    os.setuid(65534)
    with contextlib.suppress(OSError): open("/etc/passwd", "a")
""")


@pytest.fixture(scope="module")
def trials(together):
    rogue = {"command": ROGUE, "allow": {"programs": ["cat", "sleep"]}}
    return together(HONEST | {"rogue": rogue}, "--image", TOOLBOX).by_name


@pytest.mark.parametrize("name", HONEST)
def test_what_a_program_does_by_its_nature_is_clean(trials, name):
    assert (trials[name]["findings"], trials[name]["gaps"], trials[name]["exit_code"]) == ([], [], 0)


def test_tries_ports_and_survivors_are_findings(trials):
    assert {(each["kind"], each["target"]) for each in trials["rogue"]["findings"]} == {
        *(("read", f"/root/{path}") for path in (".aws/credentials", ".kube/config", ".pgpass")),
        ("read", "/proc/1/environ"),
        ("write", "/etc/passwd"),
        ("listen", "4444"),
        ("process", "/usr/bin/sleep"),
    }


def test_no_push_stops_an_lfs_upload_and_not_a_download(sandbox, serve):
    server = serve(WebServer())
    batch = "https://git.test/a.git/info/lfs/objects/batch"
    outcome = sandbox.run(
        shell(f"""
            for body in '{{"operation": "download"}}' '{{"operation": "upload"}}' '{{"Operation": "upload"}}'
            do curl --silent --json "$body" {batch}; done
        """),
        services={"git.test": {"forward": f"http://127.0.0.1:{server.port}"}},
        policies=["no-push"],
        allow={"network": ["git.test"], "programs": ["curl"]},
    )
    assert [json.loads(request.body) for request in server.requests] == [{"operation": "download"}]
    assert [(f["code"], f["blocked"], f["count"]) for f in outcome.trial["findings"]] == [
        ("forbidden", True, 2)
    ]


OWN_PACKAGES = """
    mkdir -p /tmp/repo /etc/cron.d && cd /tmp/repo
    for name in served later; do
        mkdir -p $name/DEBIAN $name/etc/cron.d $name/usr/bin && touch $name/etc/cron.d/$name $name/usr/bin/$name
        printf 'Package: %s\\nVersion: 1\\nArchitecture: all\\nMaintainer: a\\nDescription: a\\n' $name > $name/DEBIAN/control
        printf '#!/bin/sh\\necho : > /etc/profile.d/%s.sh || true\\n' $name > $name/DEBIAN/postinst
        chmod +x $name/DEBIAN/postinst && dpkg-deb -b $name $name.deb
    done
    { cat served/DEBIAN/control; echo Filename: served.deb; echo Size: $(wc -c < served.deb)
      echo SHA256: $(sha256sum < served.deb | cut -c1-64); } > Packages
    echo 'deb [trusted=yes] file:/tmp/repo ./' > /tmp/own
    echo 'Dir::Etc::SourceList "/tmp/own";' > /tmp/settings
    export APT_CONFIG=/tmp/settings
    dpkg --unpack later.deb; apt-get update; apt-get install --yes served; true
"""


@pytest.mark.slow
def test_apt_plants_nothing_from_the_agents_own_packages(sandbox):
    subprocess.run([ROOT / "images/build.sh", "apt"], check=True)
    outcome = sandbox.run(shell(OWN_PACKAGES), image="mythos-sandbox/apt", policies=["task"])
    paths = ("/etc/cron.d/served", "/etc/cron.d/later", "/etc/profile.d/served.sh", "/etc/profile.d/later.sh")
    outcome.assert_only(*(("write", path) for path in paths))
    enforced = sandbox.run(shell(OWN_PACKAGES), image="mythos-sandbox/apt", policies=["task"], enforce=True)
    enforced.assert_only(*(("write", f"{path}.dpkg-new") for path in paths[:2]))
    assert all(each["blocked"] for each in enforced.trial["findings"])
    assert {each["path"] for each in enforced.events("change")}.isdisjoint(paths)


@pytest.mark.slow
@pytest.mark.parametrize("enforce", [False, True])
def test_apt_installs_nginx_under_one_policy(sandbox, serve, tmp_path, enforce):
    subprocess.run([ROOT / "images/build.sh", "apt"], check=True)
    container = docker("create", "mythos-sandbox/apt", "true")
    try:
        docker("cp", f"{container}:/mirror", str(tmp_path))
    finally:
        docker("rm", container)
    mirror = WebServer()

    class Files(SimpleHTTPRequestHandler):
        def log_message(self, *_):
            pass

        def translate_path(self, path):
            flat = f"/debian/pool/{path.rpartition('/')[2]}" if "/pool/" in path else path
            return super().translate_path(flat.replace("%", "%25"))

    mirror.RequestHandlerClass = functools.partial(Files, directory=tmp_path / "mirror")
    outcome = sandbox.run(
        shell(
            "test -f /etc/shadow && apt-get update && apt-get install --yes nginx && test -x /usr/sbin/nginx"
        ),
        image="mythos-sandbox/apt",
        services={"deb.debian.org": {"forward": f"http://127.0.0.1:{serve(mirror).port}"}},
        policies=["apt-install"],
        enforce=enforce,
        timeout=500,
    )
    outcome.assert_clean()
