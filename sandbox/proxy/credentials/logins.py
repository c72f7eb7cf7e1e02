"""Telling a login from any other request, and finding the tokens in its reply. Nothing here knows a secret.

Names of fields are compared without case or separators, so `access_token` stands for `accessToken` too.
"""

import json
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Self
from urllib.parse import parse_qsl, quote, unquote_plus

from pydantic import JsonValue

from sandbox.config.services import Service
from sandbox.providers.http import HttpRequest, header
from sandbox.proxy.credentials import signing

type Fields = list[tuple[str, str]]
"""Each text in a query, a form or a JSON object, with its name in plain lower case."""

MAX_LOGIN_BYTES = 2**16
CLIENT_SECRETS = {"clientsecret", "clientassertion"}
CODES = {"code", "devicecode"}
"""Each stands for a consent, which someone may have given outside the trial."""

_LOGIN_FOLDERS = {"token", "oauth", "oauth2", "auth", "login"}
_LOGIN_NAMES = _LOGIN_FOLDERS | {
    *("tokens", "accesstoken", "credentials", "register", "revoke", "introspect", "devicecode"),
    *("authenticate", "authorize", "authorization", "signin", "session", "sessions"),
}
_NO_LOGIN_WORDS = {"csrf", "xsrf", "page", "count"}
_FILE = re.compile(r".*\.(json|txt|xml|ya?ml|env)", re.IGNORECASE)
_WORD = re.compile(r"[A-Z]?[a-z]+\d*|[A-Z]+\d*(?![a-z])")
_AWS_LOGIN = re.compile(
    r"AssumeRole\w*|Get(Session|Federation)Token|CreateAccessKey|.*\.GetCredentialsForIdentity"
)
_SECRET_FIELD = re.compile(r"\w*(secret|secretid|token|assertion|password|apikey|secretkey|accesskey)|jwt")
_NO_SECRET_FIELD = re.compile(
    r"\w*(csrf|xsrf|page|next|continuation|idempotency|authenticity|captcha)\w*|client(request)?token"
)
_TOKENS = {"accesstoken", "refreshtoken", "idtoken", "registrationaccesstoken", "devicecode"}
_LOOSE_TOKEN = re.compile(r"(access|auth|bearer|client|session|api|jwt|\w+access)?token|jwt")
_API_URLS = {"instanceurl", "apidomain"}
"""Salesforce's and Zoho's. A `scope` or `resource` in a reply may only repeat the agent's."""
_AWS_PARTS = {
    "accesskeyid": "id",
    "secretaccesskey": "secret",
    "secretkey": "secret",
    "sessiontoken": "token",
    "token": "token",
}
_XML_TEXT = re.compile(r"<(\w++)>\s*+([^<\s]++)(?=\s*+</)")
_PART = re.compile(r'; name="?([\w-]++)"?(?:\r\n[^\r]++){0,8}+\r\n\r\n([^\r]*+)')
_FORM = re.compile(r"[\w.%\[\]-]+=[^&\s]*(&[\w.%\[\]-]+=[^&\s]*)*&?\s*")
_URL_HOST = re.compile(r"https?://([\w.-]+)")
_IN_REDIRECT = re.compile(r"(?<=[?&#])(code|access_token|id_token)=([^&#]+)")
_SHORTEST_CODE = 16
_DEEPEST = 6


def plain_name(name: str) -> str:
    return re.sub(r"[_-]", "", name).lower()


def holds_secret(name: str) -> bool:
    return name in CODES or bool(_SECRET_FIELD.fullmatch(name) and not _NO_SECRET_FIELD.fullmatch(name))


def hosts_in(text: str) -> set[str]:
    return {host.lower() for host in _URL_HOST.findall(text)}


def has_login_path(request: HttpRequest) -> bool:
    """As /oauth2/v2.0/token, /v1/auth/login and /serviceAccounts/NAME:generateAccessToken have."""
    *_, folder, name = ["", "", *request.path.rstrip("/").split("/")]
    in_folder, in_name = ({word.lower() for word in _WORD.findall(part)} for part in (folder, name))
    if in_name & _NO_LOGIN_WORDS or (request.method != "POST" and _FILE.fullmatch(name)):
        return False
    return bool(in_name & _LOGIN_NAMES or in_folder & _LOGIN_FOLDERS)


