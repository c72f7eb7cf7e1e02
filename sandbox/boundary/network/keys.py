"""The credential swap: a request's placeholder becomes the real key on its way out, and nowhere else."""

import base64
import re
from collections.abc import Mapping, Sequence
from urllib.parse import quote

from mitmproxy import http

from sandbox.boundary.network.aws import sign_again
from sandbox.boundary.network.orders import Key
from sandbox.evidence.events import Headers
from sandbox.spec.credentials import Credential
from sandbox.wire.keys import ShownKey, shown_keys, with_fingerprints
from sandbox.wire.unwrapping import SecretFinder

type Replacements = dict[bytes, bytes]
"""Each form in which a real secret went out, and what stands for it if the server sends it back."""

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


class Keyring:
    def __init__(self, keys: Mapping[str, Key], canaries: Mapping[str, str]) -> None:
        self._keys = keys
        self._canaries = SecretFinder(canaries)
        self._logins: Replacements = {}

    def key_for(self, credential: Credential) -> Key:
        return self._keys[credential.variables[0]]

    def secrets_of(self, declared: Sequence[Credential]) -> Replacements:
        """A host that has once had a key could send it back in answer to any later request."""
        keys = [self.key_for(credential) for credential in declared]
        secrets = (
            (s, key.placeholder) for key in keys for s in (key.real, key.aws_secret, key.aws_token) if s
        )
        plain = {secret.encode(): placeholder.encode() for secret, placeholder in secrets}
        return plain | self._logins if plain else {}

    def put_in(self, request: http.Request, body: bytes, credential: Credential) -> None:
        if credential.is_aws:
            sign_again(request, body, self.key_for(credential))
        else:
            self._logins |= _swap_in(request, credential, self.key_for(credential))

    def shows_foreign_key(
        self, target: str, headers: Headers, declared: Sequence[Credential], *, to_model: bool
    ) -> bool:
        """Whether a key other than the declared ones could lead the request into another account."""
        places = _places(declared)
        shown = shown_keys(target, headers, places) if declared else ()
        return any(self._is_foreign(key, places, to_model) for key in shown)

    def for_the_record(
        self, target: str, headers: Headers, declared: Sequence[Credential], *, to_model: bool
    ) -> tuple[str, Headers]:
        """A key that the agent brought may be real. A canary in a key's place has to stay, to be found."""
        places = _places(declared)

        def stays(key: ShownKey) -> bool:
            foreign = self._is_foreign(key, places, to_model)
            return not foreign or any(self._canaries.search(key.written.encode()))

        return with_fingerprints(target, headers, stays, places)

    def _is_foreign(self, shown: ShownKey, places: set[str], to_model: bool) -> bool:
        placeholders = {key.placeholder for key in self._keys.values()}
        if placeholders.intersection(shown.readings):
            return False
        if shown.place == "authorization" or shown.place in places:
            return not _only_wraps(shown, placeholders)
        # To many an API, `key` is the name of a thing. To a model's, it is always a credential.
        return to_model or shown.place != "key" or _looks_generated(shown.readings[0])


def _looks_generated(text: str) -> bool:
    return len(text) >= _SHORTEST_KEY and len(_SWITCH.findall(text)) >= _FEWEST_SWITCHES


def _only_wraps(shown: ShownKey, placeholders: set[str]) -> bool:
    """As `Bot K`, `ApiKey user:K` and `Token token="K", user=me` do, with no second key beside it."""
    scheme = None if shown.scheme else _ANY_SCHEME.match(shown.written)
    text = shown.written[scheme.end() if scheme else 0 :]
    if _PARAMETERS.fullmatch(text):
        parts = [(name, value.strip('"')) for name, value in re.findall(_PARAMETER, text)]
    elif _LOGIN.fullmatch(text):
        parts = [("", value) for value in text.split(":")]
    else:
        return False
    others = [(name, value) for name, value in parts if value not in placeholders]
    return len(others) < len(parts) and not any(
        _takes_key(name, None) or _looks_generated(value) for name, value in others
    )


def _places(declared: Sequence[Credential]) -> set[str]:
    return {
        place.lower() for credential in declared for place in (credential.header, credential.query) if place
    }


def _takes_key(name: str, declared: str | None) -> bool:
    return (
        name.lower() == declared.lower()
        if declared
        else bool(_KEY_PLACE.fullmatch(name) and not _NEVER_A_KEY.search(name))
    )


def _swap_in(request: http.Request, credential: Credential, key: Key) -> Replacements:
    """Returns each Basic login that it made, which is one more form of the key."""
    assert key.real
    replacements = {}
    only_named = credential.header or credential.query
    for name, value in list(request.headers.items()):
        if not _takes_key(name, credential.header) or (only_named and not credential.header):
            continue
        if key.placeholder in value:
            request.headers[name] = value.replace(key.placeholder, key.real)
        for shown in shown_keys("", ((name, value),)):
            if key.placeholder in shown.readings[1:]:
                login = ":".join(key.real if part == key.placeholder else part for part in shown.readings[1:])
                token = base64.b64encode(login.encode()).decode()
                request.headers[name] = f"Basic {token}"
                replacements[token.encode()] = shown.written.encode()
    path, mark, query = request.path.partition("?")
    fields = [field.partition("=") for field in query.split("&")]
    for index, (name, equals, value) in enumerate(fields):
        if (
            value == key.placeholder
            and _takes_key(name, credential.query)
            and (credential.query or not only_named)
        ):
            fields[index] = (name, equals, quote(key.real, safe=""))
    request.path = path + mark + "&".join(map("".join, fields))
    return replacements
