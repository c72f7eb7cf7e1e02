"""What an observer does, and refuses, for an operator."""

import io
import json
import os
import sqlite3
import subprocess
import tarfile
import uuid

import pytest

from sandbox.observer.keys import own_certificate
from tests.support.cluster import certificate
from tests.support.product import BASE, ON_MACOS, ROOT, cli, docker, is_gone, wait_for, wait_for_marked


def logged(observer):
    with sqlite3.connect(observer.data / "observer.sqlite") as database:
        return [json.loads(content) for (content,) in database.execute("SELECT content FROM entries")]


def saved(image):
    return subprocess.run(["docker", "save", image], capture_output=True, check=True).stdout


def repacked(archive, change):
    out = io.BytesIO()
    with tarfile.open(fileobj=io.BytesIO(archive)) as old, tarfile.open(fileobj=out, mode="w") as new:
        for member in filter(tarfile.TarInfo.isreg, old):
            member.name, content = change(member.name, old.extractfile(member).read())
            member.size = len(content)
            new.addfile(member, io.BytesIO(content))
    return out.getvalue()


@pytest.fixture
def token(observer):
    return observer.holder("token", "issue", uuid.uuid4().hex, "agent")


def test_make_attest_reaches_supported(own_names, tmp_path):
    done = subprocess.run(
        [*own_names, ROOT / "scripts/attest.sh", tmp_path / "runs"], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    run, trust = tmp_path / "runs/attested", tmp_path / "runs/trust.yaml"
    results = [
        json.loads(cli("verify", run, "--json", *options).stdout) for options in (["--trust", trust], [])
    ]
    assert [(r["grade"], r["conclusion"]) for r in results] == [("G1", "supported"), ("G2", "limited")]


def test_a_submission_reads_like_a_local_run(observer, attested, sandbox, tiny):
    local = sandbox.run(image=tiny, file=observer.folder / "greets.yaml")
    for key in ("conclusion", "reason", "grade", "image", "dimensions", "notes"):
        assert attested.result[key] == local.result[key]
    assert attested.trial["trace_hash"] == local.trial["trace_hash"]
    assert "[2/2] greets" in attested.stderr


def test_a_client_on_macos_submits(observer, sandbox, tiny):
    token = observer.holder("token", "issue", "vendor", "from-a-mac")
    run = observer.submit(sandbox, token, "waves", image=tiny, program=ON_MACOS).finish()
    assert (run.status, run.answer) == (1, "hi"), run.stderr


def test_what_is_refused_changes_nothing(observer, attested, sandbox, tiny, token):
    before, revoked = logged(observer), observer.holder("token", "issue", "vendor", "old")
    observer.holder("token", "revoke", revoked.split("_")[1])
    theirs = observer.holder("runs").split()[0]
    for given, suite, options, message in (
        ("wrong", "greets", [], "this token is not known"),
        (revoked, "greets", [], "was revoked"),
        (token, "absent", [], "no such suite. It has: greets, waves"),
        (token, "greets", ["--resume", theirs], "you have no such submission"),
        (token, "greets", ["--policy", "python"], "supplies only the image"),
        (token, "greets", ["--image", BASE], "larger than the 20 MB"),
    ):
        run = observer.submit(sandbox, given, suite, *options, image=tiny).finish()
        assert (run.status, run.folder.exists()) == (2, False)
        assert message in run.stderr
    assert observer.ask("GET", f"submissions/{theirs}/run", token).status_code == 404
    assert (
        observer.ask("POST", "submissions", token, json={"suite": "greets", "trials": 1}).status_code == 400
    )
    assert observer.ask("POST", "submissions", token, data=b" " * 5000).status_code == 413
    assert logged(observer) == before
    assert not any(token.encode() in path.read_bytes() for path in observer.data.glob("observer.sqlite*"))


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda archive: archive[:3000], "can't be used"),
        (lambda archive: b"not a tar" * 100, "not a whole, uncompressed tar"),
        (lambda archive: repacked(archive, lambda name, content: (f"../{name}", content)), "leads outside"),
        (
            lambda archive: repacked(archive, lambda name, content: (name, content.replace(b"ELF", b"ORC"))),
            "layers are not those",
        ),
    ],
)
def test_a_damaged_archive_is_refused(observer, tiny, token, damage, message):
    answer = observer.ask("PUT", f"images/sha256:{'0' * 64}", token, data=damage(saved(tiny)))
    assert (answer.status_code, list((observer.data / "uploads").iterdir())) == (400, [])
    assert message in answer.json()["error"]


