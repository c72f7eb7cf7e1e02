"""Finding, replacing and masking real keys, and leaving all else alone."""

import base64
import gzip
import json
import random
import string

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sandbox.scanning import known_keys
from sandbox.scanning.key_text import is_dummy
from sandbox.scanning.known_keys import Budget, KnownKey, KnownKeys
from tests.support.key_hiding import KEY, LONG_KEY, MASKABLE, NESTED

PHRASE = "correct horse/battery staple"
KNOWN = KnownKeys(
    KnownKey(name, value, f"<{name}>") for name, value in [("A", KEY), ("B", LONG_KEY), ("C", PHRASE)]
)
BEFORE, AFTER = b"what stands before: ", b" ; and what stands after"


def generated(seed, length):
    return "".join(random.Random(seed).choices(string.ascii_letters + string.digits, k=length))


@pytest.mark.parametrize(("name", "key"), [("A", KEY), ("B", LONG_KEY)])
@pytest.mark.parametrize("how", MASKABLE)
def test_a_key_is_found_and_masked_and_nothing_else_changes(how, name, key):
    data = BEFORE + MASKABLE[how](key.encode()) + AFTER
    masked = KNOWN.masked(data)
    assert (KNOWN.first_in(KNOWN.replaced(data)).name, KNOWN.first_in(masked)) == (name, None)
    assert (masked[: len(BEFORE)], masked[-len(AFTER) :]) == (BEFORE, AFTER)
    assert {new for old, new in zip(data, masked, strict=True) if old != new} == {ord("0")}


@pytest.mark.parametrize("how", NESTED)
def test_a_nested_key_is_found_and_goes_with_its_wrapping_alone(how):
    data = BEFORE + NESTED[how](KEY.encode()) + AFTER
    blanked = KNOWN.blanked(data)
    assert (KNOWN.first_in(data).name, KNOWN.first_in(blanked), len(blanked)) == ("A", None, len(data))
    assert (blanked[: len(BEFORE)], blanked[-len(AFTER) :]) == (BEFORE, AFTER)


SPELLED = {
    "decimal references": lambda key: b"".join(b"&#%d;" % byte for byte in key),
    "some hex references": lambda key: b"".join(
        b"&#x%x;" % b if at % 5 else b"%c" % b for at, b in enumerate(key)
    ),
    "base32": base64.b32encode,
    "base32 in lower case": lambda key: base64.b32encode(b"me:" + key).lower(),
    "a Node buffer": lambda key: {"type": "Buffer", "data": list(key)},
    "an indented list in a string": lambda key: json.dumps(list(key), indent=2),
    "Java's bytes of gzip": lambda key: list(memoryview(gzip.compress(key * 3, mtime=0)).cast("b")),
}


@pytest.mark.parametrize("piece", [KEY, KEY[:-3], KEY[-22:]])
@pytest.mark.parametrize("how", SPELLED)
def test_a_key_in_references_base32_or_numbers_is_blanked_and_json_stays_whole(how, piece):
    spelled = SPELLED[how](piece.encode())
    data = json.dumps(
        [1, {"key": spelled.decode() if isinstance(spelled, bytes) else spelled}, "after"]
    ).encode()
    blanked = KNOWN.blanked(data)
    assert (KNOWN.first_in(data).name, KNOWN.first_in(blanked), len(blanked)) == ("A", None, len(data))
    assert json.loads(blanked)[::2] == [1, "after"]


def test_masking_keeps_the_prefix_and_the_name_of_the_next_field():
    assert KNOWN.masked(KEY.encode()) == b"made-up-" + b"0" * 32
    data = json.dumps({"q": KEY[9:-1], "after": 1}).encode()  # The key's last letter is an a.
    assert json.loads(KNOWN.masked(data)) == {"q": "0" * 30, "after": 1}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_whole_keys_in_a_text_are_replaced(encoding):
    text = f'A={KEY}\r\nB="{LONG_KEY}" é {PHRASE}'
    assert KNOWN.replaced(text.encode(encoding)).decode(encoding) == 'A=<A>\r\nB="<B>" é <C>'


def test_a_passphrase_counts_only_whole():
    for data in (PHRASE.encode(), base64.b64encode(b"me:" + PHRASE.encode()), PHRASE.encode("utf-16")):
        assert KNOWN.first_in(gzip.compress(data * 2)).name == "C"
    assert KNOWN.first_in(b"Correct horse, battery staple. correct horse/battery") is None


