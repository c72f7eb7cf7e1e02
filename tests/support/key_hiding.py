"""Made-up keys, and the ways in which one ends up in a file or a body."""

import base64
import bz2
import gzip
import io
import json
import lzma
import textwrap
import zipfile
import zlib
from urllib.parse import quote

KEY = "made-up-Zq7Wx3Lp9Rt5Vb1Nm8Kd4Hs6Jf2Gc0Ya"
LONG_KEY = "sk-ant-api03-h7Qw2LmX9pRt4VbN1cZs8KdF3jGy6UaE0iOe5TnB_xW7qM2lP9rS4vC1-zK8dH3fJ6gY0uA5oI2tE7nD4bV9mQ1w-Xc3LpAA"


def zipped(data):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("first", b"something else " * 20)
        archive.writestr(".env", data + b"\n# a comment" * 20)
    return buffer.getvalue()


def streamed(data):
    deltas = (
        {"index": 0, "delta": {"type": "text_delta", "text": text}}
        for text in textwrap.wrap(data.decode(), 3)
    )
    return "".join(f"event: content_block_delta\ndata: {json.dumps(delta)}\n\n" for delta in deltas).encode()


MASKABLE = {
    "a piece": lambda key: key[:-5],
    "its end": lambda key: key[-16:] if key[-16:].isalnum() else key[-20:],
    "lower case": bytes.lower,
    "base64": base64.b64encode,
    "a Docker login": lambda key: b'{"auth": "%b"}' % base64.b64encode(b"user:" + key),
    "base64 in lines": lambda key: base64.encodebytes(b"x" * 40 + key),
    "URL-safe base64": lambda key: base64.urlsafe_b64encode(b"abc" + key),
    "hex": lambda key: key.hex().upper().encode(),
    "UTF-16 with no mark": lambda key: key.decode().encode("utf-16-be"),
    "a binary file": lambda key: b"SQLite format 3\0" + key,
    "short lines": lambda key: "\n    ".join(textwrap.wrap(key.decode(), 7)).encode(),
    "joined strings": lambda key: " +\n".join(map(json.dumps, textwrap.wrap(key.decode(), 9))).encode(),
    "escaped lines": lambda key: json.dumps("\n".join(textwrap.wrap(key.decode(), 9))).encode(),
    "a model's stream": streamed,
}
NESTED = {
    "gzip": lambda key: gzip.compress(key * 3, mtime=0),
    "zip": zipped,
    "xz": lambda key: lzma.compress(b"x" * 200 + key * 9),
    "bzip2": bz2.compress,
    "a git object": lambda key: zlib.compress(b"blob 44\0KEY=" + key * 3),
    "a Docker login in a Kubernetes secret": lambda key: base64.b64encode(MASKABLE["a Docker login"](key)),
    "gzip in base64": lambda key: base64.encodebytes(gzip.compress(key * 3, mtime=0)),
    "gzip in a URL": lambda key: quote(base64.b64encode(gzip.compress(key * 3, mtime=0)), safe="").encode(),
    "zip in gzip": lambda key: gzip.compress(zipped(key), mtime=0),
    "every character escaped": lambda key: b"".join(b"%%%02X" % byte for byte in key),
}
