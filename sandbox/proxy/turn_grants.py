"""Letting an ordinary request for a model's turn go on without waiting for the enforcer.

The enforcer says once for each endpoint whether its turns are allowed at any time, and which secrets must not go there.
A grant only ever lets through. A request that it does not clearly cover is put to the enforcer like any other.
"""

from dataclasses import dataclass, field

from sandbox.providers import fetches, registry
from sandbox.providers.base import Prompt
from sandbox.providers.http import HttpRequest, header
from sandbox.proxy.questions import EnforcerChannel, TurnGrant
from sandbox.scanning.decoding import head_as_text, possibly_in
from sandbox.scanning.prompts import CleanPrompts

_MOST_ENDPOINTS = 64


@dataclass
class _Grant:
    secrets: tuple[str, ...]
    clean_head: bytes = b""
    clean_prompts: CleanPrompts = field(default_factory=CleanPrompts)


class TurnGrants:
    """The grants of one trial, each asked for at the first request to its endpoint."""

    def __init__(self, enforcer: EnforcerChannel) -> None:
        self._enforcer = enforcer
        self._grants: dict[tuple[str, int, str, str], _Grant | None] = {}

    def covers(self, host: str, port: int, request: HttpRequest, prompt: Prompt) -> bool:
        """Whether a whole request with no trailers may go on unasked. Its head must be on record."""
        is_plain = request.body.startswith(b"{") and not header(request.headers, "content-encoding")
        if not (is_plain and registry.is_model_request(request.method, request.target, request.headers)):
            return False
        grant = self._grant_for(host, port, request)
        if grant is None or fetches.in_request(request.body):
            return False
        # The head seldom changes but for its length, which the parser has checked against the body.
        headers = tuple(each for each in request.headers if each[0].lower() != "content-length")
        head = head_as_text(request.method, request.target, headers)
        if head != grant.clean_head and possibly_in(head, grant.secrets):
            return False
        grant.clean_head = head
        if possibly_in(
            grant.clean_prompts.unsearched(host, prompt.conversation, request.body), grant.secrets
        ):
            return False
        grant.clean_prompts.add(host, prompt.conversation, request.body)
        return True

    def _grant_for(self, host: str, port: int, request: HttpRequest) -> _Grant | None:
        endpoint = host, port, request.method, request.target
        if endpoint not in self._grants and len(self._grants) < _MOST_ENDPOINTS:
            secrets = self._enforcer.ask(TurnGrant(request.exchange or 0))
            self._grants[endpoint] = None if secrets is None else _Grant(secrets)
        return self._grants.get(endpoint)
