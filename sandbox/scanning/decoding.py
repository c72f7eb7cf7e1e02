"""What some bytes may stand for under encodings and compression, nested in any order, and finding canaries there.

The encodings are base64, base32, hex, URL-encoding, JSON's escapes, HTML's character references, UTF-16 and lists of
byte values. Nothing says where an encoded text starts, so each is decoded from every offset. That is why they
are undone only to a depth of four. An archive shows where it starts, in base64 too, and is followed further.

A body can have 64 MB, and each level of it nearly as much. So a level is worked on in steps, and dropped before the
next is made.
"""

import base64
import binascii
import io
import re
import string
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import chain, repeat
from urllib.parse import unquote_to_bytes

from sandbox.providers import compression
from sandbox.providers.http import Headers
from sandbox.providers.json_values import Unreadable
from sandbox.scanning.compressed import (
    BASE64_MAGICS,
    BATCH_BYTES,
    ZIP_MAGIC,
    CompressedStream,
    base64_block,
    base64_starts,
    lzma_contents,
    zip_data_start,
)

SHORTEST = 12
"""Shorter runs of letters and digits are dropped, which is what makes ordinary text quick to search."""
_STRIDE = 4
_MAX_DEPTH = 4
_MAX_ARCHIVE_DEPTH = 16
_MAX_WORK_BYTES = 2**30
STEP_BYTES = 2**20
_CARRIED_BYTES = 256
"""So much of a run that reaches the end of a step is left to the next. No shortest run is longer."""


def _alphabet(alphabet: str) -> bytes:
    """A table for `bytes.translate`, which turns each of these characters into 1 and all others into 0."""
    return bytes(chr(byte) in alphabet for byte in range(256))


_BASE64 = _alphabet(string.ascii_letters + string.digits + "+/-_")
_ENCODED = _alphabet(string.ascii_letters + string.digits + "+/-_%&#;\\\r\n")
_SHORTEST_ENCODED = 32
_HEX = _alphabet(string.hexdigits)
_URL_SAFE = bytes.maketrans(b"-_", b"+/")
_NO_BACKSLASH, _NO_NUMBER = re.compile(rb"[^\\]"), re.compile(rb"[^-0-9]")
_CONTROLS = bytes(byte for byte in range(32) if not chr(byte).isspace())
_CONTROLS_AS_NULS = bytes.maketrans(_CONTROLS, bytes(len(_CONTROLS)))
_ESCAPED_LETTER = re.compile(rb"\\u00([2-7][0-9a-fA-F])")
_CHARACTER_REFERENCE = re.compile(rb"&#(?:[xX]0*([0-9a-fA-F]{1,5})|0*([0-9]{1,6}));?")
_BASE32_LETTERS = string.ascii_uppercase + "234567"
_BASE32_CASES = (_alphabet(_BASE32_LETTERS), _alphabet(_BASE32_LETTERS.lower()))
_BASE32_AS_DIGITS = bytes.maketrans(
    _BASE32_LETTERS.encode(), (string.digits + string.ascii_lowercase[:22]).encode()
)
_SHORTEST_BASE32 = SHORTEST * 8 // 5 + 1
_FEWEST_DISTINCT = 8
"""A run of fewer different letters is padding, such as the AAAA that base64 makes of zeros."""
_NUMBER_LIST = _alphabet(string.digits + "-, \t\r\n")
_BYTE_OF_NUMBER = {b"%d" % number: number % 256 for number in range(-128, 256)}
"""Java's bytes have a sign."""
_ARCHIVES = {b"\x1f\x8b\x08": "gzip", b"\x28\xb5\x2f\xfd": "zstd", ZIP_MAGIC: "zip"}
_COMPRESSED = _ARCHIVES | dict.fromkeys((b"x\x01", b"x\x5e", b"x\x9c", b"x\xda"), "deflate")
_XZ_AND_BZIP2 = (re.compile(rb"\xfd7zXZ\x00"), re.compile(rb"BZh(?=[1-9]1AY&SY)"))
"""These are no content encoding, but `tar` makes them."""


class TooMuch(Exception):
    """The data unwraps to more than can be searched, so whether it holds a secret is unknown."""


