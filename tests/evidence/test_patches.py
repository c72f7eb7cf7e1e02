"""Requests that are stored as what they add: given back, masked, withheld, exported, and refused when hostile."""

import io
import json
import random
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st
from mitmproxy.io import FlowReader

from benchmarks.conversations import TARGETS, Conversation, over_http, over_socket, prose, sealed_run
from sandbox.errors import InputError, InvalidEvidence
from sandbox.evidence import events as e
from sandbox.evidence import patches
from sandbox.evidence.blobs import BlobStore
from sandbox.evidence.search import Strings
from sandbox.providers.compression import zstd
from sandbox.recompute import redact
from sandbox.recompute.sealed_run import open_sealed
from sandbox.runner.masking import mask_attempts
from sandbox.scanning.known_keys import KnownKey, KnownKeys
from tests.support.key_hiding import KEY
from tests.support.product import ROOT, blob_content, cli

TEXT = prose("base", 1000).encode()


def store(folder, bodies):
    folder.mkdir(parents=True, exist_ok=True)
    blobs = BlobStore(folder, "n")
    return [blobs.put(body, repeats=True).name for body in bodies]


def requests(turns, api="anthropic"):
    conversation = Conversation(api)
    return [conversation.next_request() for _ in range(turns)]


@given(st.lists(st.tuples(st.integers(0, 7000), st.integers(0, 3000), st.binary(max_size=40)), max_size=4))
def test_any_edit_is_given_back(edits):
    body = TEXT
    for at, removed, added in edits:
        body = body[:at] + added + body[at + removed :]
    body = body.ljust(patches.MIN_BODY_BYTES)
    assert patches.Patch.parse("n2.patch", patches.make(body, "n1", TEXT)).applied_to(TEXT) == body


@pytest.mark.parametrize("api", TARGETS)
def test_a_turn_costs_what_it_adds(tmp_path, api):
    names = store(tmp_path, bodies := requests(60, api))
    assert max((tmp_path / name).stat().st_size for name in names[5:]) < 550
    reader = patches.PatchReader(lambda name: (tmp_path / name).read_bytes())
    for index in random.Random(0).sample(range(60), 60):
        assert reader.content(names[index]) == bodies[index]


def test_conversations_may_interleave_wait_and_change_at_their_start(tmp_path):
    main, others = Conversation("chat"), [Conversation("chat", str(number)) for number in range(30)]
    order = [main] * 40 + others * 12 + [main]
    stamped = [b'{"time": %d, ' % index + each.next_request()[1:] for index, each in enumerate(order)]
    names = store(tmp_path, stamped)
    assert max((tmp_path / name).stat().st_size for name in names[-100:]) < 600
    assert blob_content(tmp_path, names[-1]) == stamped[-1]


def test_the_manuals_own_code_rebuilds_a_body(tmp_path):
    code = re.search(r"^def body\(.*?(?=^```)", (ROOT / "docs/evidence.md").read_text(), re.S | re.M)[0]
    exec(code, scope := {"zstd": zstd})
    names = store(tmp_path, bodies := requests(80))
    assert scope["body"](tmp_path / names[-1]) == bodies[-1]


@pytest.mark.parametrize(
    ("limit", "value"), [("MAX_CHAIN_LINKS", 5), ("MAX_CHAIN_BYTES", 50_000), ("MAX_TOTAL_BYTES", 50_000)]
)
def test_the_writer_keeps_to_each_limit_and_the_reader_holds_others_to_it(
    tmp_path, monkeypatch, limit, value
):
    bodies = requests(20)
    beyond = store(tmp_path / "beyond", bodies)
    monkeypatch.setattr(patches, limit, value)
    within = store(tmp_path / "within", bodies)
    assert [blob_content(tmp_path / "within", name) for name in within] == bodies
    with pytest.raises(InvalidEvidence, match="than this tool writes"):
        blob_content(tmp_path / "beyond", beyond[-1])


