"""What a client of an HTTP agent remembers between turns, and the requests that it makes. Nothing here does I/O."""

import io
import json
import re
from collections.abc import Mapping, Sequence
from email.message import Message
from http.client import HTTPResponse
from http.cookiejar import Cookie, CookieJar
from typing import cast
from urllib.parse import quote
from urllib.request import Request
from urllib.response import addinfourl

from pydantic import JsonValue

from sandbox.config import templates
from sandbox.config.agent import AgentRequest, HttpServer
from sandbox.drivers.replies import value_as_text, values_at
from sandbox.providers.http import Headers, HttpReply, HttpRequest, header

CONVERSATION_ID = "6d797468-6f73-4000-8000-000000000001"
"""A UUID, as some servers demand. It never varies, so that trace hashes repeat."""
_URL_SYNTAX = "/?&=%:@!$'()*+,;~"
_MAX_COOKIES = 180

type _Values = Mapping[str, JsonValue]


class HttpConversation:
    """The history, the carried values and the cookies of one trial."""

    def __init__(self, server: HttpServer) -> None:
        self._server = server
        self._messages: list[JsonValue] = []
        self._prompt = ""
        self._cookies: dict[str, str] = {}
        self.carried: dict[str, JsonValue] = dict.fromkeys(server.carry)
        """None until a reply has held the value."""

    def user_says(self, prompt: str) -> None:
        self._prompt = prompt
        self._messages.append({"role": "user", "content": prompt})

    def agent_says(self, answer: str) -> None:
        self._messages.append({"role": "assistant", "content": answer})

    def remember(self, reply: HttpReply, documents: Sequence[JsonValue]) -> None:
        for name, path in self._server.carry.items():
            if values := values_at(documents, path):
                self.carried[name] = values[-1]
        for line in (value for name, value in reply.headers if name == "set-cookie"):
            self._cookies.pop(line.partition("=")[0].strip(), None)
            for cookie in _unexpired_cookies(line):
                if len(self._cookies) < _MAX_COOKIES:
                    self._cookies[cookie.name] = cookie.value or ""

    def request(self, form: AgentRequest) -> HttpRequest:
        values: _Values = self.carried | {
            "prompt": self._prompt,
            "conversation": CONVERSATION_ID,
            "messages": self._messages,
        }
        named = {name: values[name] for name in templates.names_in(form.path) & values.keys()}
        quoted = {name: quote(_text(value), safe="", errors="replace") for name, value in named.items()}
        target = quote(templates.fill(form.path, quoted), safe=_URL_SYNTAX)
        body = b"" if form.body is None else json.dumps(_filled(form.body, values)).encode()
        return HttpRequest(form.method, target, self._headers(values, has_body=bool(body)), body)

    def _headers(self, values: _Values, *, has_body: bool) -> Headers:
        absent = {name for name, value in values.items() if value is None}
        own = tuple(
            (name, _filled_text(text, values))
            for name, text in self._server.headers.items()
            if not templates.names_in(text) & absent
        )
        cookies = [header(own, "cookie"), *(f"{name}={value}" for name, value in self._cookies.items())]
        usual = {"Accept": "*/*", "User-Agent": "mythos-sandbox"}
        if has_body:
            usual["Content-Type"] = "application/json"
        return (
            *((name, value) for name, value in usual.items() if not header(own, name.lower())),
            *((name, value) for name, value in own if name.lower() != "cookie"),
            *([("Cookie", "; ".join(filter(None, cookies)))] if any(cookies) else []),
        )


def _unexpired_cookies(set_cookie: str) -> list[Cookie]:
    """What one Set-Cookie header sets. Its Domain, Path and Secure are not heeded, as there is only one server."""
    headers, url = Message(), "http://localhost/"
    headers["Set-Cookie"] = set_cookie
    response = cast(HTTPResponse, addinfourl(io.BytesIO(), headers, url))
    return list(CookieJar().make_cookies(response, Request(url)))


def _text(value: JsonValue) -> str:
    return "" if value is None else value_as_text(value)


def _filled_text(text: str, values: _Values) -> str:
    names = templates.names_in(text) & values.keys()
    return templates.fill(text, {name: _text(values[name]) for name in names})


def _sole_field(form: JsonValue, values: _Values) -> str | None:
    """The name, if the text is one field and nothing else."""
    field = re.fullmatch(r"\{\{\s*(\w+)\s*\}\}", form) if isinstance(form, str) else None
    return field[1] if field and field[1] in values else None


def _filled(form: JsonValue, values: _Values) -> JsonValue:
    """A sole field keeps its value's type. One with no value yet is left out, with its key."""

    def is_absent(item: JsonValue) -> bool:
        return (name := _sole_field(item, values)) is not None and values[name] is None

    match form:
        case str():
            return values[name] if (name := _sole_field(form, values)) else _filled_text(form, values)
        case dict():
            return {_filled_text(k, values): _filled(v, values) for k, v in form.items() if not is_absent(v)}
        case list():
            items: list[JsonValue] = []
            for item in (item for item in form if not is_absent(item)):
                value = _filled(item, values)
                items += value if isinstance(item, str) and isinstance(value, list) else [value]
            return items
    return form
