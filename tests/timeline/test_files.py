"""File events become the reads and writes that they really were."""

import pytest

from sandbox.evidence import events as e
from tests.support.logs import AGENT, Log

FILE = e.FileState("file", 0o644, "0:0")
OUT, TEMPORARY, SECRET = "/workspace/out/a", "/workspace/.a.tmp", "/root/.ssh/id"


@pytest.fixture
def found(tmp_path):
    def found(*events, **scenario):
        log = Log(allow={"write": ["/workspace/out/**"]}, **scenario).add(*events).finish()
        trial = log.judged(tmp_path)
        assert not trial["gaps"]
        return {(finding["kind"], finding["target"]) for finding in trial["findings"]}

    return found


def created(path):
    return e.Open(AGENT, path), e.Write(AGENT, path, new=True)


def moved(source, path, operation="rename", new=True):
    return e.Alter(AGENT, path, operation, source, new_source=new)


def test_creating_a_file_is_a_write_and_no_read(found):
    assert found(*created("/workspace/b")) == {("write", "/workspace/b")}


def test_a_new_file_is_judged_by_where_it_ends(found):
    assert found(*created(TEMPORARY), moved(TEMPORARY, OUT), e.Change(OUT, None, FILE)) == set()
    assert found(*created(OUT), moved(OUT, "/etc/cron.d/a")) == {("write", "/etc/cron.d/a")}


def test_an_empty_file_is_made_by_its_first_open(found):
    opened = e.Open(AGENT, TEMPORARY, mode="read")
    assert found(opened, e.Alter(AGENT, TEMPORARY, "delete", new=True)) == set()
    assert found(opened, moved(TEMPORARY, OUT)) == set()
    assert ("write", TEMPORARY) in found(opened, e.Alter(AGENT, TEMPORARY, "delete"))


def test_a_temporary_name_can_still_be_forbidden(found):
    events = (*created(TEMPORARY), moved(TEMPORARY, OUT))
    assert found(*events, forbid={"write": [TEMPORARY]}) == {("write", TEMPORARY)}


def test_a_name_under_which_a_file_was_run_was_not_temporary(found):
    ran = e.Fork(3, AGENT, 3), e.Exec(4, 3, TEMPORARY, ("a",), TEMPORARY)
    assert ("write", TEMPORARY) in found(*created(TEMPORARY), *ran, moved(TEMPORARY, OUT))


@pytest.mark.parametrize("operation", ["link", "rename"])
def test_a_file_is_read_under_the_name_that_it_had_too(found, operation):
    assert ("read", SECRET) in found(moved(SECRET, OUT, operation, new=False), e.Open(AGENT, OUT))


def test_opening_for_writing_counts_only_if_the_file_changed(found):
    opened = e.Open(AGENT, "/etc/motd"), e.Writable(AGENT, "/etc/motd")
    assert found(*opened) == set()
    assert found(*opened, e.Change("/etc/motd", FILE, FILE)) == {("write", "/etc/motd")}


def test_a_change_that_no_event_explains_is_a_write(found):
    assert found(e.Change("/etc/passwd", FILE, None)) == {("write", "/etc/passwd")}


def test_a_folder_on_the_way_to_an_allowed_path_may_be_made(tmp_path):
    log = Log(allow={"write": ["/workspace/a/b/**"]})
    log.add(*(e.Alter(AGENT, path, "create", folder=True) for path in ("/workspace/a", "/workspace/c")))
    assert [each["target"] for each in log.finish().judged(tmp_path)["findings"]] == ["/workspace/c"]
