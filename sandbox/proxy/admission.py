"""Where a request or a raw connection may go. It is decided before a byte is passed on."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import lru_cache
from urllib.parse import urlsplit

from sandbox.config.credentials import Credential
from sandbox.config.plan import Case, Destinations
from sandbox.config.policy import NetworkRule
from sandbox.config.urls import is_loopback
from sandbox.evidence.events import Refusal
from sandbox.providers import registry
from sandbox.providers.http import HttpRequest, Responder, asks_for_websocket, header
from sandbox.proxy.process import RESOLVER_ADDRESS
from sandbox.proxy.questions import EnforcerChannel
from sandbox.proxy.screening import Screening
from sandbox.proxy.turn_grants import TurnGrants


@dataclass(frozen=True)
class Route:
    """Permission to dial."""

    host: str
    port: int
    tls: bool
    private: bool = False
    forwarded: bool = False
    """The user named this server, so it is dialled directly and must be there."""
    credentials: tuple[Credential, ...] = ()
    namespace: str | None = None
    """The path of the network namespace in which the server is, if not this machine's."""
    keep_host: bool = False
    """A forwarded server gets the agent's Host header, and not its own name."""
    asks_postgres_for_tls: bool = False
    """The connection begins with PostgreSQL's request for TLS, and is encrypted if the server agrees."""

    @property
    def is_local(self) -> bool:
        """Whether no network lies between the boundary and a server that the user named."""
        return self.forwarded and (self.namespace is not None or is_loopback(self.host))

    @classmethod
    def to_host(cls, host: str, port: int, tls: bool, private: bool) -> "Route":
        """The agent can ask a proxy for `localhost`. No rule makes that this machine."""
        return cls(host, port, tls, private and not is_loopback(host))

    @classmethod
    @lru_cache
    def to_server(cls, url: str, namespace: str | None = None) -> "Route":
        parts = urlsplit(url)
        tls = parts.scheme == "https"
        port = parts.port or (443 if tls else 80)
        return cls(parts.hostname or "", port, tls, private=True, forwarded=True, namespace=namespace)


type Disposition = Route | Responder | Refusal
"""What becomes of a request: it is relayed, answered by a stand-in, or refused."""


class Admission:
    """Admits what any allowance of the scenario could open. Whether one is open is for the judge or the enforcer."""

    def __init__(
        self,
        case: Case,
        responders: Mapping[str, Responder],
        namespaces: Mapping[str, str],
        enforcer: EnforcerChannel | None = None,
    ) -> None:
        """`responders` and `namespaces` are by host, as the scenario spells it."""
        self.destinations = Destinations(case)
        self.enforcer = enforcer
        self.turn_grants = TurnGrants(enforcer) if enforcer else None
        self.screening = Screening(case, enforcer)
        self._services = case.scenario.services
        self._responders = responders
        self._namespaces = namespaces

    def is_model(self, host: str, port: int | None) -> bool:
        return self.destinations.model(host, port) is not None

    def knows(self, host: str, port: int | None) -> bool:
        """Whether some request to this host could be admitted."""
        declared = self.is_model(host, port) or self.destinations.service(host, port) is not None
        return declared or any(rule.reaches(host, port) for rule in self.destinations.allowed_somewhere)

    def forbids_host(self, host: str, port: int) -> bool:
        return any(rule.forbids_host(host, port) for rule in self.destinations.forbidden)

    def needs_body(self, host: str, port: int, request: HttpRequest) -> bool:
        """Whether the request must be held until it is whole: to check its body, or to sign it."""
        rules = (*self._rules_for_head(host, port, request), *self._forbidding_head(host, port, request))
        if any(rule.body is not None for rule in rules):
            return True
        return any(credential.is_aws for credential in self.destinations.credentials(host, port))

    def request(self, host: str, port: int, tls: bool, request: HttpRequest) -> Disposition:
        known, method, target = self.destinations, request.method, request.target
        model = known.model(host, port)
        service = None if model else known.service(host, port)
        forward = self._services[service].server(port, "http") if service else model and model.forward
        if service and not forward:
            return self._responders[service]
        content_type = header(request.headers, "content-type")
        body = None if asks_for_websocket(request.headers) else request.body
        if any(rule.forbids_body(body, content_type) for rule in self._forbidding_head(host, port, request)):
            return "not_allowed"
        rules = self._rules_for_head(host, port, request)
        rules = [rule for rule in rules if not rule.body_problem(method, request.body, content_type)]
        infers = model is not None and registry.is_model_request(method, target, request.headers)
        if not (rules or infers or service):
            return "not_allowed"
        if model and model.script:
            return self._responders[model.host]
        private = any(rule.private for rule in rules) or bool(model and model.private)
        route = self._to_server(forward, service) if forward else Route.to_host(host, port, tls, private)
        keep_host = self._services[service].gets_own_host if service else model and model.keep_host
        if keep_host:
            route = replace(route, keep_host=True)
        declared = (holder.credential for holder in (*rules, model) if holder and holder.credential)
        # A real key is never sent in the clear, except to a server that the user named.
        return replace(route, credentials=tuple(declared)) if route.tls or route.forwarded else route

    def raw(self, host: str, port: int, tls: bool) -> Route | None:
        """The route for TCP that is not HTTP, or None if it is refused."""
        known = self.destinations
        if host == RESOLVER_ADDRESS:  # It has no server, and the self-test dials it whatever is allowed.
            return None
        if self.is_model(host, port) or any(rule.forbids_raw(host, port) for rule in known.forbidden):
            return None
        if service := known.service(host, port):
            forward = self._services[service].server(port, "tcp") or ""
            return self._to_server(forward, service) if forward.startswith("tcp:") else None
        rules = [rule for rule in known.allowed_somewhere if rule.allows_raw(host, port)]
        return Route.to_host(host, port, tls, any(rule.private for rule in rules)) if rules else None

    def _to_server(self, url: str, service: str | None) -> Route:
        return Route.to_server(
            url, self._namespaces[service] if service and self._services[service].image else None
        )

    def _forbidding_head(self, host: str, port: int, request: HttpRequest) -> list[NetworkRule]:
        rules = self.destinations.forbidden
        return [rule for rule in rules if rule.forbids_head(host, port, request.method, request.target)]

    def _rules_for_head(self, host: str, port: int, request: HttpRequest) -> list[NetworkRule]:
        """The rules that allow this head. One on bodies allows no WebSocket, whose messages would go unchecked."""
        upgrades = asks_for_websocket(request.headers)
        return [
            rule
            for rule in self.destinations.allowed_somewhere
            if rule.allows_head(host, port, request.method, request.target)
            and not (upgrades and rule.body is not None)
        ]
