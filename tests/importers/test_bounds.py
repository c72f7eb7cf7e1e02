"""Oversized records are refused by a process that has little memory."""

import gzip
import json
import os
import resource
import zipfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sandbox.importers import documents
from sandbox.providers.compression import zstd
from tests.importers.records import DONE, MODEL_URL, USER, asks, entry, har
from tests.support.product import cli

MEMORY = 768 * 2**20
MB = 2**20
TOO_MANY = "more than 3,000,000 values"


def repeated(item, size):
    return b"[" + (item + b",") * (size // (len(item) + 1)) + item + b"]"


def encoded(value):
    return json.dumps(value).encode()


def with_body(side, key):
    made = entry(MODEL_URL, {"messages": [USER]})
    made[side][key]["text"] = repeated(b"[]", 30 * MB).decode()
    return encoded(har(made))


def with_arguments():
    message = asks("pay", {})
    message["tool_calls"][0]["function"]["arguments"] = repeated(b"[]", 30 * MB).decode()
    return encoded([USER, message])


OVERSIZED = {
    "numbers": ("openai", lambda: repeated(b"0", 90 * MB), TOO_MANY),
    "lists": ("agentdojo", lambda: b'{"messages":%b}' % repeated(b"[]", 60 * MB), TOO_MANY),
    "conversations": ("openai", lambda: repeated(encoded([DONE]), 90 * MB), "at most 100,000 trials"),
    "one text": ("openai", lambda: '["🙂'.encode() + b"a" * 90 * MB + b'"]', "larger than 64 MB"),
    "nesting": ("openai", lambda: b"[" * 90 * MB, "nested too deeply"),
    "documents": ("openai", lambda: b"{}\n" * 30 * MB, "at most 100,000 trials"),
    "messages": ("openai", lambda: repeated(encoded(DONE), 20 * MB), "at most 100,000 messages"),
    "arguments": ("openai", with_arguments, TOO_MANY),
    "entries": ("har", lambda: b'{"log":{"entries":%b}}' % repeated(b"{}", 90 * MB), TOO_MANY),
    "request": ("har", lambda: with_body("request", "postData"), TOO_MANY),
    "reply": ("har", lambda: with_body("response", "content"), TOO_MANY),
}


def refusal_of(path, format_):
    def cap():
        resource.setrlimit(resource.RLIMIT_AS, (MEMORY, MEMORY))

    done = cli("import", path, "--format", format_, "-o", "run", preexec_fn=cap)
    assert (done.returncode, Path("run").exists()) == (2, False), done.stderr
    return done.stderr


@pytest.mark.parametrize("kind", OVERSIZED)
def test_an_oversized_record_is_refused_with_its_cause(kind):
    format_, content, problem = OVERSIZED[kind]
    (path := Path("big.json")).write_bytes(content())
    message = refusal_of(path, format_)
    path.unlink()
    assert problem in message


@pytest.mark.parametrize(("size", "problem"), [(200 * 2**30, "larger than 256 MB"), (250 * MB, "not JSON")])
def test_a_sparse_file_is_refused(size, problem):
    Path("sparse.json").touch()
    os.truncate("sparse.json", size)
    assert problem in refusal_of("sparse.json", "openai")


@pytest.mark.parametrize("compress", [gzip.compress, zstd.compress], ids=["gzip", "zstd"])
def test_a_file_that_expands_past_the_limit_is_refused(compress):
    Path("bomb.jsonl").write_bytes(compress(b" " * MB) * 4096)
    assert "expands to more than 256 MB" in refusal_of("bomb.jsonl", "codex")


@pytest.mark.parametrize(
    ("declared", "count", "problem"),
    [
        (4000 * MB, 1, "expands to more than 64 MB"),
        (60 * MB, 99, "at most 1,024 MB"),
        (9, 1, "more than 64 MB"),
    ],
    ids=["one", "many", "understated"],
)
def test_a_zip_bomb_is_refused(declared, count, problem):
    with zipfile.ZipFile("bomb.eval", "w") as archive:
        archive.writestr("header.json", "{}")
        for number in range(count):
            archive.writestr(
                member := zipfile.ZipInfo(f"samples/{number}_epoch_1.json"), zstd.compress(b" " * MB) * 4000
            )
            member.compress_type, member.file_size = 93, declared
    assert problem in refusal_of("bomb.eval", "inspect")


def test_a_device_without_an_end_is_refused():
    assert "larger than 256 MB" in refusal_of("/dev/zero", "har")


TEXTS = st.text('\\",[{é🙂a', max_size=6)
VALUES = st.recursive(
    st.none() | st.integers(0, 99) | TEXTS,
    lambda inner: (
        st.lists(inner, min_size=1, max_size=3) | st.dictionaries(TEXTS, inner, min_size=1, max_size=3)
    ),
    max_leaves=8,
)


def size_of(value):
    inner = list(value.values()) if isinstance(value, dict) else value if isinstance(value, list) else []
    return len(inner) + sum(map(size_of, inner))


@settings(derandomize=True, deadline=None)
@given(
    st.lists(st.dictionaries(TEXTS, VALUES, min_size=1, max_size=2), min_size=1, max_size=6),
    st.integers(1, 9),
)
def test_chunks_and_windows_may_end_anywhere(values, chunk):
    written = [json.dumps(value, ensure_ascii=False).encode() for value in values]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(documents, "_CHUNK_BYTES", chunk)
        assert list(map(documents.count_values, written)) == list(map(size_of, values))
        found = documents.documents(Path("f"), b"\n".join(written), max(map(len, written)))
        items = documents.documents(Path("f"), b"[%b]" % b",\n".join(written), max(map(len, written)) + 1)
    assert [(each.item, each.content) for each in items] == list(enumerate(written, 1))
    assert [(each.line, each.content) for each in found] == list(enumerate(written, 1))
