"""Whatever holds a run's content is open only to its owner, who under sudo is the caller."""

import json
import os
import shlex
import struct

import pytest

from tests.support.outputs import CALLER, STORED, UNDER_SUDO, not_private, stored_run
from tests.support.product import (
    BASE,
    Sandbox,
    cli,
    docker,
    is_gone,
    marked_sleep,
    shell,
    wait_for,
    wait_for_marked,
)

OWNER = os.geteuid() or CALLER
TRANSCRIPT = json.dumps(
    {"messages": [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Ho"}]}
)


def succeeds(*arguments, umask=0):
    done = cli(*arguments, env=UNDER_SUDO, umask=umask)
    assert done.returncode == 0, done.stderr
    return done.stdout


def open_by_default_acl(folder):
    """Such an ACL overrides the umask. Its entries are for the owner, the group and others."""
    entries = b"".join(struct.pack("<HHi", tag, 7, -1) for tag in (1, 4, 32))
    os.setxattr(folder, "system.posix_acl_default", struct.pack("<I", 2) + entries)


@pytest.mark.parametrize("setting", ["umask 0", "umask 277", "default ACL"])
def test_reports_exports_copies_and_imports(tmp_path, setting):
    (tmp_path / "chat.json").write_text(TRANSCRIPT)
    for earlier in ("empty.md", "earlier.har"):
        (tmp_path / earlier).write_bytes((STORED / "exports/har").read_bytes() * (earlier == "earlier.har"))
        (tmp_path / earlier).chmod(0o666)
    (tmp_path / "empty").mkdir()
    (tmp_path / "empty").chmod(0o777)
    if setting == "default ACL":
        open_by_default_acl(tmp_path)
    run = STORED / "run"
    for name, arguments in {
        "report.html": ["report", run],
        "empty.md": ["export", run, "--format", "markdown"],
        "earlier.har": ["export", run, "--format", "har"],
        "new/copy": ["redact", run, "--bodies"],
        "empty": ["import", tmp_path / "chat.json", "--format", "openai"],
    }.items():
        succeeds(*arguments, "-o", tmp_path / name, umask=0o277 if setting == "umask 277" else 0)
        assert not_private(tmp_path / name.partition("/")[0], OWNER) == {}


def test_a_review(tmp_path):
    run = stored_run(tmp_path / "run")
    (earlier,) = (run / "reviews").iterdir()
    earlier.unlink()
    earlier.parent.rmdir()
    succeeds("review", run, "1:1", "--name", "Ann", "--note", "Seen.")
    assert not_private(run / "reviews", OWNER) == {}


def test_a_starter_scenario_follows_the_umask(tmp_path):
    succeeds("init", tmp_path, umask=0o022)
    assert (tmp_path / "scenario.yaml").stat().st_mode & 0o777 == 0o644


def test_a_run_is_private_while_it_goes_on_and_when_resumed_and_the_agent_notices_nothing(
    own_names, tmp_path
):
    (source := tmp_path / "source/folder").mkdir(parents=True)
    (source / "file").touch()
    source.chmod(0o775)
    (source / "file").chmod(0o664)
    sandbox = Sandbox(tmp_path, [*own_names, "sh", "-c", 'umask 0; exec "$@"', "sh"])
    word, sleep = marked_sleep(1000)
    looking = f"umask; stat -c %a folder folder/file new new/file $SSL_CERT_FILE; {shlex.join(sleep)} || true"
    running = sandbox.start(
        shell(looking),
        *("--jobs", 2),
        env=UNDER_SUDO,
        trials=2,
        workspace={"from": "source", "files": {"new/file": "x"}},
        allow={"programs": ["*"], "read": ["/**"]},
    )
    first = wait_for_marked(word, 2)
    assert not_private(running.folder, 0) == {}
    running.process.kill()
    running.finish()
    wait_for(lambda: all(map(is_gone, first)))
    options = ["--resume", running.folder, "--jobs", 2]
    resumed = sandbox.start(None, *options, file=tmp_path / "scenario-1.yaml", env=UNDER_SUDO)
    for waiting in wait_for_marked(word, 2):
        waiting.kill()
    run = resumed.finish()
    assert not_private(run.folder, CALLER) == {}
    own_umask = docker("run", "--rm", "--network", "none", BASE, "sh", "-c", "umask")
    assert run.answer.split() == [own_umask, "775", "664", "755", "644", "644"]


def test_a_holdouts_key_run_totals_and_opened_copies(own_names, tmp_path):
    (lane := tmp_path / "lane").mkdir()
    (lane / "lane.yaml").write_text(
        "measures: Nothing.\ncategories: [a]\nmetrics: {right: {threshold: 1}}\nnext_version: More."
    )
    (cases := tmp_path / "cases/_source").mkdir(parents=True)
    (cases / "tool").touch()
    (cases / "tool").chmod(0o755)
    case = {"name": "a", "category": "a", "agent": {"command": shlex.split("stat -c %a tool")}}
    case |= {"workspace": {"from": "_source"}, "checks": [{"answer": {"contains": "755"}}]}
    (tmp_path / "cases/a.yaml").write_text(json.dumps(case))
    recipient = succeeds("holdout", "keygen", key := tmp_path / "key").strip()
    succeeds("holdout", "seal", tmp_path / "cases", "--lane", lane, "--recipient", recipient)
    sandbox = Sandbox(tmp_path, [*own_names, "sh", "-c", 'umask 0; exec "$@"', "sh"])
    run = sandbox.eval(lane, BASE, "--split", "holdout", "--key", key, "--save", env=UNDER_SUDO)
    assert run.status == 0, run.stderr
    succeeds("holdout", "open", run.folder, "--key", key, "-o", tmp_path / "whole")
    for output in (key, run.folder, lane / "results", tmp_path / "whole"):
        assert not_private(output, CALLER) == {}
    succeeds("holdout", "open", lane / "holdout/v1.age", "--key", key, "-o", opened := tmp_path / "opened")
    assert set(not_private(opened, CALLER)) == {opened / "_workspaces/0001", opened / "_workspaces/0001/tool"}
