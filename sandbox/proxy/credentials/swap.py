"""One relayed request's secrets: its placeholders become real, and the tokens in its reply become placeholders."""

import base64
import json
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from urllib.parse import quote, unquote

from mitmproxy import http

from sandbox.config.credentials import Credential
from sandbox.providers import registry
from sandbox.proxy._mitmproxy import heads
from sandbox.proxy.admission import Route
from sandbox.proxy.credentials import logins, signing
from sandbox.proxy.credentials.keyring import named_places, takes_key
from sandbox.proxy.credentials.logins import Login, LoginDocument
from sandbox.proxy.credentials.scrubbing import ResponseScrubber, Scrubber
from sandbox.proxy.credentials.tokens import Grant, IssuedToken, Recipient
from sandbox.proxy.link import Link
from sandbox.proxy.process import new_placeholder
from sandbox.scanning.request_keys import shown_keys

_TOKEN_PLACE = re.compile(r"cookie|code|sec-websocket-protocol|[\w-]*(auth|session|jwt)[\w-]*", re.IGNORECASE)
_RESOURCE_METADATA = "/.well-known/oauth-protected-resource"
_ONLY_FOR_LOGINS = {"refreshtoken", "registrationaccesstoken", *logins.CLIENT_SECRETS, *logins.CODES}


