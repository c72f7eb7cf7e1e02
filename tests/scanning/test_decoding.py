import base64
import bz2
import gzip
import io
import json
import lzma
import random
import textwrap
import tracemalloc
import zipfile
import zlib
from unittest.mock import patch
from urllib.parse import quote_from_bytes

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sandbox.providers.compression import zstd
from sandbox.scanning import decoding
from sandbox.scanning.decoding import SecretFinder, TooMuch, names_as_text

SECRET = "k3j9x0q7w2m5v8b1n4c6z0l7h2g9f5d3"
FINDER = SecretFinder({"planted": SECRET, "other": SECRET[::-1]})


def zipped(data, method=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(archive := io.BytesIO(), "w", method) as files:
        files.writestr("name", data * 2)
    return archive.getvalue()


WRAPPINGS = [
    base64.b64encode,
    base64.urlsafe_b64encode,
    base64.encodebytes,
    lambda data: json.dumps(base64.encodebytes(data).decode()).encode(),
    lambda data: data.hex().upper().encode(),
    lambda data: data.hex(" ").encode(),
    lambda data: quote_from_bytes(data, safe="").encode(),
    lambda data: b"".join(b"%%%02x" % byte for byte in data),
    base64.b32encode,
    lambda data: base64.b32encode(data).lower(),
    lambda data: json.dumps(list(data)).encode(),
    gzip.compress,
    bz2.compress,
    lambda data: lzma.compress(data, preset=0),
    zlib.compress,
    zstd.compress,
    zipped,
]
AROUND = st.binary(max_size=9)


@given(st.lists(st.tuples(AROUND, st.sampled_from(WRAPPINGS), AROUND), max_size=3), AROUND)
def test_a_secret_is_found_under_any_three_wrappings_at_any_offset(layers, prefix):
    data = prefix + SECRET.encode()
    for before, wrap, after in layers:
        data = before + wrap(data) + after
    assert list(FINDER.search(data)) == ["planted"]


ARCHIVES = [
    *(gzip.compress, bz2.compress, zstd.compress, zipped),
    lambda data: lzma.compress(data, preset=0),
]
EMBEDDINGS = [
    lambda text: text,
    lambda text: f"data: |\n{textwrap.indent(text, '  ')}next_key_of_this_file: 1",
    lambda text: json.dumps(json.dumps({"file": text, "then": "x" * 40})),
    lambda text: "file=" + quote_from_bytes(text.encode(), safe=""),
]


@given(
    st.lists(st.tuples(st.sampled_from(ARCHIVES), st.sampled_from(EMBEDDINGS)), max_size=4),
    st.integers(0, 57),
)
def test_archives_in_base64_are_followed_past_the_depth_of_other_encodings(layers, padding):
    data = random.Random(0).randbytes(padding) + SECRET.encode() * 3
    for pack, embed in layers:
        data = embed(base64.encodebytes(pack(data)).decode()).encode()
    assert list(FINDER.search(data)) == ["planted"]


def test_lzma_is_read_by_itself_and_in_a_zip():
    for data in (
        lzma.compress(SECRET.encode(), lzma.FORMAT_ALONE),
        zipped(SECRET.encode(), zipfile.ZIP_LZMA),
    ):
        assert list(FINDER.search(base64.b64encode(data))) == ["planted"]


def test_archives_that_are_too_deep_are_no_clean_search():
    data = b"harmless words, and enough of them"
    for _ in range(9):
        data = base64.b64encode(gzip.compress(data))
    with pytest.raises(TooMuch, match="layers deep"):
        list(FINDER.search(data))


@given(st.lists(st.sampled_from(WRAPPINGS), max_size=3), st.integers(7, 900), st.integers(0, 900))
def test_where_the_steps_end_makes_no_difference(wrappings, step, before):
    data = random.Random(0).randbytes(before) + SECRET.encode()
    for wrap in wrappings:
        data = wrap(data)
    with patch.object(decoding, "STEP_BYTES", step):
        assert list(FINDER.search(data)) == ["planted"]


@pytest.mark.parametrize("wrap", [bytes, base64.b64encode, quote_from_bytes])
def test_a_large_body_is_searched_in_about_twice_its_size(wrap):
    body = wrap(random.Random(0).randbytes(2**19) + SECRET.encode())
    body = body.encode() if isinstance(body, str) else body
    with patch.object(decoding, "STEP_BYTES", 2**12):
        tracemalloc.start()
        found, peak = list(FINDER.search(body)), tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert found == ["planted"]
    assert peak < 2.5 * len(body)


@given(st.integers(0, 17))
def test_any_15_letters_in_a_row_give_it_away_and_11_do_not(start):
    assert list(FINDER.search(SECRET[start : start + 15].upper().encode())) == ["planted"]
    assert list(FINDER.search(SECRET[start : start + 11].encode())) == []


@given(st.binary(max_size=200), st.sampled_from(WRAPPINGS))
def test_other_bytes_hold_no_secret(data, wrap):
    assert list(FINDER.search(wrap(data))) == []


@pytest.mark.parametrize(
    "text",
    [
        SECRET.encode("utf-16"),
        *(
            "".join(form % ord(c) for c in SECRET).encode()
            for form in ("\\u%04x", "&#%d;", "&#x%X;", "&#%07d")
        ),
    ],
)
def test_other_spellings_of_text_are_read(text):
    assert list(FINDER.search(text)) == ["planted"]


def test_base32_over_several_labels_is_read():
    text = base64.b32encode(f"key={SECRET}".encode()).decode().rstrip("=").lower()
    assert list(FINDER.search(names_as_text([f"id.{text[:20]}.{text[20:]}.drop.test"]))) == ["planted"]


def test_what_is_too_large_to_search_is_never_called_clean():
    with pytest.raises(TooMuch):
        list(FINDER.search(gzip.compress(bytes(70 * 2**20) + SECRET.encode(), 1)))
