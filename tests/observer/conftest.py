import hashlib
import json
import os
import re
import subprocess
import uuid
from contextlib import closing
from pathlib import Path

import psutil
import pytest
import requests

from tests.conftest import lacking
from tests.support.cluster import certificate
from tests.support.product import COMMAND, Sandbox, cli, docker, is_gone


class Observer:
    def __init__(self, folder, prefix):
        self.folder, self.data, self.prefix = folder, folder / "data", prefix
        self.process = None

    def start(self, *options, env=None):
        command = [
            *self.prefix,
            COMMAND,
            "serve",
            "--data",
            self.data,
            "--port",
            "0",
            "--jobs",
            "1",
            *options,
        ]
        self.process = psutil.Popen(
            list(map(str, command)), stdout=subprocess.PIPE, text=True, env=os.environ | (env or {})
        )
        self.url = re.search(r"Serving (\S+)", self.process.stdout.readline())[1]
        return self

    def kill(self):
        if self.process and not is_gone(self.process):
            self.process.kill()
            self.process.wait()

    def holder(self, *arguments):
        done = cli("serve", "--data", self.data, *arguments)
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    def add_suite(self, name, **scenario):
        (file := self.folder / f"{name}.yaml").write_text(json.dumps({"name": name, **scenario}))
        self.holder("suite", "add", name, file)

    def trust_file(self, *options):
        (file := self.folder / "trust.yaml").write_text(self.holder("trust", *options))
        return file

    def submit(self, sandbox, token, suite, *options, **keys):
        return sandbox.start(
            None, "--observer", self.url, *options, file=suite, env={"MYTHOS_SANDBOX_TOKEN": token}, **keys
        )

    def ask(self, method, path, token, **more):
        session = requests.Session()
        session.trust_env = False
        return session.request(
            method, f"{self.url}/v1/{path}", headers={"Authorization": f"Bearer {token}"}, **more
        )

    def close(self):
        self.kill()
        mark = hashlib.sha256(bytes(self.data)).hexdigest()[:8]
        for tag in docker(
            "images", "--format", "{{.Repository}}:{{.Tag}}", f"mythos-sandbox-upload:{mark}-*"
        ).split():
            docker("rmi", tag)


@pytest.fixture
def own_observer(own_names, tmp_path):
    (tmp_path / "observer").mkdir()
    with closing(Observer(tmp_path / "observer", own_names)) as observer:
        yield observer


@pytest.fixture(scope="session")
def tiny(engine, tmp_path_factory):
    """An image of one static program, which is quick to upload. It waits if it is given an argument."""
    folder = tmp_path_factory.mktemp("tiny")
    source = (
        '#include <unistd.h>\nint main(int count) { if (count > 1) pause(); return write(1, "hi", 2) != 2; }'
    )
    subprocess.run(["cc", "-static", "-xc", "-", "-o", folder / "agent"], input=source, text=True, check=True)
    (folder / "Dockerfile").write_text(f'FROM scratch\nLABEL test={folder}\nCOPY agent /\nCMD ["/agent"]')
    docker("build", "--quiet", "--tag", name := f"mythos-sandbox-test:{uuid.uuid4().hex}", str(folder))
    yield name
    docker("rmi", name)


@pytest.fixture(scope="session")
def observer(own_names, tmp_path_factory, tiny):
    with closing(Observer(tmp_path_factory.mktemp("observer"), own_names)) as observer:
        observer.add_suite("greets", trials=2, checks=[{"answer": {"equals": "hi"}}])
        observer.add_suite("waves", checks=[{"answer": {"equals": "bye"}}])
        yield observer.start("--max-image-mb", 20, "--max-queue", 1)


@pytest.fixture(scope="session")
def attested(observer, tiny, own_names, tmp_path_factory):
    """An operator's third plan, and its first pass. Copy a run before changing it."""
    sandbox, token = (
        Sandbox(tmp_path_factory.mktemp("operator"), own_names),
        observer.holder("token", "issue", "vendor", "greeter"),
    )
    runs = [
        observer.submit(sandbox, token, suite, image=tiny).finish() for suite in ("waves", "waves", "greets")
    ]
    assert [run.status for run in runs] == [1, 1, 0], runs[0].stderr
    return runs[-1]


@pytest.fixture
def softhsm(tmp_path):
    """The variables for a real PKCS#11 token, labelled observer, whose key has the id 2."""
    library = next(
        (path for root in ("/usr/lib", "/usr/lib64") for path in Path(root).glob("*/libsofthsm2.so")), None
    )
    if library is None:
        lacking("SoftHSM is not installed")
    (tmp_path / "tokens").mkdir()
    (tmp_path / "softhsm.conf").write_text(f"directories.tokendir = {tmp_path}/tokens")
    env = {
        "SOFTHSM2_CONF": str(tmp_path / "softhsm.conf"),
        "PYKCS11LIB": str(library),
        "MYTHOS_SANDBOX_PIN": "1234",
    }
    key = certificate(tmp_path, "token") + ".key"
    for step in (
        "--init-token --free --label observer --so-pin 5678",
        f"--import {key} --token observer --label key --id 02",
    ):
        subprocess.run(
            ["softhsm2-util", *step.split(), "--pin", "1234"],
            env=os.environ | env,
            check=True,
            capture_output=True,
        )
    return env