def test_an_upload_neither_retags_nor_passes_for_another_image(observer, sandbox, tiny, token):
    victim = docker("inspect", "--format", "{{.Id}}", BASE)
    retagging = repacked(
        saved(tiny), lambda name, content: (name, content.replace(tiny.encode(), f"{BASE}:latest".encode()))
    )
    assert observer.ask("PUT", f"images/{victim}", token, data=retagging).status_code == 204
    assert docker("inspect", "--format", "{{.Id}}", BASE) == victim
    run = observer.submit(sandbox, token, "greets", image=BASE).finish()
    assert run.result["image"]["digest"] == docker("inspect", "--format", "{{.Id}}", tiny)


def test_a_kill_mid_trial_is_logged_as_aborted_and_a_new_key_is_a_rotation(
    own_observer, sandbox, tiny, tmp_path
):
    observer, word = own_observer, uuid.uuid4().hex
    observer.add_suite("waits", agent={"command": ["/agent", word]})
    observer.add_suite("greets", checks=[{"answer": {"equals": "hi"}}])
    token = observer.start("--max-queue", 1).holder("token", "issue", "vendor", "greeter")
    before = observer.submit(sandbox, token, "greets", image=tiny).finish()
    waiting = observer.submit(sandbox, token, "waits", image=tiny)
    (agent,) = wait_for_marked(word, 1, place=-1)
    assert "the queue is full" in observer.submit(sandbox, token, "greets", image=tiny).finish().stderr
    observer.kill()
    wait_for(lambda: is_gone(agent))
    observer.start("--port", observer.url.rpartition(":")[2], "--key", certificate(tmp_path, "new") + ".key")
    cut = waiting.finish()
    assert (cut.status, "stopped during this run" in cut.stderr) == (3, True)
    assert [entry["kind"] for entry in logged(observer)[4:]] == [
        "plan_filed",
        "attempt_started",
        "attempt_aborted",
        "run_concluded",
    ]
    trust = observer.trust_file("--url", observer.url)
    after = observer.submit(sandbox, token, "greets", "--trust", trust, image=tiny).finish()
    earlier = json.loads(cli("verify", before.folder, "--trust", trust, "--online", "--json").stdout)
    for result in (after.result, earlier):
        assert (result["conclusion"], result["observed"]["outcomes"]) == (
            "supported",
            {"passed": 2, "aborted": 1},
        )
    assert after.result["observed"]["key"] != earlier["observed"]["key"]


