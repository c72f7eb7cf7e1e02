import hashlib
import io

import pytest

from sandbox.errors import HostError, InvalidEvidence
from sandbox.evidence import blobs, event_log, keys
from sandbox.evidence.events import Blob, GapEvent
from sandbox.verifier import hash_chain

LINK = hash_chain.first_link("plan", 1)


@pytest.fixture
def lines(tmp_path):
    clock = iter([0, 1000, 2**62])
    writer = event_log.LogWriter(tmp_path / "log", LINK, lambda: next(clock))
    writer.emit(GapEvent("a", "one\nline\u2028"))
    writer.emit(GapEvent("b", "two"))
    writer.close()
    return (tmp_path / "log").read_bytes()


def read(content, link=LINK):
    return list(event_log.read_log(io.BytesIO(content), link, "log"))


def test_events_come_back_numbered_and_timed(lines):
    assert read(lines) == [
        GapEvent("a", "one\nline\u2028", seq=1, time=1),
        GapEvent("b", "two", seq=2, time=2**62 // 1000),
    ]


def test_a_line_cut_by_a_crash_is_left_out(lines):
    assert [event.source for event in read(lines[:-5])] == ["a"]


def test_a_log_fits_one_trial_only(lines):
    with pytest.raises(InvalidEvidence, match="log:1 does not follow"):
        read(lines, hash_chain.first_link("plan", 2))


def test_an_endless_line_is_invalid(lines, monkeypatch):
    monkeypatch.setattr(hash_chain, "MAX_LINE_BYTES", 1000)
    with pytest.raises(InvalidEvidence, match="log:3 is longer"):
        read(lines + b"x" * 2000)


def test_a_blob_past_the_limit_keeps_its_start_and_the_digest_of_all(tmp_path, monkeypatch):
    monkeypatch.setattr(blobs, "MAX_BLOB_BYTES", 4)
    store = blobs.BlobStore(tmp_path, "n")
    assert store.put(b"abcd") == Blob("n1", 4)
    writer = store.open()
    for part in (b"abc", b"def", b"g"):
        writer.write(part)
    assert writer.close() == Blob("n2", 7, truncated=True, sha256=hashlib.sha256(b"abcdefg").hexdigest())
    assert (tmp_path / "n2").read_bytes() == b"abcd"


def test_the_signing_key_is_private_and_lasts(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path))
    assert keys.local_signer().public_key == keys.local_signer().public_key
    (path,) = (tmp_path / "mythos-sandbox").iterdir()
    assert path.stat().st_mode & 0o777 == 0o600
    path.write_text("damaged")
    with pytest.raises(HostError, match="Remove the file"):
        keys.local_signer()