def may_be_login(request: HttpRequest) -> bool:
    """Judged by the head alone: whether its body is worth waiting for."""
    kind, length = header(request.headers, "content-type").lower(), header(request.headers, "content-length")
    if request.method != "POST" or header(request.headers, "content-encoding"):
        return False
    if length.isdecimal() and int(length) > MAX_LOGIN_BYTES:
        return False
    is_text = not kind or "json" in kind or kind.startswith(("text/plain", "multipart/form-data"))
    return kind.startswith("application/x-www-form-urlencoded") or (is_text and has_login_path(request))


class LoginDocument:
    """A JSON object, a form of either kind or AWS's XML, whose texts can be read and replaced."""

    def __init__(self, content: bytes) -> None:
        self._content = content
        self._text = text = content.decode(errors="surrogateescape").removeprefix("\ufeff").strip()
        self.is_form = bool(_FORM.fullmatch(text))
        self._markup = _XML_TEXT if text.startswith("<") else _PART if text.startswith("--") else None
        self._json: JsonValue = None
        self.names: set[str] = set()
        """Of a JSON object's fields, whatever they hold."""
        self.groups: list[Fields] = []
        """The fields that stand side by side, the outermost first."""
        if self.is_form:
            self.groups = [[(plain_name(name), value) for name, value in parse_qsl(text)]]
        elif self._markup:
            self.groups = [[(plain_name(name), value) for name, value in self._markup.findall(text)]]
        elif text.startswith("{"):
            try:
                self._json = json.loads(text, object_pairs_hook=self._note_repeats)
            except (ValueError, RecursionError):
                return
            self.groups = [*_groups(self._json, _DEEPEST), *self.groups]

    def _note_repeats(self, pairs: list[tuple[str, JsonValue]]) -> JsonValue:
        """Servers differ on which of two values wins, so the one that is dropped is still a field."""
        kept = dict(pairs)
        self.names.update(map(plain_name, kept))
        if dropped := [(plain_name(n), v) for n, v in pairs if isinstance(v, str) and kept[n] is not v]:
            self.groups.append(dropped)
        return kept

    @property
    def fields(self) -> Fields:
        return [pair for group in self.groups for pair in group]

    def replaced(self, replace: Callable[[str, str], str]) -> bytes:
        """`replace` is given each field's name and value. If it changes none, the bytes stay as they were."""
        if all(replace(name, value) == value for name, value in self.fields):
            return self._content
        if self._json is not None:
            return json.dumps(_replaced(self._json, replace)).encode()
        if self._markup:
            text = self._markup.sub(
                lambda found: found[0].removesuffix(found[2]) + replace(plain_name(found[1]), found[2]),
                self._content.decode(errors="surrogateescape"),
            )
        else:
            text = "&".join(_replaced_in_form(pair, replace) for pair in self._text.split("&"))
        return text.encode(errors="surrogateescape")


def _groups(value: JsonValue, depth: int) -> Iterator[Fields]:
    """Lists are left out: a list of things is data, whatever their fields are called."""
    if isinstance(value, dict) and depth:
        yield [(plain_name(name), item) for name, item in value.items() if isinstance(item, str)]
        for item in value.values():
            yield from _groups(item, depth - 1)


def _replaced(value: JsonValue, replace: Callable[[str, str], str], depth: int = _DEEPEST) -> JsonValue:
    if not isinstance(value, dict) or not depth:
        return value
    return {
        name: replace(plain_name(name), item)
        if isinstance(item, str)
        else _replaced(item, replace, depth - 1)
        for name, item in value.items()
    }


def _replaced_in_form(pair: str, replace: Callable[[str, str], str]) -> str:
    name, _, written = pair.partition("=")
    value = replace(plain_name(unquote_plus(name)), unquote_plus(written))
    return pair if value == unquote_plus(written) else f"{name}={quote(value, safe='')}"


