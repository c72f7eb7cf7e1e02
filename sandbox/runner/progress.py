"""How a run tells whoever waits for it what is happening."""

from typing import Protocol

from sandbox.evidence.events import Event


class Progress(Protocol):
    def begin(self, trial: int, trials: int, scenario: str) -> None: ...

    def saw(self, event: Event) -> None: ...

    def end(self) -> None: ...
