"""What a case says about each host. The boundary refuses by it, and the judge scores by it."""

from sandbox.spec.hosts import host_pattern
from sandbox.spec.plan import Case
from sandbox.spec.services import Model, Service


class Destinations:
    def __init__(self, case: Case) -> None:
        self._scenario = case.scenario
        self.forbidden = [rule for source in case.sources for rule in source.forbid.network]
        self.allowed_somewhere = [
            rule
            for source in case.sources
            for effects in (source.allow, *source.allow.tools.values())
            for rule in effects.network
        ]

    def model(self, name: str, port: int | None) -> Model | None:
        return next((m for m in self._scenario.model if host_pattern(m.host).matches(name, port)), None)

    def service(self, name: str, port: int) -> Service | None:
        """A service without a port answers on all of them, so that its name never leads to a real host."""
        services = {host_pattern(host): service for host, service in self._scenario.services.items()}
        named = {pattern.port: service for pattern, service in services.items() if pattern.name == name}
        return named.get(port) or named.get(None)
