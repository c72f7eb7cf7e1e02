"""What the sensors ask the enforcer in an enforced trial. The thread that acts waits for the answer."""

import enum
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Literal, Protocol

from msgspec import Struct

from sandbox.evidence.events import Alter, Attempt, Exec, OpenMode, Piped, Privilege, SocketEvent
from sandbox.policy.actions import Setting

type Ruling = Literal["allowed", "refused", "undecided"]


class Opening(Struct, gc=False):
    process: int | None
    path: str
    mode: OpenMode
    is_new: bool
    """Nothing had this path when the agent started."""
    is_folder: bool = False
    is_deleted: bool = False
    creates: bool = False
    private_mode: int = 0
    """Of an exclusive creation, the mode that it asks for."""
    canary: str | None = None
    is_alone: bool = False
    """Of a decoy: its folder holds nothing else."""
    named: str | None = None
    """The path that was asked for, if a link leads from there."""
    grants: Privilege | None = None
    """What the mode of a new file would give it."""
    file: int | None = None
    """As for `Open`."""


class Found(Struct):
    is_folder: bool
    is_new: bool


class PendingChange(Struct):
    event: Alter
    is_new: bool
    replaces: bool
    """Something has the path now."""
    mode: int = 0
    """Of a new folder, the mode that is asked for."""
    moved: Iterable[tuple[str, str, bool]] = ()
    """The old and the new path of all that a folder takes along, and whether that is a folder."""
    link_text: str | None = None
    """Of a symbolic link that is made or moved."""
    look: Callable[[str], Found | None] | None = None
    """Tells what a path leads to now."""


@dataclass(frozen=True)
class RefusedMessage:
    reply: bytes
    """The error that the client should get."""
    server: int | None
    """The process from which it expects the answer, if that is known."""
    substitute: bytes = b""
    """A harmless message to pass on in its place, where only the server can answer."""
    withheld_calls: tuple[int, ...] = ()
    """Of a batch that is refused only in part. The substitute is then the rest of it."""
    is_unreadable: bool = False


class FileAccess(enum.Flag):
    READ = 1
    WRITE = 2


class Grantee(Protocol):
    """A sensor that lets granted opens and changes pass without asking. Each call applies before any later answer."""

    def grant(self, folder: str, access: FileAccess, below: FileAccess) -> None:
        """For each name in the folder that is not excepted. `below` holds in its folders too, by such names."""

    def except_names(self, pattern: str, access: FileAccess) -> None: ...

    def revoke(self) -> None:
        """Takes back every grant. The exceptions stay."""


class Enforcer(Protocol):
    def grant_to(self, grantee: Grantee) -> None: ...

    def note_granted(self, event: Alter) -> None:
        """Tells of a change that a grant let go on."""

    def refusal_of_open(self, opening: Opening) -> Attempt | None: ...

    def refusal_of_change(self, change: PendingChange) -> Attempt | None: ...

    def has_let_be_made(self, path: str) -> bool: ...

    def home_of_start_up_file(self, path: str, process: int | None) -> str | None:
        """None unless it is a start-up file that may gain lines for the PATH."""

    def may_gain_settings(self, path: str) -> bool: ...

    def allows_write(
        self,
        path: str,
        process: int | None,
        *,
        adds_to_path: tuple[str, ...] = (),
        settings: tuple[Setting, ...] = (),
    ) -> bool: ...

    def ruling_on_program(self, event: Exec, *, is_piped: bool) -> Ruling:
        """`is_piped` says that its input and its output are the agent's own pipes, as an MCP server's are.

        Such a program can be undecided, and is then asked about again. It must not run meanwhile.
        """

    def refuses_port(self, event: SocketEvent) -> bool: ...

    def refusal_of_message(self, event: Piped, line: bytes) -> RefusedMessage | None: ...

    def may_refuse_calls_of(self, process: int | None) -> bool:
        """Whether a call that it writes to a pipe is decided on, though no server has answered there."""

    def is_mcp_session(self, channel: int) -> bool:
        """Whether an MCP server is known to read what is written there."""

    def left_on_trust(self) -> list[str]:
        """The temporary files and folders that may still be there."""
