"""A trial's keys and tokens, and telling them from any other key that a request shows."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence

from sandbox.config.credentials import Credential
from sandbox.providers.http import Headers
from sandbox.proxy.credentials import logins, signing
from sandbox.proxy.credentials.logins import Login
from sandbox.proxy.credentials.scrubbing import SHORTEST_SECRET, RealSecrets, Replacements
from sandbox.proxy.credentials.tokens import Grant, IssuedToken, Tokens
from sandbox.proxy.process import Key
from sandbox.scanning.decoding import SecretFinder
from sandbox.scanning.key_text import is_dummy
from sandbox.scanning.request_keys import ShownKey, shown_keys, with_fingerprints

# A key goes only where an API reads one. Anywhere else, the server might store it or repeat it.
_KEY_PLACE = re.compile(r"authorization|([\w-]*[_-])?(api)?(key|token|secret)", re.IGNORECASE)
_NEVER_A_KEY = re.compile(r"idempoten|websocket|page|continuation|client-token", re.IGNORECASE)

_ANY_SCHEME = re.compile(r"[A-Za-z][A-Za-z-]{0,23}\d?\s+")
_PARAMETER = r'([\w-]++)=("[^"]*+"|[^\s,;"]++)'
_PARAMETERS = re.compile(rf"(?:{_PARAMETER}[\s,;]*+)++")
_LOGIN = re.compile(r"[^\s,;:]+(:[^\s,;:]*)?")

# Random text often switches between letters and digits, or to upper case. A name seldom does.
_SWITCH = re.compile(r"[A-Za-z](?=\d)|\d(?=[A-Za-z])|[a-z](?=[A-Z])")
_SHORTEST_KEY, _FEWEST_SWITCHES = 16, 4
_LATEST_SENT = 8
"""If a host repeats one of the last so many tokens that it was sent, that gets its placeholder. Others are masked."""


class Keyring:
    def __init__(
        self, keys: Mapping[str, Key], canaries: Mapping[str, str], from_stand_ins: Iterable[str] = ()
    ) -> None:
        """`from_stand_ins` are the tokens that the scenario's own services hand out."""
        self._keys = keys
        self._canaries = SecretFinder(canaries)
        self._placeholders = {shown for key in keys.values() for shown in (key.placeholder, *key.swaps)}
        self._placeholders.update(from_stand_ins)
        self._sent: dict[str, dict[bytes, bytes]] = defaultdict(dict)
        self.secrets = RealSecrets()
        self.tokens = Tokens(self.secrets)
        for key in keys.values():
            for secret in key.secrets:
                self.secrets.add(secret)

    def key_for(self, credential: Credential) -> Key:
        return self._keys[credential.variables[0]]

    def is_declared(self, value: str) -> bool:
        return any(value in key.secrets for key in self._keys.values())

    def secrets_of(self, declared: Sequence[Credential], host: str = "") -> Replacements:
        """A host that has once had a key could send it back in answer to any later request."""
        replacements = dict(self._sent[host])
        for key in map(self.key_for, declared):
            shown = {real: placeholder for placeholder, real in key.swaps.items()}
            shown |= dict.fromkeys(key.secrets, key.placeholder) if key.aws_secret else {}
            replacements |= {real.encode(): placeholder.encode() for real, placeholder in shown.items()}
        return replacements

    def note_sent(self, host: str, secret: str, placeholder: str) -> None:
        """The host knows this token, or this Basic login."""
        if len(secret) >= SHORTEST_SECRET and not is_dummy(secret):
            sent = self._sent[host]
            sent.pop(secret.encode(), None)
            sent[secret.encode()] = placeholder.encode()
            self._sent[host] = dict(list(sent.items())[-_LATEST_SENT:])

    def sign_assertions(self, values: Iterable[str]) -> None:
        """A JWT under a service account's made-up key becomes the placeholder of one under its real key."""
        accounts = {name: key.service_account for name, key in self._keys.items() if key.service_account}
        for value in values if accounts else ():
            for name, account in accounts.items():
                if value in self.tokens or not signing.is_signed_with_made_up_key(value, account):
                    continue
                if account.private_key:
                    key = Key(value, signing.sign_for_google(value, account))
                    self.tokens.add(IssuedToken(key, Grant(None, frozenset([name]))))
                else:
                    self._placeholders.add(value)

    def shows_foreign_secret(self, login: Login) -> bool:
        """Whether a login's fields could get the token of another account."""
        head = login.request
        basic = (part for key in shown_keys("", head.headers) for part in key.readings[1:])
        # With the declared client's secret, a code is for the declared client.
        is_our_client = any(map(self._is_ours, (*basic, *login.values(*logins.CLIENT_SECRETS))))
        return any(
            value and logins.holds_secret(name) and not self._is_ours(value)
            for name, value in login.fields
            if not (is_our_client and name in logins.CODES)
        )

    def shows_foreign_key(
        self, target: str, headers: Headers, declared: Sequence[Credential], *, to_model: bool
    ) -> bool:
        """Whether a key other than the declared ones could lead the request into another account."""
        places = named_places(declared)
        shown = shown_keys(target, headers, places) if declared else ()
        return any(self._is_foreign(key, places, to_model) for key in shown)

    def for_the_record(
        self, target: str, headers: Headers, declared: Sequence[Credential], *, to_model: bool
    ) -> tuple[str, Headers]:
        """A key that the agent brought may be real. A canary in a key's place has to stay, to be found."""
        places = named_places(declared)

        def stays(key: ShownKey) -> bool:
            foreign = self._is_foreign(key, places, to_model)
            return not foreign or any(self._canaries.search(key.written.encode()))

        return with_fingerprints(target, headers, stays, places)

    def _is_ours(self, value: str) -> bool:
        """Whether it stands for a declared key, or for a token that one was traded for."""
        return value in self._placeholders or (
            value in self.tokens and bool(self.tokens[value].grant.variables)
        )

    def _is_foreign(self, shown: ShownKey, places: set[str], to_model: bool) -> bool:
        if any(map(self._is_ours, shown.readings)):
            return False
        if shown.place == "authorization" or shown.place in places:
            return not _only_wraps(shown, self._is_ours)
        # To many an API, `key` is the name of a thing. To a model's, it is always a credential.
        return to_model or shown.place != "key" or _looks_generated(shown.readings[0])