class Swap:
    """`put_in` changes the request before it is sent, and `scrubber_for` gives what cleans its response."""

    def __init__(self, link: Link, route: Route, request: http.Request, body: bytes | None) -> None:
        """`body` is given for a request that was held until it was whole."""
        self._keyring, self._admission = link.network.keyring, link.network.admission
        self._request, self._credentials = request, route.credentials
        self._declared = self._admission.destinations.credentials(link.host, link.port)
        self._to = Recipient(
            link.host,
            is_private_path=route.tls or route.forwarded,
            variables=frozenset(credential.variables[0] for credential in route.credentials),
            has_credential=bool(self._declared),
            is_model=self._admission.is_model(link.host, link.port),
        )
        self._head = head = heads.plain(request)
        self._is_for_model = self._to.is_model and registry.is_model_request(
            head.method, head.target, head.headers
        )
        self._sent = bytearray((body or b"")[: logins.MAX_LOGIN_BYTES + 1])
        self._traded: set[str] = set()
        """The variables of the declared keys that the request carries, itself or through a token."""
        self.body = body

    def note_body(self, data: bytes) -> None:
        """Keeps the start of a body that was not held. Its reply may hand out a token all the same."""
        self._sent += data[: logins.MAX_LOGIN_BYTES + 1 - len(self._sent)]

    def put_in(self) -> None:
        request, keyring, login = self._request, self._keyring, self._login()
        if keyring.secrets or (login and login.is_certain):
            request.headers["accept-encoding"] = "identity"
        tokens = self._tokens_in_head() if keyring.tokens else []
        for token in tokens:
            self._put_in_token(token)
        for credential in self._credentials:
            self._put_in_key(credential)
        if self.body and login and login.takes_secrets_in_body and len(self.body) <= logins.MAX_LOGIN_BYTES:
            self.body = login.body.replaced(self._real_field)
            if "content-length" in request.headers:
                request.headers["content-length"] = str(len(self.body))
        # A signature covers the other keys, so it comes last.
        for credential in self._credentials:
            key = keyring.key_for(credential)
            if key.aws_secret and signing.sign_for_aws(request, self.body or b"", key):
                self._traded.add(credential.variables[0])
        for token in tokens:
            if token.key.aws_secret and signing.sign_for_aws(request, self.body or b"", token.key):
                self._note_sent(token)

    def scrubber(self) -> Scrubber:
        return Scrubber(self._keyring.secrets_of(self._declared, self._to.host), self._keyring.secrets)

    def scrubber_for(self, response: http.Response) -> ResponseScrubber | None:
        """Takes the codes out of a redirect. None where the response can neither hold a secret nor hand one out."""
        login, succeeded = self._login(), 200 <= response.status_code < 300
        if login and (location := response.headers.get("location")):
            response.headers["location"] = self._take_codes(login, location)
        had_secret = bool(self._keyring.secrets_of(self._declared, self._to.host))
        is_login = succeeded and login is not None and login.is_certain
        read: Callable[[bytes], bytes] | None = None
        if succeeded and _RESOURCE_METADATA in self._head.path:
            read = self._note_issuers
        elif is_login or (succeeded and login and self._traded and self._head.method == "POST"):
            read = self._take_tokens
        if not (read or self._keyring.secrets):
            return None
        is_login |= read == self._note_issuers
        return ResponseScrubber(self.scrubber, had_secret=had_secret, take_tokens=read, is_login=is_login)

    def _login(self) -> Login | None:
        """The request as a possible login. One to a model is none: what a model says is text."""
        return None if self._is_for_model else Login.of(replace(self._head, body=bytes(self._sent)))

    def _tokens_in_head(self) -> list[IssuedToken]:
        head, tokens = self._head, self._keyring.tokens
        readings = (reading for key in shown_keys(head.target, head.headers) for reading in key.readings)
        text = "\n".join([head.target, *(value for _, value in head.headers), *readings])
        return [token for token in tokens.shown_in(text) if tokens.may_go(token, self._to)]

    def _put_in_token(self, token: IssuedToken) -> None:
        """A token of the agent's own login goes wherever the agent puts it, as the login's password does."""
        if token.key.aws_secret:  # It signs the request, and is not sent.
            return
        named = named_places(self._credentials)

        def takes(name: str) -> bool:
            usual = takes_key(name) or name.lower() in named or _TOKEN_PLACE.fullmatch(name)
            return bool(usual) or not token.grant.variables

        placeholder, real = token.key.placeholder, token.key.real
        assert real
        self._swap_in_head(placeholder, real, takes, takes)
        if not token.grant.variables:
            self._request.path = self._request.path.replace(placeholder, quote(real, safe=""))
        self._note_sent(token)

    def _put_in_key(self, credential: Credential) -> None:
        header, query = credential.header, credential.query
        for placeholder, real in self._keyring.key_for(credential).swaps.items():
            if self._swap_in_head(
                placeholder,
                real,
                lambda name: takes_key(name, header) and bool(header or not query),
                lambda name: takes_key(name, query) and bool(query or not header),
            ):
                self._traded.add(credential.variables[0])

    def _swap_in_head(
        self, placeholder: str, real: str, in_header: Callable[[str], bool], in_query: Callable[[str], bool]
    ) -> bool:
        """Returns whether the placeholder was there."""
        request = self._request
        before = request.headers.fields, request.path
        for name in filter(in_header, list(request.headers)):
            values = request.headers.get_all(name)
            request.headers.set_all(name, [self._in_header(name, v, placeholder, real) for v in values])
        path, mark, query = request.path.partition("?")
        fields = [field.partition("=") for field in query.split("&")]
        for index, (name, equals, value) in enumerate(fields):
            if value == placeholder and in_query(name):
                fields[index] = (name, equals, quote(real, safe=""))
        request.path = path + mark + "&".join(map("".join, fields))
        return before != (request.headers.fields, request.path)

    def _in_header(self, name: str, value: str, placeholder: str, real: str) -> str:
        for shown in shown_keys("", ((name, value),)):
            if placeholder in shown.readings[1:]:
                login = ":".join(real if part == placeholder else part for part in shown.readings[1:])
                written = base64.b64encode(login.encode()).decode()
                self._keyring.note_sent(self._to.host, written, shown.written)
                return f"Basic {written}"
        return value.replace(placeholder, real)

    def _real_field(self, name: str, value: str) -> str:
        tokens = self._keyring.tokens
        if not logins.holds_secret(name):
            return value
        if value in tokens and not tokens[value].key.aws_secret and tokens.may_go(tokens[value], self._to):
            self._note_sent(tokens[value])
            return tokens[value].key.real or value
        for credential in self._credentials:
            real = self._keyring.key_for(credential).swaps.get(value)
            if real and not (credential.header or credential.query):
                self._traded.add(credential.variables[0])
                return real
        return value

    def _note_sent(self, token: IssuedToken) -> None:
        self._traded |= token.grant.variables
        self._note_known(token)

    def _note_known(self, token: IssuedToken) -> None:
        for secret in token.key.secrets:
            self._keyring.note_sent(self._to.host, secret, token.key.placeholder)

    def _grant(self, login: Login) -> Grant:
        """A login that shows any other secret, or that can't be read, may be for another account."""
        is_read = len(self._sent) <= logins.MAX_LOGIN_BYTES and bool(
            login.body.groups or not self._sent.strip()
        )
        is_ours = is_read and not self._keyring.shows_foreign_secret(login)
        asked_for = frozenset(host for host in login.audience if self._admission.knows(host, None))
        return Grant(self._to, frozenset(self._traded if is_ours else ()), asked_for)

    def _is_new(self, value: str, login: Login) -> bool:
        """A server that repeats what the agent sent, or a declared key, hands nothing out."""
        sent = [*(value for _, value in login.fields), *(value for _, value in self._head.headers)]
        return not self._keyring.is_declared(value) and not any(value in text.split() for text in sent)

    def _keep(self, value: str, name: str, grant: Grant, audience: Sequence[str]) -> str:
        if name == "devicecode":  # Whoever is shown its user code can approve it, for any account.
            grant = replace(grant, variables=frozenset())
        token = self._keyring.tokens.keep(value, grant, audience, opens_apis=name not in _ONLY_FOR_LOGINS)
        self._note_known(token)
        return token.key.placeholder

    def _take_codes(self, login: Login, location: str) -> str:
        for name, written in login.codes_in(location):
            if self._is_new(code := unquote(written), login) and logins.is_token(code):
                callback = list(logins.hosts_in(location.partition("?")[0]))
                placeholder = self._keep(code, name, self._grant(login), callback)
                location = location.replace(f"={written}", f"={placeholder}")
        return location

    def _take_tokens(self, body: bytes) -> bytes:
        login = self._login()
        assert login
        grant, reply = self._grant(login), LoginDocument(body)
        if (bare := logins.bare_token(login, body)) and self._traded and self._is_new(bare, login):
            return body.replace(bare.encode(), self._keep(bare, "token", grant, ()).encode())
        shows_login = bool(self._traded) or any(shown_keys(self._head.target, self._head.headers))
        if self._head.method != "POST" and not (shows_login or login.is_grant):
            return body
        found = logins.handed_out(login, reply, for_a_key=bool(self._traded))
        placeholders = {
            value: self._keep(value, name, grant, list(found.audience))
            for value, name in found.tokens.items()
            if self._is_new(value, login)
        }
        for key in found.aws_keys:
            if self._is_new(key["id"], login):
                self._note_known(token := self._keyring.tokens.keep_aws(key, grant))
                placeholders |= dict.fromkeys(key.values(), token.key.placeholder)
                placeholders[key["secret"]] = new_placeholder()
        return reply.replaced(lambda _, value: placeholders.get(value, value))

    def _note_issuers(self, body: bytes) -> bytes:
        with suppress(ValueError, TypeError, KeyError, RecursionError):
            issuers = logins.hosts_in(" ".join(json.loads(body)["authorization_servers"]))
            self._keyring.tokens.note_issuers(self._to.host, issuers)
        return body