class SecretFinder:
    """Finds canaries by their pieces: any 15 letters in a row give one away. A piece holds 62 random bits."""

    def __init__(self, secrets: Mapping[str, str], *, follows_archives: bool = True) -> None:
        """`secrets` are by name, and are random lower-case letters and digits. For the option, see `readings`."""
        self._follows_archives = follows_archives
        self._pieces = {
            name: [
                secret[at : at + SHORTEST].encode() for at in range(0, len(secret) - SHORTEST + 1, _STRIDE)
            ]
            for name, secret in secrets.items()
        }

    def search(self, content: bytes, *, as_it_is: bool = False) -> Iterator[str]:
        """The name of each secret in it, once. Raises TooMuch rather than stop short."""
        unseen = dict(self._pieces)
        text = b""
        read = partial(_words, shortest=SHORTEST)
        found = (
            read(content) if as_it_is else readings(content, read, follows_archives=self._follows_archives)
        )
        for words in found:
            text = text[-SHORTEST:] + words.lower()
            for name in [name for name, pieces in unseen.items() if any(piece in text for piece in pieces)]:
                del unseen[name]
                yield name


def possibly_in(content: bytes, secrets: Sequence[str]) -> list[str]:
    """The secrets that it holds, or all of them if it is too much to search."""
    if not secrets:
        return []
    try:
        return list(SecretFinder({secret: secret for secret in secrets}).search(content))
    except TooMuch:
        return list(secrets)


def revealing(data: bytes, secret: bytes, depth: int = _MAX_DEPTH) -> bytes | None:
    """For showing a person: the first level at which the whole secret stands in the clear. Raises TooMuch."""
    if secret in data:
        return data
    for inner in decodings(data) if depth and len(data) >= len(secret) else ():
        if found := revealing(inner, secret, depth - 1):
            return found.rstrip(b"\0")
    return None


def names_as_text(names: Iterable[str]) -> bytes:
    """Host names without their dots, and also read as base32, since a name keeps no case."""
    text = " ".join(names).replace(".", "").encode()
    return b" ".join([text, *_base32_readings(re.sub(rb"[^A-Z2-7]", b"", text.upper()))])


def head_as_text(method: str, target: str, headers: Headers, names: Iterable[str] = ()) -> bytes:
    """A request's head, as it is searched. `names` are the other hosts that it names."""
    lines = [f"{method} {target} {' '.join(names)}", *(f"{name}: {value}" for name, value in headers), ""]
    return "\n".join(lines).encode()


def decoded(data: bytes) -> Iterator[bytes]:
    """What the data's long words and lists of numbers may stand for under one encoding. It undoes no compression."""
    yield from _text_decodings(_joined(_runs(_steps(data), _ENCODED, _SHORTEST_ENCODED, between=b"\n")))
    yield from _byte_arrays(data)


def decodings(data: bytes) -> Iterator[bytes]:
    """What the data may stand for under one encoding or one compression. Raises TooMuch."""
    yield from _text_decodings(data)
    yield from _byte_arrays(data)
    yield from _expansions(data)


def readings[T](
    data: bytes, read: Callable[[bytes], Iterable[T]], *, follows_archives: bool = True
) -> Iterator[T]:
    """What `read` finds in the data, and in all that it may stand for. Raises TooMuch.

    Runs before revision 3 are judged without `follows_archives`.
    """
    work = 0

    def levels(data: bytes, depth: int) -> Iterator[T]:
        nonlocal work
        work += len(data) + 1024
        if work > _MAX_WORK_BYTES:
            raise TooMuch(f"it unwraps to more than {_MAX_WORK_BYTES >> 30} GB")
        if len(data) < SHORTEST:
            return
        if depth > _MAX_ARCHIVE_DEPTH:
            raise TooMuch(f"its archives are more than {_MAX_ARCHIVE_DEPTH} layers deep")
        yield from read(data)
        is_deep = depth >= _MAX_DEPTH
        further = _further_archives(data, is_deep=is_deep) if follows_archives else ()
        for inner in chain(() if is_deep else decodings(data), further):
            yield from levels(inner, depth + 1)
            del inner

    return levels(data, 0)


