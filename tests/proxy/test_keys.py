"""Telling the declared key from another, and finding it in whatever a server sends back."""

import html
import json
from urllib.parse import quote, quote_plus

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sandbox.config.credentials import Credential
from sandbox.proxy.credentials.keyring import Keyring
from sandbox.proxy.credentials.scrubbing import Scrubber
from sandbox.proxy.process import Key

REAL = "made-up/key+01 23&45=="
OURS = "mythos-placeholder-0a1b2c3d4e5f"
THEIRS = "madeUp7x2Kq9Zt4Lm8Rw"
DECLARED = [Credential(env="KEY")]


def scrubbed(pieces, real=REAL):
    scrubber = Scrubber(Keyring({"KEY": Key("K", real)}, {}).secrets_of(DECLARED))
    return b"".join(map(scrubber.feed, pieces)) + scrubber.finish()


@pytest.mark.parametrize(
    "echo",
    [
        quote(REAL),
        quote_plus(REAL),
        quote(REAL, safe="").lower(),
        quote(quote(REAL)),
        REAL.replace("=", "\\u003d"),
        REAL.replace("+", "\\u002B").replace("/", "\\/"),
        json.dumps(REAL.replace("=", "\\u003d").replace("/", "\\/"))[1:-1],
        html.escape(REAL).replace("/", "&#x2F;").replace("+", "&#43;"),
    ],
)
def test_an_echo_is_scrubbed_however_it_is_escaped_and_wherever_it_is_split(echo):
    data = f"{'.' * 200}<{echo}>{echo}".encode()
    for at in range(190, len(data)):
        assert scrubbed([data[:at], data[at:]]) == b"." * 200 + b"<K>K"


@settings(derandomize=True, max_examples=150, deadline=None)
@given(st.text("ab25u0%\\&/=", min_size=8, max_size=20), st.randoms(use_true_random=False))
def test_any_mixture_of_escapes_is_scrubbed_in_pieces_of_any_size(real, random):
    echo = "".join(random.choice([c, f"%{ord(c):02X}", f"\\u{ord(c):04x}", f"&#{ord(c)};"]) for c in real)
    data, size = f"<{echo}>".encode(), random.randint(1, 30)
    assert scrubbed([data[at : at + size] for at in range(0, len(data), size)], real) == b"<K>"


def test_other_text_passes_unchanged_and_at_once():
    scrubber = Scrubber({REAL.encode(): b"K"})
    text = f"data: 100% \\u003d &amp; {REAL[:-1]}\n\n".encode()
    assert scrubber.feed(text) == text
    assert (scrubber.feed(b"a made-up%2"), scrubber.finish()) == (b"a ", b"made-up%2")


def test_a_secret_that_begins_another_does_not_uncover_it():
    scrubber = Scrubber({b"made-up": b"A", b"made-up-more": b"B"})
    assert [*map(scrubber.feed, (b"made-up", b"-more made-up")), scrubber.finish()] == [b"", b"B ", b"A"]


def is_foreign(target="/", headers=(), declared=DECLARED, to_model=False):
    keyring = Keyring({"KEY": Key(OURS, REAL)}, {})
    foreign = keyring.shows_foreign_key(target, headers, declared, to_model=to_model)
    assert foreign == (
        keyring.for_the_record(target, headers, declared, to_model=to_model) != (target, headers)
    )
    return foreign


@pytest.mark.parametrize("to_model", [True, False])
@pytest.mark.parametrize(
    "form",
    ["Bot {}", "SSWS {}", "DeepL-Auth-Key {}", "Token token={}", 'Token token="{}", user=me', "ApiKey me:{}"],
)
def test_a_scheme_is_as_foreign_as_the_key_in_it(form, to_model):
    assert not is_foreign(headers=(("Authorization", form.format(OURS)),), to_model=to_model)
    assert is_foreign(headers=(("Authorization", form.format("theirs")),), to_model=to_model)


@pytest.mark.parametrize(
    "value",
    [
        f"Bearer theirs {OURS}",
        f"Bearer {OURS}, Bearer theirs",
        f"Bearer theirs,{OURS}",
        f"{THEIRS} {OURS}",
        f"Token token=theirs, note={OURS}",
        f"Token token={OURS}, other={THEIRS}",
        f"ApiKey {THEIRS}:{OURS}",
    ],
)
def test_the_placeholder_does_not_cover_a_second_key(value):
    assert is_foreign(headers=(("Authorization", value),))


@pytest.mark.parametrize(
    "name", ["name", "PROJ-1234", "reports%2F2024%2Fq1-summary.csv", "userAccountSettings"]
)
def test_a_field_named_key_may_hold_a_name_except_where_keys_go(name):
    assert not is_foreign(f"/?key={name}")
    assert is_foreign(f"/?key={name}", to_model=True)
    assert is_foreign(f"/?key={name}", declared=[Credential(env="KEY", query="key")])
    assert is_foreign(f"/?api_key={name}")
    assert is_foreign(f"/?key={name}&key={THEIRS}")
