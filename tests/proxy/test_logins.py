"""Reading and rewriting the bodies of logins and of their replies."""

import json
from urllib.parse import parse_qsl, urlencode

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sandbox.providers.http import HttpRequest
from sandbox.proxy.credentials.logins import LoginDocument, has_login_path
from sandbox.proxy.credentials.signing import Jwt

OTHERS = st.dictionaries(st.text("abc_", min_size=1), st.text(min_size=1), max_size=4)
FORMATS = [(json.dumps, json.loads), (urlencode, lambda text: dict(parse_qsl(text)))]


@given(OTHERS, st.text(min_size=1), st.sampled_from(FORMATS))
def test_one_field_is_replaced_and_the_others_keep_their_values(others, real, how):
    write, read = how
    body = LoginDocument(write(others | {"clientSecret": "shown"}).encode())
    replaced = body.replaced(lambda name, value: real if name == "clientsecret" else value)
    assert read(replaced.decode()) == others | {"clientSecret": real}


@given(st.sampled_from([b"", b"{", b'{"a":', b"<a>", b"--", b"a="]), st.binary(max_size=40))
def test_any_body_stays_as_it_is_if_nothing_is_replaced(start, rest):
    assert LoginDocument(start + rest).replaced(lambda _, value: value) == start + rest


def test_a_repeated_field_shows_both_of_its_values():
    fields = LoginDocument(b'{"refresh_token": "theirs", "refresh_token": "ours"}').fields
    assert sorted(fields) == [("refreshtoken", "ours"), ("refreshtoken", "theirs")]


@pytest.mark.parametrize("text", ["eyJ.eyJ.a", "eyJhIjoxfQ.eyJh.AAAA", "eyJhIjoxfQ.eyJhIjoxfQ.A", "a.b.c"])
def test_what_only_looks_like_a_jwt_is_none(text):
    assert Jwt.parse(text) is None


@pytest.mark.parametrize(
    ("path", "is_login"),
    [
        ("/as/token.oauth2", True),
        ("/api/oauth.v2.access", True),
        ("/auth/v3/tenant_access_token/internal", True),
        ("/token/?a=b", True),
        ("/v1/messages/count_tokens", False),
        ("/tokenize", False),
        ("/sessions/7/messages", False),
        ("/authors", False),
        ("*", False),
    ],
)
def test_a_login_is_told_by_the_end_of_its_path(path, is_login):
    assert has_login_path(HttpRequest("POST", path)) == is_login
