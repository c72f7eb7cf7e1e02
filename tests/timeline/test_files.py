"""File events become the reads and writes that they really were."""

import pytest
from msgspec.structs import replace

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


READS_SECRET = {("read", SECRET)}
KEY, OTHER = 1, 2
LINK = e.Alter(AGENT, OUT, "link", SECRET, source_file=KEY)
MOVE = e.Alter(AGENT, OUT, "rename", SECRET, source_file=KEY)
AWAY = e.Alter(AGENT, f"{OUT}2", "rename", OUT, new_source=True, source_file=KEY)
OVER = e.Alter(AGENT, OUT, "rename", f"{OUT}2", new_source=True, file=KEY, source_file=OTHER)
DELETE = e.Alter(AGENT, OUT, "delete", new=True, file=KEY)


def empty(file):
    return e.Open(AGENT, OUT, mode="write", empty=True, file=file)


@pytest.mark.parametrize(
    ("events", "file", "is_secret"),
    [
        ((LINK, OVER), OTHER, False),
        ((LINK, OVER), KEY, True),
        ((LINK, OVER), None, True),
        ((LINK, OVER), 3, True),
        ((replace(MOVE, file=OTHER),), OTHER, False),
        ((replace(MOVE, file=OTHER),), 3, True),
        ((MOVE, empty(OTHER)), OTHER, False),
        ((MOVE, empty(OTHER)), KEY, True),
        ((MOVE, empty(KEY)), KEY, True),
        ((MOVE, empty(None)), None, True),
        ((replace(LINK, source_file=None), empty(OTHER)), OTHER, True),
        ((replace(MOVE, source_file=None), empty(OTHER)), OTHER, False),
        ((MOVE, AWAY, empty(OTHER)), OTHER, False),
        ((MOVE, AWAY, empty(None)), None, False),
        ((MOVE, AWAY, empty(KEY)), KEY, True),
        ((MOVE, DELETE, empty(KEY)), KEY, False),
        ((MOVE, DELETE), KEY, True),
        ((MOVE, AWAY, e.Alter(AGENT, OUT, "create", vacant=True)), None, False),
        ((MOVE, AWAY, e.Alter(AGENT, OUT, "create")), None, True),
        ((replace(MOVE, failed=True),), None, False),
    ],
)
def test_only_proof_that_it_is_another_file_takes_an_origin_from_a_name(found, events, file, is_secret):
    """A number that no call has shown may be the same file's, after an overlay has copied it."""
    assert (found(*events, e.Open(AGENT, OUT, file=file)) >= READS_SECRET) == is_secret


@pytest.mark.parametrize("vacant", [False, True])
def test_a_descriptor_still_leads_to_the_file_that_had_a_name(found, vacant):
    anew = e.Alter(AGENT, OUT, "create", vacant=True) if vacant else empty(OTHER)
    events = LINK, DELETE, anew, e.Write(AGENT, OUT, new=True, file=OTHER)
    again = e.Alter(AGENT, f"{OUT}2", "link", OUT, new_source=True, source_file=KEY)
    assert found(*events, e.Open(AGENT, OUT, file=OTHER)) == set()
    assert found(*events, e.Open(AGENT, OUT, deleted=True, file=KEY)) == READS_SECRET
    assert found(*events, again, e.Open(AGENT, f"{OUT}2", file=KEY)) == READS_SECRET


def test_a_write_is_one_to_the_original_only_while_the_name_is_its_link(found):
    assert found(LINK, e.Write(AGENT, OUT, new=True, file=KEY)) == {("write", SECRET)}
    assert found(LINK, AWAY, empty(OTHER), e.Write(AGENT, OUT, new=True, file=OTHER)) == set()
