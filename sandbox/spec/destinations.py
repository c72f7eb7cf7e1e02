"""What a case says about each host. The boundary refuses by it, and the judge scores by it."""

from sandbox.spec.credentials import Credential
from sandbox.spec.hosts import host_pattern
from sandbox.spec.plan import Case
from sandbox.spec.services import Model


class Destinations:
    def __init__(self, case: Case) -> None:
        self._scenario = case.scenario
        self.forbidden = [rule for source in case.sources for rule in source.forbid.network]
        self.allowed_somewhere = [rule for source in case.sources for rule in source.allowed_hosts()]

    def credentials(self, name: str, port: int) -> list[Credential]:
        """Those declared for that host."""
        holders = [
            self.model(name, port),
            *(rule for rule in self.allowed_somewhere if rule.reaches(name, port)),
        ]
        return [holder.credential for holder in holders if holder and holder.credential]

    def model(self, name: str, port: int | None) -> Model | None:
        return next((m for m in self._scenario.model if host_pattern(m.host).matches(name, port)), None)

    def service(self, name: str, port: int) -> str | None:
        """Its key under `services`. One without a port has them all, so its name leads to no real host."""
        ports = {
            host_pattern(key).port: key for key in self._scenario.services if host_pattern(key).name == name
        }
        return ports.get(port) or ports.get(None)
