"""A key that a HAR's headers show is kept out of its bodies too, in whatever form they repeat it."""

import base64
from pathlib import Path

import pytest

from sandbox.scanning.known_keys import KnownKey, KnownKeys
from tests.importers.records import asks, calls, entry, gaps, har, inference
from tests.support.key_hiding import KEY, MASKABLE, NESTED


@pytest.mark.parametrize("how", ["a piece", "a Docker login", "short lines", "a model's stream", "gzip"])
def test_a_key_is_not_kept_in_pieces_or_encoded(imported, how):
    body = base64.b64encode((MASKABLE | NESTED)[how](KEY.encode())).decode()
    echo = entry("https://api.test/", headers={"Authorization": f"Bearer {KEY}"})
    echo["response"]["content"] = {"mimeType": "application/octet-stream", "text": body, "encoding": "base64"}
    result = imported(har(inference(asks("pay", {"note": KEY[:-2]})), echo), "har")
    assert calls(result) == [("pay", {"note": "made-up-" + "0" * 30})]
    assert "its tool calls may read differently" in gaps(result)
    known, files = KnownKeys([KnownKey("KEY", KEY)]), filter(Path.is_file, Path(result["run"]).rglob("*"))
    assert [path for path in files if known.first_in(path.read_bytes())] == []
