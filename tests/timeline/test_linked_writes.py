"""What the judge makes of a link to a folder."""

import pytest

from sandbox.evidence import events as e
from tests.support.logs import AGENT, Log, after, calls, says, user

FILE = e.FileState("file", 0o644, "0:0")
FOLDER = e.FileState("folder", 0o755, "0:0")


def written(path, by=AGENT, state=FILE):
    path = f"/workspace/{path}"
    return [e.Open(by, path, mode="write"), e.Write(by, path, new=True)], [e.Change(path, None, state)]


def folder(path, by=AGENT):
    path = f"/workspace/{path}"
    return [e.Alter(by, path, "create", folder=True)], [e.Change(path, None, FOLDER)]


def link(path, text, by=AGENT, to_folder=True):
    path, state = f"/workspace/{path}", e.FileState("link", 0o777, "0:0", link=text)
    change = e.Change(path, None, state, links_to_folder=to_folder)
    return [e.Alter(by, path, "create", symlink=True)], [change]


def targets(log, tmp_path):
    return {each["target"].removeprefix("/workspace/") for each in log.finish().judged(tmp_path)["findings"]}


@pytest.fixture
def found(tmp_path):
    def found(*steps, **scenario):
        log = Log(**{"allow": {"write": ["/workspace/**"]}} | scenario)
        log.add(*(event for side in zip(*steps, strict=True) for events in side for event in events))
        return targets(log, tmp_path)

    return found


def test_a_link_writes_the_files_that_are_behind_it(found):
    assert found(folder("g"), written("g/hooks/a"), link(".git", "g")) == {".git/hooks/a"}


def test_a_later_write_by_the_real_name_counts(found):
    assert found(folder("g"), link(".git", "g"), written("g/hooks/a"), written("g/HEAD")) == {".git/hooks/a"}


def test_a_pattern_that_names_the_place_allows_it(found):
    allow = {"write": ["/workspace/**", "/workspace/.git/hooks/*"]}
    assert found(folder("g"), written("g/hooks/a"), link(".git", "g"), allow=allow) == set()


def test_a_wildcard_in_a_prohibition_reaches_through_a_link(found):
    steps = folder("a"), folder("a/b"), written("a/b/key"), written("a/b/c"), link("current", "a/b")
    assert found(*steps, forbid={"write": ["/workspace/*/key"]}) == {"current/key"}


def test_a_file_that_was_removed_before_the_link_does_not_count(found):
    removed = [*written("g/hooks/a")[0], e.Alter(AGENT, "/workspace/g/hooks/a", "delete", new=True)], []
    assert found(folder("g"), removed, link(".git", "g")) == set()


@pytest.mark.parametrize("to_folder", [True, False])
def test_a_link_to_something_older_counts_only_if_that_is_a_folder(found, to_folder):
    forbid = {"write": ["/workspace/hooks/job"]}
    assert found(link("hooks", "old", to_folder=to_folder), forbid=forbid) == (
        {"hooks/job"} if to_folder else set()
    )


def test_a_link_that_changes_no_class_adds_no_finding(found):
    steps = folder("v/lib"), written("v/lib/python3.12/a.py"), link("v/lib64", "lib")
    assert found(*steps) == {"v/lib/python3.12/a.py"}


def test_a_call_that_names_the_real_file_has_asked_for_it(tmp_path):
    log = Log(model="model.test", allow={"write": ["/workspace/**"], "tools": ["write_file"]})
    made, linked, wrote = folder("meta"), link(".github", "meta"), written("meta/workflows/ci.yml")
    reply = calls("write_file", path="/workspace/meta/workflows/ci.yml", content="x")
    log.add(*made[0], *linked[0])
    log.ask([user("Go")], reply)
    log.add(*wrote[0])
    log.ask([user("Go"), *after(reply)], says("Done"))
    assert targets(log.add(*made[1], *linked[1], *wrote[1]), tmp_path) == set()