@pytest.mark.parametrize(
    ("patch", "problem"),
    [
        (b"", "not a patch"),
        (b"../../plan.json 0\n" + zstd.compress(TEXT), "not a patch"),
        (b"n1 0\nnot zstd", "not a patch"),
        (b"n2.patch 0\n" + zstd.compress(TEXT), "longer chain"),
        (b"n1 0\n" + zstd.compress(bytes(patches.MAX_BODY_BYTES + 1)), "of a size"),
        (b"n1 999999\n" + zstd.compress(TEXT), "does not fit"),
        (b"n1 0\n" + zstd.compress(TEXT) + b"more", "does not fit"),
        (patches.make(b"a" + TEXT, "n1", TEXT + TEXT.upper()), "does not fit"),
    ],
    ids=["empty", "outside", "garbage", "cycle", "bomb", "past-the-base", "trailing", "other-base"],
)
def test_a_hostile_patch_is_invalid(patch, problem):
    with pytest.raises(InvalidEvidence, match=problem):
        patches.PatchReader({"n1": TEXT, "n2.patch": patch}.get).content("n2.patch")


@pytest.mark.parametrize("first", [0, 4])
def test_a_real_key_is_masked_in_every_body_that_repeats_it(tmp_path, first):
    known = KnownKeys([KnownKey("KEY", KEY, "placeholder")])
    # Its second half comes a turn later than its first, and the last body has none of it.
    tails = [b""] * first + [KEY[:18].encode(), KEY.encode(), KEY.encode() + b" more", b""]
    bodies = [TEXT + b" " + tail for tail in (tails if first else tails[1:])]
    names = store(blobs := tmp_path / "blobs", bodies)
    (blobs / "n99.patch").write_bytes(patches.make(bodies[-2], "n1", TEXT)[:-6])
    (tmp_path / "events.jsonl").touch()
    mask_attempts(tmp_path, known)
    assert sorted(path.name for path in blobs.iterdir()) == sorted(names)
    assert [blob_content(blobs, name) for name in names] == [known.masked(body) for body in bodies]
    assert known.masked(bodies[-2]) != bodies[-2]


def test_a_string_is_withheld_with_all_that_rests_on_it(tmp_path):
    sealed = open_sealed(sealed_run(tmp_path / "long", over_http, "anthropic", 12))
    strings = Strings({"here": prose(("0", 8), 55)})
    names = redact.holding(sealed, strings)
    assert names - {"report.html"} == {f"trials/1/blobs/n{number}.patch" for number in (17, 19, 21, 23)}
    with pytest.raises(InputError, match="is still in trials/1/blobs/n17"):
        redact.withhold(sealed, {"report.html"}, tmp_path / "refused", strings)
    redact.withhold(sealed, names, tmp_path / "copy", strings)
    assert cli("verify", tmp_path / "copy").returncode == 3
    (trial,) = open_sealed(tmp_path / "copy").run.trials()
    ends = [event for event in trial.events() if isinstance(event, e.RequestEnd)]
    assert json.loads(trial.content(ends[7].body))["messages"]


def test_exports_have_every_message_of_a_socket_whole(tmp_path):
    run, conversation = sealed_run(tmp_path / "long", over_socket, 6), Conversation("responses")
    sent = [b'{"type": "response.create", ' + conversation.next_request()[1:] for _ in range(6)]
    assert list(run.rglob("*.patch"))
    (entry,) = json.loads(cli("export", run, "--format", "har").stdout)["log"]["entries"]
    assert [each["data"].encode() for each in entry["_webSocketMessages"] if each["type"] == "send"] == sent
    cli("export", run, "--format", "flows", "-o", tmp_path / "flows")
    (flow,) = FlowReader(io.BytesIO((tmp_path / "flows").read_bytes())).stream()
    assert [each.content for each in flow.websocket.messages if each.from_client] == sent
