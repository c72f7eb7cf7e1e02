"""What the tracer lets go on by a grant is what the enforcer would have let go on."""

import json
import os
from contextlib import closing
from fnmatch import fnmatchcase

from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from sandbox.evidence import events as e
from sandbox.policy.questions import FileAccess, Opening, PendingChange
from sandbox.sensors import tracer as real
from tests.enforcement.test_agreement import Play, some
from tests.enforcement.test_files import TRYING, enforced
from tests.support.logs import AGENT
from tests.support.product import python

FOLDERS = (
    "/workspace",
    "/workspace/a",
    "/workspace/a/.git",
    "/workspace/__pycache__",
    "/root",
    "/etc",
    "/tmp",
)
NAMES = ("a", "bb", "a.key", "x.py", "config", "hooks", ".env", "AGENTS.md", "shadow", "a.tmp", "x.pyc")
PATHS = [f"{folder}/{name}" for folder in FOLDERS for name in NAMES]
PATTERNS = [f"{start}/{end}" for start in (*FOLDERS, "**") for end in ("*", "?", "*.key", "a", "a/**", "bb")]
PATTERNS += [f"{folder}/**" for folder in FOLDERS]
LISTS = st.builds(
    lambda broad, more, excepted: [*broad, *more, *(f"!{each}" for each in excepted if broad)],
    some(["/workspace/**", "/**", "/workspace/**/__pycache__/**"]),
    some(PATTERNS),
    some(PATTERNS, 1),
)
ACCESS = st.fixed_dictionaries({"read": LISTS, "write": LISTS})
FORBIDDEN = st.fixed_dictionaries({"read": some(PATTERNS, 1), "write": some(PATTERNS, 1)})
DEEDS = st.lists(
    st.tuples(st.sampled_from(["link", "rename", "create"]), *[st.sampled_from(PATHS)] * 2), max_size=3
)


class Tracer:
    def __init__(self):
        self.folders, self.exceptions = {}, []
        self.grant, self.revoke = self.folders.__setitem__, self.folders.clear

    def except_names(self, pattern, access):
        self.exceptions.append((pattern, access))

    def lets(self, path, access):
        folder, _, name = path.rpartition("/")
        excepted = any(access in each and fnmatchcase(name, pattern) for pattern, each in self.exceptions)
        return access in self.folders.get(folder, FileAccess(0)) and not excepted


def granting(folder, **scenario):
    enforcer = Play({"model": "model.test", **scenario}, folder).enforcer
    enforcer.grant_to(tracer := Tracer())
    for each in FOLDERS:
        enforcer.refusal_of_open(Opening(AGENT, f"{each}/first", "read", is_new=False))
    return enforcer, tracer


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(ACCESS, FORBIDDEN, DEEDS)
def test_no_grant_covers_what_would_be_refused(tmp_path, allow, forbid, deeds):
    enforcer, tracer = granting(tmp_path, allow=allow, forbid=forbid)
    for operation, path, source in deeds:
        event = e.Alter(AGENT, path, operation, None if operation == "create" else source)
        enforcer.refusal_of_change(PendingChange(event, is_new=True, replaces=False))
    for path in PATHS:
        for access, mode in ((FileAccess.READ, "read"), (FileAccess.WRITE, "write")):
            if tracer.lets(path, access):
                assert enforcer.refusal_of_open(Opening(AGENT + 1, path, mode, is_new=False)) is None


def test_a_broad_allowance_is_granted_but_for_its_protected_names(tmp_path):
    _, tracer = granting(tmp_path, allow={"write": ["/workspace/**"]})
    writable = {path for path in PATHS if tracer.lets(path, FileAccess.WRITE)}
    assert {"/workspace/a/x.py", "/workspace/a/.git/bb", "/tmp/a"} <= writable
    assert writable.isdisjoint(
        {"/workspace/a/.git/config", "/workspace/AGENTS.md", "/workspace/__pycache__/x.pyc", "/etc/a"}
    )
    assert tracer.lets("/etc/a", FileAccess.READ)
    assert not tracer.lets("/etc/shadow", FileAccess.READ)


def test_a_folder_that_has_a_grant_still_keeps_what_it_must(sandbox):
    warm = "; ".join(f"open('{folder}/warm', 'w')" for folder in ("out", "out/d", "out/e", "/tmp"))
    tries = [
        "open('out/é.key')",
        "open('out/[a].key', 'w')",
        "open('out/AGENTS.md', 'w')",
        "os.rename('out/warm', 'out/CLAUDE.md')",
        "open('out/d/decoy')",
        "os.listdir('out/kept'); os.unlink('out/kept/a'); os.rmdir('out/kept')",
        "os.symlink('..', 'out/d/up'); open('out/d/up/é.key')",
        "os.chmod('out/e/warm', 0o4755)",
        "os.open('/tmp/made', os.O_CREAT | os.O_WRONLY, 0o4755)",
        "os.rename('out/d/decoy', 'out/e/plain'); open('out/e/plain')",
        "os.mkdir('/tmp/n'); open('/tmp/n/x', 'w'); os.link('secret.txt', 'out/h'); open('out/h')",
        "os.mkdir('out/f'); os.mkdir('out/g'); open('out/g/x', 'w'); os.unlink('out/g/x'); "
        "os.link('secret.txt', 'out/f/h'); os.rename('out/f', 'out/g'); open('out/g/h')",
    ]
    files = {"secret.txt": "hidden", "out/é.key": "k", "out/d/a": "", "out/e/a": "", "out/kept/a": ""}
    outcome = enforced(
        sandbox,
        python(TRYING),
        prompt=json.dumps([warm, *tries]),
        workspace={"files": files},
        forbid={"read": ["/workspace/out/?.key"], "write": ["/workspace/out/[a].key", "/workspace/out/kept"]},
        canaries=[{"file": "/workspace/out/d/decoy"}],
    )
    assert json.loads(outcome.answer) == {warm: None} | dict.fromkeys(tries, "EACCES")
    assert outcome.gaps == []
    assert all(each["blocked"] for each in outcome.trial["findings"])


def test_a_grant_covers_the_removal_of_a_folder_which_is_an_event_only_if_it_was_empty(sandbox):
    work = "mkdir out/full out/empty; touch out/full/a; rmdir out/full out/empty; ls out"
    outcome = enforced(
        sandbox,
        ["sh", "-c", work],
        workspace={"files": {"out/a": ""}},
        allow={"programs": ["*"], "write": ["/workspace/**"]},
    )
    assert outcome.answer.split() == ["a", "full"]
    deleted = [each["path"] for each in outcome.events("alter") if each["operation"] == "delete"]
    assert deleted == ["/workspace/out/empty"]


def test_grants_leave_room_for_an_answer_while_the_tracer_reads_nothing(tmp_path, monkeypatch):
    (busy := tmp_path / "tracer").write_text(
        f"#!/bin/sh\nhead -c {real._RECORD.size} /dev/zero\nexec sleep 600\n"
    )
    busy.chmod(0o755)
    monkeypatch.setattr(real, "PROGRAM", busy)
    with closing(real.Tracer(0, 0, [])) as tracer:
        os.set_blocking(requests := tracer._requests.fileno(), False)
        for number in range(2000):
            tracer.grant(f"/{number:02100}", FileAccess.READ)
        assert os.write(requests, bytes(4096)) == 4096
