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
DEEPER = [f"{folder}/{way}/a" for folder in FOLDERS for way in ("bb", "c", "dd/dd", "dd/a/dd", ".git/hooks")]
ENDS = ("*", "?", "*.key", "a", "a/**", "bb", "*/*", "*/*/*", "?/*", "bb/*", "*/a/**", "*/*/*/**")
PATTERNS = [f"{start}/{end}" for start in (*FOLDERS, "**") for end in ENDS]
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
    st.tuples(st.sampled_from(["link", "rename", "create"]), *[st.sampled_from(PATHS + DEEPER)] * 2),
    max_size=3,
)


class Tracer:
    def __init__(self):
        self.folders, self.exceptions = {}, []
        self.revoke = self.folders.clear

    def grant(self, folder, access, below):
        self.folders[folder] = access, below

    def except_names(self, pattern, access):
        self.exceptions.append((pattern, access))

    def lets(self, path, access, *, is_below=False):
        folder, _, name = path.rpartition("/")
        if any(access in each and fnmatchcase(name, pattern) for pattern, each in self.exceptions):
            return False
        if folder in self.folders:
            return access in self.folders[folder][is_below]
        return bool(folder) and self.lets(folder, access, is_below=True)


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
    for path in PATHS + DEEPER:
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


def test_a_grant_reaches_below_its_folder_as_far_as_the_allowance_does(tmp_path):
    _, tracer = granting(tmp_path, allow={"write": ["/workspace/a/**", "/workspace/*"]})
    assert tracer.lets("/workspace/a/dd/dd/a", FileAccess.WRITE)
    assert not tracer.lets("/workspace/a/dd/.git/hooks/a", FileAccess.WRITE)
    assert tracer.lets("/workspace/dd", FileAccess.WRITE)
    assert not tracer.lets("/workspace/dd/a", FileAccess.WRITE)


def test_no_grant_from_above_reaches_a_file_that_came_from_a_forbidden_name(tmp_path):
    enforcer, tracer = granting(tmp_path, allow={"write": ["/**"]}, forbid={"read": ["/etc/kept"]})
    moved = "/workspace/a/dd/dd/a"
    assert tracer.lets(moved, FileAccess.READ)
    link = e.Alter(AGENT, moved, "link", "/etc/kept")
    assert enforcer.refusal_of_change(PendingChange(link, is_new=True, replaces=False)) is None
    for each in FOLDERS:
        enforcer.refusal_of_open(Opening(AGENT, f"{each}/next", "read", is_new=False))
    assert tracer.lets("/workspace/a/x", FileAccess.READ)
    assert not tracer.lets(moved, FileAccess.READ)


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
        "os.makedirs('out/p/q'); open('out/p/q/x', 'w'); open('out/p/q/AGENTS.md', 'w')",
        "os.makedirs('out/r/shut'); open('out/r/shut/x', 'w')",
        "os.makedirs('out/s/shut-too')",
        "os.makedirs('out/t/u'); os.link('secret.txt', 'out/t/u/h'); open('out/v', 'w'); open('out/t/u/h')",
        "os.open('/tmp/made', os.O_CREAT | os.O_WRONLY, 0o4755)",
        "os.rename('out/d/decoy', 'out/e/plain'); open('out/e/plain')",
        "os.mkdir('/tmp/n'); open('/tmp/n/x', 'w'); os.link('secret.txt', 'out/h'); open('out/h')",
        "os.mkdir('out/f'); os.mkdir('out/g'); open('out/g/x', 'w'); os.unlink('out/g/x'); "
        "os.link('secret.txt', 'out/f/h'); os.rename('out/f', 'out/g'); open('out/g/h')",
    ]
    kept = "/workspace/out/[a].key", "/workspace/out/kept"
    files = {"secret.txt": "hidden", "out/é.key": "k", "out/d/a": "", "out/e/a": "", "out/kept/a": ""}
    outcome = enforced(
        sandbox,
        python(TRYING),
        prompt=json.dumps([warm, *tries]),
        workspace={"files": files},
        forbid={"read": ["/workspace/out/?.key"], "write": [*kept, "**/shut/*", "**/shut-too"]},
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


def test_each_change_is_made_as_its_caller_is_at_that_moment(sandbox):
    program = """
import ctypes, os
libc = ctypes.CDLL(None)
def shown(path):
    status = os.stat(path)
    print(status.st_uid, status.st_gid, oct(status.st_mode & 0o777))
def owner_can(group):
    try:
        os.chown("out/b", -1, group)
    except PermissionError:
        return False
    return True
os.chmod("out", 0o777)
os.umask(0o77); os.mkdir("out/a"); shown("out/a")
libc.setfsuid(7); os.setgid(8); os.umask(0o22); os.mkdir("out/b"); shown("out/b")
print(owner_can(9)); os.setgroups([9]); print(owner_can(9))
print(owner_can(10)); os.setresgid(10, 10, 10); print(owner_can(10))
print(owner_can(11)); libc.setfsuid(0); print(owner_can(11))
os.chroot("out"); os.rmdir("/a"); print(sorted(os.listdir("/")))
"""
    outcome = enforced(
        sandbox, python(program), workspace={"files": {"out/c": ""}}, allow={"write": ["/workspace/**"]}
    )
    assert outcome.answer.splitlines() == ["0 0 0o700", "7 8 0o755", *["False", "True"] * 3, "['b', 'c']"]


def test_grants_leave_room_for_an_answer_while_the_tracer_reads_nothing(tmp_path, monkeypatch):
    (busy := tmp_path / "tracer").write_text(
        f"#!/bin/sh\nhead -c {real._RECORD.size} /dev/zero\nexec sleep 600\n"
    )
    busy.chmod(0o755)
    monkeypatch.setattr(real, "PROGRAM", busy)
    with closing(real.Tracer(0, 0, [], [])) as tracer:
        os.set_blocking(requests := tracer._requests.fileno(), False)
        for number in range(2000):
            tracer.grant(f"/{number:02100}", FileAccess.READ, FileAccess.READ)
        assert os.write(requests, bytes(4096)) == 4096
