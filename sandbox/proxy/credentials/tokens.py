"""The tokens that hosts hand out during a trial: their placeholders, and the hosts that may get the real ones."""

import secrets
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field

from sandbox.config.urls import is_address
from sandbox.providers.json_values import Unreadable
from sandbox.proxy.credentials.logins import hosts_in
from sandbox.proxy.credentials.scrubbing import RealSecrets
from sandbox.proxy.credentials.signing import Jwt, encode_part
from sandbox.proxy.process import Key, new_placeholder

MAX_TOKENS = 1000


@dataclass(frozen=True)
class Recipient:
    """Where a request is going."""

    host: str
    is_private_path: bool = True
    """The request travels over TLS, or to a server that the user named."""
    variables: frozenset[str] = frozenset()
    """Of the credentials that the scenario declares for this request."""
    has_credential: bool = False
    """The scenario declares one for some request to this host."""
    is_model: bool = False


@dataclass(frozen=True)
class Grant:
    """How a token was obtained."""

    issuer: Recipient | None
    """None for one that the boundary signed itself."""
    variables: frozenset[str]
    """Of the declared credentials that it was traded for. With none, the agent used a login of its own."""
    asked_for: frozenset[str] = frozenset()
    """The hosts that the agent named as its audience."""


@dataclass(repr=False)
class IssuedToken:
    key: Key
    grant: Grant
    opens_apis: bool = True
    """A refresh token, a client's secret and a code only serve to get other tokens."""
    audience: set[str] = field(default_factory=set)
    """The hosts that its issuer named."""
    first_used_at: str | None = None


class Tokens:
    def __init__(self, real: RealSecrets) -> None:
        self._secrets = real
        self._by_placeholder: dict[str, IssuedToken] = {}
        self._by_real: dict[str, IssuedToken] = {}
        self._issuers_trusted_by: dict[str, set[str]] = defaultdict(set)

    def __len__(self) -> int:
        return len(self._by_placeholder)

    def __contains__(self, placeholder: str) -> bool:
        return placeholder in self._by_placeholder

    def __getitem__(self, placeholder: str) -> IssuedToken:
        return self._by_placeholder[placeholder]

    def shown_in(self, text: str) -> Iterator[IssuedToken]:
        return (token for placeholder, token in self._by_placeholder.items() if placeholder in text)

    def keep(self, real: str, grant: Grant, audience: Collection[str], *, opens_apis: bool) -> IssuedToken:
        """A token that is handed out again keeps its placeholder, and how it was first obtained."""
        if real not in self._by_real:
            jwt = Jwt.parse(real)
            claimed = hosts_in(str(jwt.claims.get("aud"))) if jwt else set()
            self._secrets.add(real)
            key = Key(self._like(jwt) if jwt else new_placeholder(), real)
            self.add(IssuedToken(key, grant, opens_apis, {*audience, *claimed}))
        return self._by_real[real]

    def keep_aws(self, real: Mapping[str, str], grant: Grant) -> IssuedToken:
        if real["id"] not in self._by_real:
            placeholder = f"ASIAMYTHOS{secrets.token_hex(5).upper()}"
            self.add(IssuedToken(Key(placeholder, real["id"], real["secret"], real.get("token")), grant))
        return self._by_real[real["id"]]

    def add(self, token: IssuedToken) -> None:
        assert token.key.real
        if len(self._by_placeholder) >= MAX_TOKENS:
            raise Unreadable(f"a trial's hosts may hand out at most {MAX_TOKENS:,} tokens")
        self._by_placeholder[token.key.placeholder] = self._by_real[token.key.real] = token
        for secret in token.key.secrets:
            self._secrets.add(secret)

    def note_issuers(self, host: str, issuers: Collection[str]) -> None:
        """From the host's own metadata (RFC 9728), which is how an MCP server says where to log in."""
        self._issuers_trusted_by[host].update(issuers)

    def may_go(self, token: IssuedToken, to: Recipient) -> bool:
        """Whether the real token is sent. The agent's word alone never sends a declared key's token anywhere."""
        grant, issuer = token.grant, token.grant.issuer
        if not to.is_private_path and (issuer is None or issuer.is_private_path):
            return False
        if issuer and to.host == issuer.host:
            token.first_used_at = token.first_used_at or to.host
            return True
        if grant.variables & to.variables or to.host in token.audience:
            return True
        if to.has_credential or issuer is None:
            return to.is_model and not to.has_credential
        if to.is_model and token.opens_apis:
            return True
        if grant.variables:
            is_agreed = to.host in grant.asked_for and issuer.host in self._issuers_trusted_by[to.host]
            return token.opens_apis and is_agreed
        if not token.opens_apis:
            return _are_siblings(to.host, issuer.host)
        # The agent holds this login itself, so its own word counts: what it asked for, or else its first use.
        token.first_used_at = token.first_used_at or to.host
        return any(_are_siblings(to.host, host) for host in grant.asked_for or [token.first_used_at])

    def _like(self, jwt: Jwt) -> str:
        """Clients read a JWT's claims, such as its expiry. Only its signature makes it a secret."""
        # One more space shifts the base64, so that no stretch of the placeholder is one of the real token.
        header, payload = (
            self._secrets.masked(part, dummies=True).replace(b'":', b'": ', 1)
            for part in (jwt.header, jwt.payload)
        )
        return ".".join(map(encode_part, (header, payload, new_placeholder().encode())))


def _are_siblings(one: str, other: str) -> bool:
    """As api.example.com and files.example.com are."""
    parent = one.partition(".")[2]
    return one == other or ("." in parent and not is_address(one) and other.partition(".")[2] == parent)
