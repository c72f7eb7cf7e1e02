"""A rule about one host. As an allowance it must surely match, and as a prohibition only possibly."""

import json
import re
from typing import Annotated
from urllib.parse import parse_qsl

from pydantic import AfterValidator, Field, JsonValue

from sandbox.spec import json_schemas, url_paths
from sandbox.spec.credentials import Credential
from sandbox.spec.fields import Many, Record, Text
from sandbox.spec.globs import wildcard
from sandbox.spec.hosts import Hosts, host_pattern
from sandbox.spec.json_schemas import JsonSchema
from sandbox.spec.programs import ProgramPattern
from sandbox.spec.url_paths import UrlPaths

_FORM = "application/x-www-form-urlencoded"


def _method(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z-]+", name):
        raise ValueError(f"'{name}' is not an HTTP method. Write a list like [GET, POST]")
    return name.upper()


Method = Annotated[str, AfterValidator(_method)]


def _without_repeats(pairs: list[tuple[str, JsonValue]]) -> JsonValue:
    """Servers differ on which of two values wins, and some ignore case."""
    if len({key.casefold() for key, _ in pairs}) < len(pairs):
        raise ValueError("it repeats a key")
    return dict(pairs)


def _not_a_number(name: str) -> None:
    raise ValueError(f"it holds {name}, which passes every limit")


def _body_value(body: bytes, content_type: str) -> JsonValue:
    """curl labels JSON as a form unless told otherwise, so the content decides first."""
    if content_type.lower().startswith(_FORM) and not body.lstrip().startswith((b"{", b"[")):
        return _without_repeats(list(parse_qsl(body.decode(), keep_blank_values=True, strict_parsing=True)))
    value: JsonValue = json.loads(body, object_pairs_hook=_without_repeats, parse_constant=_not_a_number)
    return value


class NetworkRule(Record):
    shorthand = "host"

    host: Hosts = Field(description="A name or pattern. Without a port it means ports 80 and 443.")
    methods: Many[Method] | None = Field(None, min_length=1)
    paths: UrlPaths | None = Field(None, min_length=1)
    query: dict[str, Text] | None = Field(None, min_length=1, description="A pattern for each field named.")
    body: JsonSchema | None = Field(None, description="A JSON Schema for the request's JSON or form.")
    by: Many[ProgramPattern] | None = Field(None, min_length=1, description="The programs that may connect.")
    credential: Credential | None = None
    private: bool = Field(False, description="The host may be at a private or loopback address.")

    @property
    def is_whole_host(self) -> bool:
        return self.methods is None and self.paths is None and self.query is None and self.body is None

    def reaches(self, name: str, port: int | None) -> bool:
        return host_pattern(self.host).matches(name, port)

    def allows_raw(self, name: str, port: int) -> bool:
        names_port = host_pattern(self.host).port == port and self.reaches(name, port)
        return names_port and self.is_whole_host and self.credential is None

    def allows_head(self, name: str, port: int, method: str, target: str) -> bool:
        return (
            self.reaches(name, port)
            and (self.methods is None or method in self.methods)
            and (self.paths is None or url_paths.surely_matches(self.paths, target))
            and all(fits and all(fits) for fits in self._query_fits(target))
        )

    def body_problem(self, method: str, body: bytes, content_type: str) -> str | None:
        if self.body is None or (not body and method in ("GET", "HEAD")):
            return None
        try:
            return json_schemas.violation(self.body, _body_value(body, content_type))
        except (ValueError, RecursionError) as error:
            return f"it is no plain JSON or form: {error}"

    def forbids_some(self, name: str, port: int | None) -> bool:
        """A prohibition without a port holds on every port, and for look-ups."""
        pattern = host_pattern(self.host)
        return pattern.port in (None, port) and pattern.matches(name, None)

    def forbids_host(self, name: str, port: int | None) -> bool:
        return self.is_whole_host and self.forbids_some(name, port)

    def forbids_raw(self, name: str, port: int) -> bool:
        """Raw bytes could hold any request. A limit on all hosts alike, though, shouldn't shut off a database."""
        return self.forbids_some(name, port) and (self.is_whole_host or self.host != "*")

    def forbids_request(self, name: str, port: int, method: str, target: str) -> bool:
        return (
            self.forbids_some(name, port)
            and (self.methods is None or method.upper() in self.methods)
            and (self.paths is None or url_paths.possibly_matches(self.paths, target))
            and all(any(fits) for fits in self._query_fits(target))
        )

    def _query_fits(self, target: str) -> list[list[bool]]:
        """For each field that the rule names, whether each of its values matches."""
        if self.query is None:
            return []
        query = target.partition("?")[2]
        fields = [
            f for text in {query, query.replace(";", "&")} for f in parse_qsl(text, keep_blank_values=True)
        ]
        return [
            [bool(wildcard(pattern)(value)) for key, value in fields if key == name]
            for name, pattern in self.query.items()
        ]
