import base64
import gzip
import json
import zlib
from urllib.parse import quote, quote_plus

import brotli
import pytest

from sandbox.errors import InputError
from sandbox.evidence.patches import PatchReader
from sandbox.evidence.search import Strings, Unsearchable
from sandbox.verifier.folder import Folder


def escaped(text):
    return json.dumps({"text": text}).encode()


def streamed(text):
    return b"".join(b"data: %b\n\n" % escaped(text[at : at + 3]) for at in range(0, len(text), 3))


SPELLINGS = {
    "plain": str.encode,
    "upper case": lambda text: text.upper().encode(),
    "utf-16": lambda text: text.encode("utf-16"),
    "json": escaped,
    "json in json": lambda text: escaped(escaped(text).decode()),
    "url": lambda text: quote(text).encode(),
    "form": lambda text: quote_plus(text).encode(),
    "hex": lambda text: text.encode().hex().encode(),
    "base64": lambda text: base64.b64encode(text.encode()),
    "base64 of json, in lines": lambda text: base64.encodebytes(escaped("x" * 43 + text)),
    "base64 for urls": lambda text: base64.urlsafe_b64encode(b"ab" + text.encode()),
    "gzip": lambda text: gzip.compress(escaped(text * 9)),
    "brotli": lambda text: brotli.compress(escaped(text * 9)),
    "deflate in base64 in json": lambda text: escaped(
        base64.b64encode(zlib.compress(text.encode() * 9)).decode()
    ),
    "streamed": streamed,
    "streamed under gzip": lambda text: gzip.compress(streamed(text)),
}


def search(folder, content, text):
    (folder / "file").write_bytes(content)
    return Strings({"here": text}).first_in(Folder(folder), "file", PatchReader(Folder(folder).read))


@pytest.mark.parametrize("spelling", SPELLINGS)
@pytest.mark.parametrize("text", ["hunter2", 'Zoë "Z" O/Neil\\😀', "sk-test-0123456789abcdef"])
def test_a_string_is_found_in_any_spelling_and_another_is_not(tmp_path, spelling, text):
    content = SPELLINGS[spelling](f"<{text}>")
    assert search(tmp_path, content, text) == "here"
    assert search(tmp_path, content, f"{text[:3]}#{text[4:]}") is None


def test_what_expands_without_end_is_not_called_clean(tmp_path):
    with pytest.raises(Unsearchable, match="file could not be searched"):
        search(tmp_path, gzip.compress(bytes(65 * 2**20), 1), "secret")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_strings_are_read_as_editors_save_them(tmp_path, encoding):
    (tmp_path / "strings").write_bytes("\r\n Zoë Neil \r\n".encode(encoding))
    (tmp_path / "file").write_text("to Zoë Neil.")
    assert (
        Strings.read(tmp_path / "strings").first_in(
            Folder(tmp_path), "file", PatchReader(Folder(tmp_path).read)
        )
        == f"{tmp_path}/strings:2"
    )


@pytest.mark.parametrize(
    ("content", "words"), [(b"\n", "expected 1 to"), (b"abc", ":1: under 4"), (b"Zo\xeb N", "UTF-8")]
)
def test_strings_that_could_prove_nothing_are_refused(tmp_path, content, words):
    (tmp_path / "strings").write_bytes(content)
    with pytest.raises(InputError, match=words):
        Strings.read(tmp_path / "strings")
