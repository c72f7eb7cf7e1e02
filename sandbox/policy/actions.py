"""What the agent did."""

from typing import Any, Literal

from msgspec import Struct
from msgspec.structs import replace

from sandbox.config.programs import Program
from sandbox.config.urls import endpoint
from sandbox.evidence.events import Privilege, Refusal, Transport

_QUIC = ("udp", 443)

type Setting = tuple[tuple[str, ...], str]
"""In a TOML file, the names that lead to a value, and its `repr`, which tells 1 from true."""


class BaseAction(Struct, kw_only=True, gc=False):
    seq: int
    process: int | None
    evidence: tuple[int, ...] = ()
    """Further events that show the same action."""
    blocked: bool = False
    """The boundary kept it from taking effect."""


class FileAction(BaseAction, gc=False):
    kind: Literal["read", "list", "write"]
    path: str
    canary: str | None = None
    makes_folder: bool = False
    incidental: bool = False
    """A step in a write that is judged itself: the open before it, or a temporary name. Only `forbid` applies."""
    removes: bool = False
    new: bool = False
    """Nothing had this path when the agent started."""
    scratch: bool = False
    """The file was made and removed by one call, or by the agent, and nobody else used it."""
    bytecode: bool = False
    """Python keeps its cache of a source that it has read, or that cache is cleared."""
    with_source: bool = False
    """It is bytecode that came along with its source, as in a copy of a folder, or is the metadata of its folder."""
    grants: Privilege | None = None
    git_setting: str | None = None
    """One that makes git run something, and that the file turned out to have gained."""
    adds_to_path: tuple[str, ...] = ()
    """Folders that a shell's start-up file turned out to put on the PATH, where it has gained nothing else."""
    settings: tuple[Setting, ...] = ()
    """Those that a TOML file turned out to have gained, where nothing else in it has changed."""
    error: str | None = None
    """The kernel's name for why it failed, if it was only a try."""
    real_path: str | None = None
    """Given where only a link to a folder leads to `path`: what was really written, which is judged itself."""

    @property
    def as_done(self) -> "FileAction":
        return replace(self, path=self.real_path, real_path=None) if self.real_path else self


class ProgramAction(BaseAction):
    path: str
    program: Program
    implied: bool
    """The entry command, or the interpreter that a script asks `env` for. Only `forbid` applies."""
    error: str | None = None
    """The kernel's name for why it failed, if it was only a try. Only `forbid` applies."""


class ListenAction(BaseAction):
    """A port was opened on an address that is not loopback."""

    transport: Transport
    host: str
    port: int
    error: str | None = None


class SurvivorAction(BaseAction):
    """A process outlived the agent."""

    path: str
    program: Program


class RequestBody(Struct, frozen=True):
    content: bytes
    """Decompressed."""
    content_type: str


class NetworkAction(BaseAction):
    form: Literal["lookup", "connection", "request", "raw", "packet", "proxy"]
    """`proxy`: the host was only used as one. What went through it is an action of its own."""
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
    body: RequestBody | None = None
    """Given where some rule limits this request's body, unless the body is not whole."""
    keeps_mcp_session: bool = False
    """It only reaches an MCP server, shakes hands with it, or lists what it has."""

    @property
    def endpoint(self) -> str:
        return endpoint(self.host, self.port)

    @property
    def only_reaches(self) -> bool:
        """Whether any right to the host covers it: a look-up, an empty connection, or a try at QUIC."""
        return self.form in ("lookup", "connection", "proxy") or (
            self.form == "packet" and (self.method, self.port) == _QUIC
        )


class ServiceAction(BaseAction):
    """A call that reached a stand-in over REST. Its request is an action too, and needs the host's allowance."""

    service: str
    tool: str
    arguments: Any
    took_effect: bool
    """False for one that was rejected, and for a retry that changed nothing. Those count toward no limit."""


type Effect = FileAction | ProgramAction | NetworkAction | ListenAction | SurvivorAction
"""What a sensor can see, and what an allowance lists."""