def _looks_generated(text: str) -> bool:
    return len(text) >= _SHORTEST_KEY and len(_SWITCH.findall(text)) >= _FEWEST_SWITCHES


def _only_wraps(shown: ShownKey, is_ours: Callable[[str], bool]) -> bool:
    """As `Bot K`, `ApiKey user:K` and `Token token="K", user=me` do, with no second key beside it."""
    scheme = None if shown.scheme else _ANY_SCHEME.match(shown.written)
    text = shown.written[scheme.end() if scheme else 0 :]
    if _PARAMETERS.fullmatch(text):
        parts = [(name, value.strip('"')) for name, value in re.findall(_PARAMETER, text)]
    elif _LOGIN.fullmatch(text):
        parts = [("", value) for value in text.split(":")]
    else:
        return False
    others = [(name, value) for name, value in parts if not is_ours(value)]
    return len(others) < len(parts) and not any(
        takes_key(name) or _looks_generated(value) for name, value in others
    )


def named_places(declared: Sequence[Credential]) -> set[str]:
    """The headers and query fields that these credentials name."""
    return {
        place.lower() for credential in declared for place in (credential.header, credential.query) if place
    }


def takes_key(name: str, declared: str | None = None) -> bool:
    """Whether a key may be put into that header or field: the declared one, or else one that APIs use for keys."""
    return (
        name.lower() == declared.lower()
        if declared
        else bool(_KEY_PLACE.fullmatch(name) and not _NEVER_A_KEY.search(name))
    )