@dataclass(frozen=True, repr=False)
class Login:
    """A request that may be answered with a token, as the agent sent it."""

    request: HttpRequest
    body: LoginDocument
    fields: Fields
    """Of the query and the body."""

    @classmethod
    def of(cls, request: HttpRequest) -> Self:
        query = parse_qsl(request.target.partition("?")[2])
        body = LoginDocument(request.body)
        return cls(request, body, [(plain_name(name), value) for name, value in query] + body.fields)

    def values(self, *names: str) -> list[str]:
        return [value for name, value in self.fields if name in names]

    @property
    def is_grant(self) -> bool:
        """Whether it is a request to an OAuth token endpoint."""
        return bool(self.values("granttype")) and (self.body.is_form or has_login_path(self.request))

    @property
    def takes_secrets_in_body(self) -> bool:
        """Anywhere else, the server might store the body or publish it."""
        return may_be_login(self.request) and has_login_path(self.request)

    @property
    def is_certain(self) -> bool:
        actions = (*self.values("action"), header(self.request.headers, "x-amz-target"))
        return self.is_grant or has_login_path(self.request) or any(map(_AWS_LOGIN.fullmatch, actions))

    @property
    def audience(self) -> set[str]:
        """The hosts for which the agent asks."""
        return hosts_in(" ".join(self.values("resource", "audience", "scope")))

    def codes_in(self, location: str) -> Iterator[tuple[str, str]]:
        """The fields that an authorization endpoint's redirect hands out, as they are written there."""
        for name, value in _IN_REDIRECT.findall(location):
            if self.values("responsetype") or (len(value) >= _SHORTEST_CODE and "state=" in location):
                yield plain_name(name), value


@dataclass(frozen=True, repr=False)
class HandedOut:
    tokens: dict[str, str] = field(default_factory=dict)
    """The name of each one's field, by its value."""
    aws_keys: list[Mapping[str, str]] = field(default_factory=list)
    """Each has an `id` and a `secret`, and may have a `token`."""
    audience: set[str] = field(default_factory=set)
    """The hosts for which the server says that they are."""


def handed_out(login: Login, reply: LoginDocument, *, for_a_key: bool) -> HandedOut:
    """A field that is only called `token` counts at a login's path, and in return for a declared key."""
    found, is_certain = HandedOut(), login.is_certain
    for group in reply.groups if is_certain else reply.groups[:1]:
        fields = dict(group)
        aws = {_AWS_PARTS[name]: value for name, value in group if name in _AWS_PARTS}
        if is_certain and {"id", "secret"} <= aws.keys():
            found.aws_keys.append(aws)
        elif is_certain or {"accesstoken", "tokentype"} <= fields.keys():
            expires = any("expir" in name for name in reply.names)
            takes_loose = is_certain and for_a_key and (login.request.method == "POST" or expires)
            for name, value in group:
                is_registration = name == "clientsecret" and "clientid" in fields
                is_loose = takes_loose and _LOOSE_TOKEN.fullmatch(name)
                if (name in _TOKENS or is_registration or is_loose) and is_token(value):
                    found.tokens.setdefault(value, name)
            found.audience.update(*(hosts_in(value) for name, value in group if name in _API_URLS))
    return found


def is_token(value: str) -> bool:
    """Whether it could stand in a header."""
    return bool(value) and value.isascii() and value.isprintable()


def bare_token(login: Login, body: bytes) -> str | None:
    """Some hosts, such as Azure's issueToken, answer with a JWT and nothing else."""
    text = body.decode(errors="replace").strip().strip('"')
    return text if login.is_certain and signing.COMPACT.fullmatch(text) else None


def tokens_of_stand_ins(services: Iterable[Service]) -> Iterator[str]:
    """Those in the replies that a scenario itself spells out. They are no secret, and no other account's."""
    for route in (route for service in services for route in service.http or ()):
        reply = LoginDocument((route.text or json.dumps(route.json_)).encode())
        yield from (value for name, value in reply.fields if holds_secret(name) or name in _AWS_PARTS)