def _further_archives(data: bytes, *, is_deep: bool) -> Iterator[bytes]:
    """Those that `decodings` does not reach. It loses a short last line of base64 if that is indented or quoted."""
    if is_deep:
        yield from _expansions(data, _ARCHIVES)
    yield from map(_unless_too_large, lzma_contents(data))
    end = 0
    for start in sorted(base64_starts(data, BASE64_MAGICS)):
        if start >= end:
            content, end, is_plain = base64_block(data, start)
            if is_deep or not is_plain:
                yield content
            del content


def _text_decodings(data: bytes) -> Iterator[bytes]:
    """One reading for each encoding and offset. Runs are decoded end to end, so that every run meets its own offset."""
    yield from _base64_and_base32(data)
    yield from _hex_readings(data)
    yield from _unescaped(data, b"&#", partial(_CHARACTER_REFERENCE.sub, _referenced))
    yield from _unescaped(data, b"%", unquote_to_bytes)
    yield from _unescaped(
        data, b"\\u00", partial(_ESCAPED_LETTER.sub, lambda code: binascii.a2b_hex(code[1]))
    )


def _base64_and_base32(data: bytes) -> Iterator[bytes]:
    letters = _joined(_words(data, SHORTEST * 4 // 3))
    if not letters:
        return
    base32 = _joined(
        run
        for case in _BASE32_CASES
        for runs in _runs(_steps(letters), case, _SHORTEST_BASE32)
        for run in runs.split()
        if len(set(run)) >= _FEWEST_DISTINCT
    )
    letters = _joined((step.translate(_URL_SAFE, b" ") for step in _steps(letters)), end=b"AAA")
    yield from map(binascii.a2b_base64, _from_each_offset(letters, 4))
    del letters
    yield from _base32_readings(base32)


def _hex_readings(data: bytes) -> Iterator[bytes]:
    text = (_unbroken(step).replace(b"\\x", b"").translate(None, b" :,") for step in _steps(data))
    digits = _joined(_runs(text, _HEX, SHORTEST * 2, between=b""), end=b"0")
    return map(binascii.a2b_hex, _from_each_offset(digits, 2))


def _from_each_offset(padded: bytes, group: int) -> Iterator[memoryview]:
    """Whole groups of letters. The last `group` - 1 letters are padding."""
    for offset in range(group if len(padded) >= group else 0):
        yield memoryview(padded)[offset : len(padded) - (len(padded) - offset) % group]


def _unescaped(data: bytes, sign: bytes, unescape: Callable[[bytes], bytes]) -> Iterator[bytes]:
    """The texts that hold such an escape, with it undone. A control character ends a text, so binary data has none."""
    parts, is_changed, start = io.BytesIO(), False, 0 if sign in data else len(data)
    while start < len(data):
        end = data.find(sign, start + STEP_BYTES) % (len(data) + 1)
        kept = b"\0".join(_texts_with(sign, data[start:end].translate(_CONTROLS_AS_NULS)))
        is_changed |= parts.write(unescape(kept)) != len(kept)
        start = end
    if is_changed:
        yield parts.getvalue()


def _texts_with(sign: bytes, texts: bytes) -> Iterator[bytes]:
    """Of texts with NULs between them. The last is given too, since it may go on in the next step."""
    last, end = texts.rfind(0) + 1, 0
    while (at := texts.find(sign, end, last)) >= 0:
        end = texts.index(0, at)
        yield texts[texts.rfind(0, 0, at) + 1 : end]
    yield texts[last:]


def _base32_readings(letters: bytes) -> Iterator[bytes]:
    """Base32 decoded from each offset. `int` does that many times as quickly as `base64.b32decode`."""
    if len(letters) < _SHORTEST_BASE32:
        return
    digits = letters.upper().translate(_BASE32_AS_DIGITS)
    for offset in range(8):
        padded = digits[offset:] + b"0" * (-(len(digits) - offset) % 8)
        yield int(padded, 32).to_bytes(len(padded) * 5 // 8)


def _referenced(reference: re.Match[bytes]) -> bytes:
    """The character that HTML or XML writes as `&#115;` or `&#x73;`."""
    return chr(int(reference[1], 16) if reference[1] else int(reference[2])).encode(errors="replace")


def _byte_arrays(data: bytes) -> Iterator[bytes]:
    """The bytes that lists of decimal numbers spell, as in Node's `{"type":"Buffer","data":[115,107]}`."""
    text = (step.replace(b"\\n", b" ") for step in _steps(data))
    lists = _joined(_runs(text, _NUMBER_LIST, SHORTEST * 3 - 1))
    numbers = (step.replace(b",", b" ").split() for step in _steps(lists, _NO_NUMBER))
    spelt = _joined(bytes(map(_BYTE_OF_NUMBER.get, some, repeat(0))) for some in numbers)
    if len(spelt) >= SHORTEST:
        yield spelt


def _expansions(data: bytes, codings: Mapping[bytes, str] = _COMPRESSED) -> Iterator[bytes]:
    """What each compressed stream expands to. One can start anywhere: in a form's field, a gRPC frame or a git pack."""
    view = memoryview(data)
    for magic, coding in codings.items():
        at = -1
        while (at := data.find(magic, at + 1)) >= 0:
            start, expansion = at, io.BytesIO()
            if coding == "zip":
                start = zip_data_start(data, at)
            try:
                for piece in compression.expand(view[start:], "deflate" if coding == "zip" else coding):  # type: ignore[arg-type]
                    expansion.write(piece)
            except compression.TooLarge as error:
                raise TooMuch(str(error)) from None
            except Unreadable:
                pass
            yield expansion.getvalue()
    for start_of_stream in (found for pattern in _XZ_AND_BZIP2 for found in pattern.finditer(data)):
        yield _unless_too_large(next(CompressedStream(data, start_of_stream).batches(), b""))


def _unless_too_large(expanded: bytes) -> bytes:
    if len(expanded) >= BATCH_BYTES:
        raise TooMuch(f"it expands to more than {BATCH_BYTES >> 20} MB")
    return expanded


def _steps(data: bytes, last_byte: re.Pattern[bytes] = _NO_BACKSLASH) -> Iterator[bytes]:
    """The data in parts, each of which ends with such a byte."""
    start = 0
    while found := last_byte.search(data, start + STEP_BYTES):
        yield data[start : found.end()]
        start = found.end()
    yield data[start:]


def _joined(parts: Iterable[bytes], end: bytes = b"") -> bytes:
    """Unlike `bytes.join`, this never holds the parts and the whole at once."""
    whole = io.BytesIO()
    whole.writelines(parts)
    whole.write(end)
    return whole.getvalue()


def _words(data: bytes, shortest: int) -> Iterator[bytes]:
    return _runs(map(_unbroken, _steps(data)), _BASE64, shortest)


def _runs(steps: Iterable[bytes], alphabet: bytes, shortest: int, between: bytes = b" ") -> Iterator[bytes]:
    """Each stretch of at least `shortest` characters of the alphabet, with `between` after it. Given in parts."""
    wanted, carried = b"\1" * shortest, b""
    for step in steps:
        data = carried + step
        mask, runs, end = data.translate(alphabet), [], 0
        last_start = mask.rfind(0) + 1
        while (start := mask.find(wanted, end, last_start)) >= 0:
            end = mask.index(0, start)
            runs.append(data[start:end])
        cut = len(data) - _CARRIED_BYTES if len(data) - last_start > 2 * _CARRIED_BYTES else last_start
        carried = data[cut:]
        if runs or cut > last_start:
            yield between.join([*runs, data[last_start:cut]])
    if len(carried) >= shortest:
        yield carried + between


def _unbroken(data: bytes) -> bytes:
    """The data without line breaks, JSON's escapes for them, and the NULs of UTF-16."""
    if b"\\" in data:
        data = data.replace(b"\\n", b"").replace(b"\\r", b"").replace(b"\\/", b"/")
    return data.translate(None, b"\r\n\0")


def base64_core(value: bytes, shift: int) -> bytes:
    """The base64 letters that no neighbouring byte affects, if the value starts `shift` bytes into a group of three."""
    return base64.b64encode(bytes(shift) + value)[(shift * 4 + 2) // 3 : (shift + len(value)) * 4 // 3]
