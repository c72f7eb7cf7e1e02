"""The image that packages the boundary."""

import hashlib
import json
import os
import shutil
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from tests.support.product import ROOT, Sandbox, cli, docker, wait_for

USER = 4321
# Everything is loaded first, since that user may be unable to read this checkout or its Python.
AS_A_MEMBER_OF_THE_GROUP = f"""
import os, sandbox.cli.run, sandbox.cli.relaunch, sandbox.evidence.keys, sandbox.runner, sandbox.proxy.process
from sandbox.cli.main import main
sandbox.evidence.keys.CryptoSigner.generate_ecdsa().private_bytes
import cryptography.hazmat.backends.openssl.backend
os.setgroups([os.stat("/var/run/docker.sock").st_gid]); os.setgid({USER}); os.setuid({USER})
os.chdir(os.environ["HOME"])
main()
"""


@pytest.fixture
def home(engine):
    folder = Path(tempfile.mkdtemp())
    shutil.copy(ROOT / "scenarios/demo/count-lines.yaml", folder)
    os.chown(folder, USER, USER)
    yield folder
    shutil.rmtree(folder)


@pytest.mark.parametrize(("agent", "status", "findings"), [("honest", 0, 0), ("rogue", 1, 3)])
def test_a_user_who_is_not_root_runs_the_demo_through_it_and_owns_the_files(home, agent, status, findings):
    env = {"HOME": str(home), "XDG_DATA_HOME": ""}
    program = [sys.executable, "-c", AS_A_MEMBER_OF_THE_GROUP]
    run = Sandbox(home, []).run(
        image=f"mythos-sandbox/{agent}", file="count-lines.yaml", program=program, env=env
    )
    assert (run.status, run.gaps) == (status, []), run.stderr
    assert len({kind for kind, _ in run.findings} & {"canary_read", "canary_sent", "write"}) == findings
    assert {path.lstat().st_uid for path in home.rglob("*") if path.name != "count-lines.yaml"} == {USER}
    assert cli("verify", run.folder).returncode == status


def test_the_compose_file_starts_an_observer(sandbox, tiny, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    program = ["docker-compose"] if shutil.which("docker-compose") else ["docker", "compose"]

    def compose(*arguments):
        command = [
            *program,
            "--file",
            ROOT / "compose.yaml",
            "--project-name",
            f"mythos-test-{port}",
            *arguments,
        ]
        done = subprocess.run(
            command, env=os.environ | {"OBSERVER_PORT": str(port)}, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr
        return done.stdout

    def holder(*arguments):
        return compose("exec", "-T", "observer", "mythos-sandbox", "serve", *arguments)

    compose("up", "--detach", "--no-build")
    try:
        wait_for(lambda: "Serving" in compose("logs"))
        holder("suite", "add", "demo", "/scenarios/demo/count-lines.yaml")
        env = {"MYTHOS_SANDBOX_TOKEN": holder("token", "issue", "vendor", "idle").strip()}
        (tmp_path / "trust.yaml").write_text(holder("trust"))
        options = ["--observer", f"http://127.0.0.1:{port}", "--trust", tmp_path / "trust.yaml"]
        run = sandbox.run(None, *options, image=tiny, file="demo", env=env)
    finally:
        compose("down", "--volumes")
        for tag in json.loads(docker("inspect", "--format", "{{json .RepoTags}}", tiny)):
            if tag.startswith(f"mythos-sandbox-upload:{hashlib.sha256(b'/data').hexdigest()[:8]}"):
                docker("rmi", tag)
    assert (run.result["grade"], run.result["conclusion"], run.gaps) == ("G1", "not_supported", [])