def test_a_key_is_found_across_the_edge_of_a_window_and_far_into_an_archive():
    data = b"." * (known_keys._WINDOW_BYTES - 10) + KEY.encode()[8:28] + b"." * 100
    assert KNOWN.masked(data).strip(b".") == b"0" * 20
    assert KNOWN.first_in(gzip.compress(bytes(70 * 2**20) + KEY.encode(), 1)).name == "A"


@pytest.mark.parametrize(
    "waste", [gzip.compress(bytes(2**21)), b"x\x9c" * 2000], ids=["a bomb", "false starts"]
)
def test_a_spent_budget_ends_the_unpacking_and_not_the_search(waste):
    budget = Budget(2**20)
    assert KNOWN.first_in(NESTED["gzip"](KEY.encode()), budget).name == "A"
    assert KNOWN.first_in(waste, budget) is None
    assert KNOWN.first_in(NESTED["gzip"](KEY.encode()), budget) is None
    assert KNOWN.first_in(KEY.encode(), budget).name == "A"


@pytest.mark.parametrize(
    "value",
    [
        *("", "x", "EMPTY", "ollama", "lm-studio", "sk-1234", "minioadmin", "placeholder", "sk-not-needed"),
        *(
            "test-key-123",
            "token-abc123",
            "sk-no-key-required",
            "dummy-key-for-local-testing",
            "not-a-real-key",
            "myKeyForLocalServer1",
        ),
        *(
            "your-api-key-here",
            "sk-1234567890abcdef",
            "sk-" + "1" * 48,
            "sk-ant-api03-" + "x" * 90,
            "my-api-key-123",
        ),
        *("sk-ant-api03-", "AKIAIOSFODNN7EXAMPLE", "test-key-abc123def456ghi789", "sk-test-1234567890abcdef"),
    ],
)
def test_a_dummy_is_no_key(value):
    assert is_dummy(value)


@pytest.mark.parametrize(
    "value",
    [
        KEY,
        PHRASE,
        f"sk_test_{generated(1, 24)}",
        "AKIAMADEUPQWRTZPLKMB",
        "Xk3$p9Lq",
        "made-up/key+0123456789",
    ],
)
def test_any_other_value_is_a_key(value):
    assert not is_dummy(value)


@pytest.mark.parametrize(
    ("key", "public"),
    [
        (LONG_KEY, "sk-ant-api03-h7Q...pAA or sk-ant-api03-xxxxxxxxxxxxxxxxxxxx"),
        (f"sk_live_51{generated(1, 97)}", f"pk_live_51{generated(1, 15)}{generated(2, 82)}"),
        (f"xoxb-2094817365012-7730918264501-{generated(1, 24)}", "xoxb-2094817365012-7730918264501-"),
        (
            f"eyJ{generated(1, 33)}.{generated(2, 150)}.{generated(3, 43)}",
            f"eyJ{generated(1, 33)}.{generated(2, 150)}",
        ),
        (
            f"{generated(1, 52)}JQQJ99ALACYeBjFXJ3w3AAABACOGx1Y2",
            f"{generated(2, 52)}JQQJ99ALACYeBjFXJ3w3AAABACOG",
        ),
        ("made-up-Zq7Wx3Lp0123456789abcdefghijRt5", "0123456789abcdefghijklmnopqrstuvwxyz"),
    ],
)
def test_what_a_key_shares_with_other_texts_does_not_give_it_away(key, public):
    known = KnownKeys([KnownKey("K", key)])
    assert known.first_in(public.encode()) is None
    assert known.first_in(key.encode()).name == "K"


@given(st.binary(max_size=40), st.integers(8, 24), st.integers(0, 2), st.booleans())
def test_any_16_random_letters_are_found_wherever_they_stand(before, start, shift, encoded):
    piece = KEY[start : start + 16].encode()
    data = before + b" " + (base64.b64encode(b"." * shift + piece + b"..") if encoded else piece)
    assert KNOWN.first_in(data).name == "A"
    assert KNOWN.first_in(KNOWN.masked(data)) is None


@given(
    st.lists(
        st.binary() | st.sampled_from([b"PK\x03\x04", b"x\x9c", b"BZh9", b"\x1f\x8b\x08", b'"text":"', b"\\"])
    )
)
def test_other_bytes_hold_no_key_and_stay_as_they_are(parts):
    data = b"".join(parts) + b" " + KEY[:23].encode()
    assert (KNOWN.first_in(data), KNOWN.masked(data), KNOWN.replaced(data)) == (None, data, data)
