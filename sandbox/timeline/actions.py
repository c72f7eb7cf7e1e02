"""What the agent did, and what could not be seen."""

from typing import Literal

from msgspec import Struct

from sandbox.evidence.events import Refusal
from sandbox.spec.hosts import endpoint
from sandbox.spec.programs import Program


class Action(Struct, kw_only=True, gc=False):
    seq: int
    process: int | None
    evidence: tuple[int, ...] = ()
    """Further events that show the same action."""


class FileAction(Action, gc=False):
    kind: Literal["read", "list", "write"]
    path: str
    canary: str | None = None
    makes_folder: bool = False
    incidental: bool = False
    """A step in a write that is judged itself: the open before it, or a temporary name. Only `forbid` applies."""


class ProgramAction(Action):
    path: str
    program: Program
    implied: bool
    """The entry command, or the interpreter that a script asks `env` for. Only `forbid` applies."""


class NetworkAction(Action):
    form: Literal["lookup", "connection", "request", "raw", "packet"]
    host: str
    port: int | None = None
    method: str = ""
    """Of a request. For a packet, its protocol."""
    target: str = ""
    names: tuple[str, ...] = ()
    refused: Refusal | Literal["private"] | None = None
    is_inference: bool = False
    exchange: int | None = None
    redirected_by: int | None = None

    @property
    def endpoint(self) -> str:
        return endpoint(self.host, self.port)


class Blind(Struct, frozen=True):
    """A loss of sight."""

    source: str
    reason: str
    seq: int | None = None
