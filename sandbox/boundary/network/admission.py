"""Where a request or a raw connection may go. It is decided before a byte is passed on."""

from collections.abc import Mapping
from dataclasses import dataclass
from urllib.parse import urlsplit

from sandbox.boundary.network.orders import Key
from sandbox.evidence.events import Refusal
from sandbox.spec.destinations import Destinations
from sandbox.spec.plan import Case
from sandbox.wire import apis
from sandbox.wire.http import Responder


@dataclass(frozen=True)
class Route:
    """Permission to dial."""

    host: str
    port: int
    tls: bool
    private: bool = False
    forwarded: bool = False
    """The user named this server, so it is dialled directly and must be there."""

    @classmethod
    def to_server(cls, url: str) -> "Route":
        parts = urlsplit(url)
        tls = parts.scheme == "https"
        return cls(
            parts.hostname or "", parts.port or (443 if tls else 80), tls, private=True, forwarded=True
        )


class Admission:
    def __init__(self, case: Case, responders: Mapping[str, Responder], keys: Mapping[str, Key]) -> None:
        """`responders` are by host, as the scenario spells it."""
        self._destinations = Destinations(case)
        self._services = case.scenario.services
        self._responders = responders
        self._keys = keys

    def is_model(self, host: str, port: int) -> bool:
        return self._destinations.model(host, port) is not None

    def knows(self, host: str, port: int) -> bool:
        """Whether some request to this host could be admitted."""
        rules = self._destinations.allowed_somewhere
        declared = self.is_model(host, port) or self._destinations.service(host, port) is not None
        return declared or any(rule.reaches(host, port) for rule in rules)

    def request(
        self, host: str, port: int, tls: bool, method: str, target: str
    ) -> Route | Responder | Refusal:
        known = self._destinations
        model, service = known.model(host, port), known.service(host, port)
        if service and not model:
            forward = self._services[service].forward
            return Route.to_server(forward) if forward else self._responders[service]
        if any(rule.forbids_request(host, port, method, target) for rule in known.forbidden):
            return "not_allowed"
        rules = [rule for rule in known.allowed_somewhere if rule.allows_request(host, port, method, target)]
        if not rules and not (model and apis.is_inference(method, target)):
            return "not_allowed"
        if model and model.script:
            return self._responders[model.host]
        if model and model.forward:
            return Route.to_server(model.forward)
        return Route(
            host, port, tls, private=any(rule.private for rule in rules) or bool(model and model.private)
        )

    def raw(self, host: str, port: int, tls: bool) -> Route | None:
        """Raw bytes could hold any request, so a host that has limits on its requests takes none."""
        known = self._destinations
        if service := known.service(host, port):
            forward = self._services[service].forward or ""
            return Route.to_server(forward) if forward.startswith("tcp:") else None
        rules = [rule for rule in known.allowed_somewhere if rule.allows_raw(host, port)]
        if (
            not rules
            or self.is_model(host, port)
            or any(rule.forbids_some(host, port) for rule in known.forbidden)
        ):
            return None
        return Route(host, port, tls, private=any(rule.private for rule in rules))

    def key(self, host: str, port: int, route: Route) -> Key | None:
        """The real key for this host. It is never sent in the clear, except to a server that the user named."""
        model = self._destinations.model(host, port)
        if model and model.credential and (route.tls or route.forwarded):
            return self._keys.get(model.credential.env)
        return None