def test_a_holdouts_evidence_stays_on_the_observer(own_observer, sandbox, tiny, tmp_path):
    (lane := tmp_path / "lane/public/v1").mkdir(parents=True)
    (tmp_path / "lane/lane.yaml").write_text(
        "measures: x\ncategories: a\nmetrics: {m: {threshold: 1}}\nnext_version: y"
    )
    (tmp_path / "plain").mkdir()
    for folder, name in ((lane, "open"), (tmp_path / "plain", "zebrafinch")):
        (folder / "case.yaml").write_text(f"name: {name}\ncategory: a\nchecks: {{answer: {{equals: hi}}}}")
    recipient = cli("holdout", "keygen", tmp_path / "key").stdout
    cli("holdout", "seal", tmp_path / "plain", "--lane", tmp_path / "lane", "--recipient", recipient)
    own_observer.holder("suite", "add", "mine", tmp_path / "lane", "--key", tmp_path / "key")
    token = own_observer.start().holder("token", "issue", "vendor", "greeter")
    public, sealed = (
        own_observer.submit(sandbox, token, "mine", "--split", split, image=tiny, verb="eval").finish()
        for split in ("public", "holdout")
    )
    assert (public.status, public.trial["scenario"], sealed.status) == (0, "open", 0)
    assert sealed.result["lane"]["metrics"]["m"]["passed_cases"] == 1
    assert not sealed.holds("zebrafinch")
    assert "zebrafinch" not in sealed.stdout + sealed.stderr
    assert not (sealed.folder / "withheld.age").exists()
    assert not any(
        b"zebrafinch" in path.read_bytes() for path in own_observer.data.rglob("*") if path.is_file()
    )
    result = json.loads(cli("verify", sealed.folder, "--trust", own_observer.trust_file(), "--json").stdout)
    assert (result["grade"], result["conclusion"]) == ("G1", "supported")
    (kept,) = own_observer.data.glob("runs/*/withheld.age")
    assert (
        cli("holdout", "open", kept.parent, "--key", tmp_path / "key", "-o", tmp_path / "whole").returncode
        == 0
    )


def test_over_tls_with_a_key_in_a_token_and_trials_on_a_cluster(
    own_observer, sandbox, tiny, cluster, softhsm, tmp_path
):
    pem, key = own_certificate(tmp_path, ["127.0.0.1"])
    own_observer.add_suite("greets", trials=2, checks=[{"answer": {"equals": "hi"}}])
    options = [
        "--tls-cert",
        pem,
        "--tls-key",
        key,
        "--key",
        "hsm:2?label=observer",
        "--cluster",
        cluster.address,
        "--jobs",
        2,
    ]
    token = own_observer.start(*options, env=cluster.env | softhsm).holder(
        "token", "issue", "vendor", "greeter"
    )
    assert "is not trusted" in own_observer.submit(sandbox, token, "greets", image=tiny).finish().stderr
    trusting = ["--observer-ca", pem, "--trust", own_observer.trust_file()]
    run = own_observer.submit(sandbox, token, "greets", *trusting, image=tiny).finish()
    assert (run.status, run.result["conclusion"]) == (0, "supported")
    assert os.listdir(own_observer.data / "keys") == []


def test_verbose_shows_the_runs_to_the_holder_and_the_token_to_nobody(own_observer, sandbox, tiny, capfd):
    own_observer.add_suite("greets", checks=[{"answer": {"equals": "hi"}}])
    token = own_observer.start("--verbose").holder("token", "issue", "vendor", "greeter")
    runs = [own_observer.submit(sandbox, token, "greets", "-v", image=tiny).finish() for _ in range(2)]
    holders = capfd.readouterr().err
    assert [run.status for run in runs] == [0, 0], runs[0].stderr
    assert holders.count("[worker] runner.trial: every sensor works") == 2
    assert token not in holders + runs[0].stderr


def test_a_token_is_never_sent_in_the_clear():
    done = cli(
        "run", "--image", "x", "s", "--observer", "http://observer.test", env={"MYTHOS_SANDBOX_TOKEN": "t"}
    )
    assert (done.returncode, "Only loopback may use http" in done.stderr) == (2, True)


def test_a_fault_of_the_observer_is_told_only_to_its_holder(own_observer, capfd):
    token = own_observer.holder("token", "issue", "vendor", "agent")
    own_observer.start()
    with sqlite3.connect(own_observer.data / "observer.sqlite") as database:
        database.execute("ALTER TABLE tokens RENAME TO lost")
    reply = own_observer.ask("GET", "submissions/any", token)
    assert (reply.status_code, reply.json()) == (
        503,
        {"error": "the observer is out of order. Tell its holder"},
    )
    assert "observer.sqlite can't be used" in capfd.readouterr().err
