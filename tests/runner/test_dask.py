"""Trials on a cluster's workers."""

import json
import shutil
import signal
import sys

import pytest

from tests.support.cluster import certificate
from tests.support.product import ROOT, cli, docker, is_gone, marked_sleep, shell, wait_for, wait_for_marked


def test_trials_run_on_the_workers_and_the_run_is_sealed_once(sandbox, cluster, tmp_path):
    (tmp_path / "repo").mkdir()
    (tmp_path / "repo/word").write_text("carried")
    keys = {
        "workspace": {"from": "repo"},
        "trials": 4,
        "allow": {"read": ["/workspace/*"], "programs": ["*"]},
    }
    run = sandbox.run(
        shell("cat word; head -c 5000000 /dev/zero >&2"),
        "--cluster",
        cluster.address,
        "--jobs",
        2,
        env=cluster.env,
        **keys,
    )
    assert run.status == 0, run.stderr
    assert [trial["answer"] for trial in run.result["trials"]] == ["carried"] * 4
    assert len(run.log) == 5_000_000
    assert json.loads(cli("verify", run.folder, "--json").stdout) == run.result


def test_an_image_reaches_a_worker_that_lacks_it(sandbox, cluster, tmp_path):
    """All share one Docker here, so the image is taken from it once the command has read it."""
    (tmp_path / "Dockerfile").write_text(
        f'FROM scratch\nLABEL test={tmp_path}\nCOPY gate /gate\nCMD ["/gate"]'
    )
    shutil.copy(ROOT / "sandbox/container/gate", tmp_path)
    digest = docker("build", "--quiet", str(tmp_path))
    moving = f"""
from sandbox.container.docker import Engine
from sandbox.container.docker.images import Images
from sandbox.cli.main import main
from sandbox.runner.dask.remote import Remote
chunks = list(Engine().images.save("{digest}", 2**16))
Images.save = lambda *a: chunks
opening = Remote.open
Remote.open = lambda *a, **k: (Engine().images.remove("{digest}"), opening(*a, **k))
main()
"""
    run = sandbox.run(
        None,
        "--cluster",
        cluster.address,
        "--jobs",
        2,
        image=digest,
        checks=[{"exit_code": 125}],
        env=cluster.env,
        program=[sys.executable, "-c", moving],
    )
    assert (run.result["image"]["digest"], run.trial["exit_code"], run.gaps) == (digest, 125, [])
    docker("rmi", digest)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_the_agents_end_with_the_command(sandbox, cluster, number):
    word, command = marked_sleep(100)
    running = sandbox.start(
        command,
        "--cluster",
        cluster.address,
        "--jobs",
        2,
        env=cluster.env,
        trials=3,
        allow={"programs": ["*"]},
    )
    both = wait_for_marked(word, 2)
    running.process.send_signal(number)
    assert running.finish().status == (3 if number == signal.SIGINT else -9)
    wait_for(lambda: all(map(is_gone, both)))


def test_only_mutual_tls_will_do(sandbox, cluster, tmp_path):
    other = certificate(tmp_path, "stranger")
    stranger = {
        "DASK_DISTRIBUTED__COMM__TLS__CLIENT__CERT": other,
        "DASK_DISTRIBUTED__COMM__TLS__CLIENT__KEY": f"{other}.key",
    }
    for address, env, message in (
        (cluster.address.replace("tls", "tcp"), cluster.env, "must use mutual TLS"),
        (cluster.address, {}, "needs a CA and a certificate"),
        (cluster.address, cluster.env | stranger, "can't be used"),
    ):
        run = sandbox.run(["true"], "--cluster", address, env=env)
        assert (run.status, run.folder.exists()) == (2, False)
        assert message in run.stderr


def test_a_lost_worker_is_an_aborted_attempt_and_no_second_try(sandbox, cluster):
    word, command = marked_sleep(100)
    running = sandbox.start(
        command,
        "--cluster",
        cluster.address,
        "--jobs",
        2,
        env=cluster.env,
        trials=2,
        allow={"programs": ["*"]},
        checks=[{"exit_code": 137}],
    )
    agents = wait_for_marked(word, 2)
    cluster.workers.pop().kill()
    wait_for(lambda: any(map(is_gone, agents)))
    (survivor,) = (agent for agent in agents if not is_gone(agent))
    survivor.kill()
    run = running.finish()
    cluster.workers.append(cluster.add_worker())
    assert (run.status, sorted(trial["passed"] for trial in run.result["trials"])) == (3, [False, True])
    (lost,) = (trial for trial in run.result["trials"] if not trial["passed"])
    assert "was lost" in lost["gaps"][0]["reason"]
