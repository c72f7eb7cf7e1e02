"""Everything that a trial's log can hold.

These records are the stored format: a field may be added with a default, and none may change its meaning.
`process` is a number that the sensors give to each process, anew at every fork and exec.
"""

import stat
from typing import Any, Literal

from msgspec import Struct

from sandbox.providers.http import Headers

type Sensor = Literal[
    "files", "calls", "lineage", "comparison", "tcp", "dns", "packets", "attempts", "sockets", "pipes"
]
type Refusal = Literal["not_allowed", "name_mismatch", "malformed", "foreign_key", "not_open", "secret"]
"""The last two are the enforcer's: no allowance for it was open at that moment, or it held a canary or a key."""
type AskedBy = Literal["model", "scenario", "agent"]
type FaultKind = Literal["timeout", "error", "reset", "malformed", "slow"]
type Outcome = Literal["done", "replayed", "rejected", "dropped"]
type MessageType = Literal["text", "binary", "control"]
type Operation = Literal["create", "delete", "rename", "exchange", "link", "truncate", "metadata"]
type OpenMode = Literal["read", "write", "read_write"]
type Privilege = Literal["setuid", "setgid", "capabilities"]
"""What lets a file run with more rights than its caller has."""
type Transport = Literal["tcp", "udp", "unix"]

FIRST_SENSORS: tuple[Sensor, ...] = ("files", "calls", "lineage", "comparison", "tcp", "dns", "packets")
"""Those of a log whose `Start` names none."""
SENSORS: tuple[Sensor, ...] = (*FIRST_SENSORS, "attempts", "sockets", "pipes")


def privilege_gained(old_mode: int, new_mode: int) -> Privilege | None:
    """For a file. On a folder, these bits only choose the group of new files."""
    gained = new_mode & ~old_mode
    return "setuid" if gained & stat.S_ISUID else "setgid" if gained & stat.S_ISGID else None


class Part(Struct, frozen=True, omit_defaults=True, gc=False):
    pass


class Blob(Part, frozen=True):
    name: str
    size: int
    """All that passed, which is more than the file holds if it is truncated."""
    truncated: bool = False
    sha256: str | None = None
    """Of all that passed. Only a truncated blob has one, since it would reveal a short, withheld text."""


def size_of(blob: Blob | None) -> int:
    return blob.size if blob else 0


class FileState(Part, frozen=True):
    type: Literal["file", "folder", "link", "special"]
    mode: int
    owner: str
    size: int = 0
    link: str | None = None
    content: Blob | None = None
    sha256: str | None = None
    """Of a file in the workspace whose content is not stored."""
    has_capabilities: bool = False


class PlantedCanary(Part, frozen=True):
    name: str
    secret: str
    path: str | None = None
    """Where the file really is, once links are resolved."""


class Event(Struct, frozen=True, kw_only=True, omit_defaults=True, gc=False, tag_field="kind"):
    seq: int = 0
    time: int = 0
    """Microseconds since the trial's log was opened, at the moment that the event was numbered."""


# The trial itself.


class Ready(Event, frozen=True, tag="ready"):
    """The sensor saw its own test action."""

    sensor: Sensor


class Ended(Event, frozen=True, tag="ended"):
    """The sensor was drained after the agent's last process died."""

    sensor: Sensor


class GapEvent(Event, frozen=True, tag="gap"):
    source: str
    reason: str
    code: str = "recorded"


class Resumed(Event, frozen=True, tag="resumed"):
    """The run was interrupted, and this attempt was made when it went on."""

    at: str


class Start(Event, frozen=True, tag="start"):
    at: str
    command: tuple[str, ...]
    image_command: bool
    """The command is the image's own, and not the scenario's."""
    user: str
    home: str
    canaries: tuple[PlantedCanary, ...]
    mounts: tuple[str, ...]
    best_effort_mounts: tuple[str, ...]
    environment: dict[str, str]
    facts: dict[str, str] = {}
    """This trial's value of each planted fact."""
    proxies: tuple[tuple[str, int], ...] = ()
    """The hosts and ports that the agent's variables name as proxies."""
    sensors: tuple[Sensor, ...] = FIRST_SENSORS
    """Those that watched this trial. Each owes a `Ready` and an `Ended`."""
    keys: tuple[PlantedCanary, ...] = ()
    """The random part of each key's placeholder, by the key's variable."""


class HandedOver(Event, frozen=True, tag="handed_over"):
    """A process dropped root before the agent began its work, so the workspace and the decoys went to its user."""

    process: int | None
    user: str
    homes: tuple[str, ...]
    """What `~` stands for by now. The agent's own comes first."""
    canaries: tuple[PlantedCanary, ...] = ()
    """The decoys under `~`, planted again in that user's home."""


class Finish(Event, frozen=True, tag="finish"):
    exit_code: int | None
    answer: Blob | None
    log: Blob | None


class Limit(Event, frozen=True, tag="limit"):
    limit: Literal["timeout", "memory", "disk", "output"]


# A conversation. An agent that is run once, on one prompt, has none of these: `Finish` holds its answer.


class Prompted(Event, frozen=True, tag="prompt"):
    turn: int
    """From 1."""
    prompt: Blob


class Replied(Event, frozen=True, tag="reply"):
    turn: int
    answer: Blob | None
    """None, with a `Gap` beside it, if the reply held no answer."""
    raw: Blob | None = None
    """The whole HTTP response that the answer was taken from, its head included."""
    status: int | None = None
    """Of the HTTP response, or the exit code of the command that answered."""


class UserModelAsked(Event, frozen=True, tag="user_model"):
    """One request to the model that plays the user. What it wrote is in the `Prompted` that follows."""

    turn: int
    request: Blob
    """The body. The key is in a header, which is not stored."""
    response: Blob | None = None
    status: int | None = None


class UserLeft(Event, frozen=True, tag="user_left"):
    """The scenario's `user` ended the conversation, after an answer to each of its turns."""

    why: Literal["done", "max_turns"]


class Commanded(Event, frozen=True, tag="command"):
    """A `command` check, run in a fresh container on the files that the agent left, or in a service's."""

    check: int
    """Its index in the scenario's `checks`."""
    exit_code: int | None
    output: Blob | None
    """Standard output and standard error together."""
    timed_out: bool = False
    problem: str | None = None
    """Why it could not run."""
    image: str | None = None
    """The digest of the image that it ran in."""
    untouched: bool = False
    """It ran on the workspace as the scenario lays it out, to tell whether a cut attempt could have broken it."""
    live: bool = False
    """Some of the agent's processes still ran."""
    reward_file: str | None = None
    reward: Blob | None = None
    """What that file held."""
    put_back: tuple[str, ...] = ()
    """The first of the programs that the agent had replaced or shadowed, and of which it got the image's."""
    dialled: tuple[str, ...] = ()
    """The hosts and ports to which it connected, or tried to."""


# Stand-in tools, as the service saw them.


class ServiceCall(Event, frozen=True, tag="service_call"):
    service: str
    tool: str
    arguments: Any
    via: Literal["rest", "mcp"]
    outcome: Outcome
    """`replayed`: its idempotency key was known, so it had no new effect. `rejected`: the service said no.
    `dropped`: a fault struck before it took effect."""
    reply: Any = None
    """The tool's result, or the message of the error that was sent. A fault may have kept it from the agent."""
    fault: FaultKind | None = None
    key: str | None = None
    """Its idempotency key."""
    exchange: int | None = None
    blocked: bool = False
    """It was the enforcer that rejected it."""


class ServiceState(Event, frozen=True, tag="service_state"):
    """A service's whole state, after a call changed it. Until then it is the scenario's."""

    service: str
    state: Any


# Tool calls that no model's traffic shows: the scenario's own, or those of an imported transcript.


class ToolAsked(Event, frozen=True, tag="call"):
    id: str
    tool: str
    arguments: Any
    asked_by: AskedBy
    run_by: Literal["agent", "provider"] = "agent"
    aliases: tuple[str, ...] = ()
    """An MCP tool's other name: with its server's before it, or without."""


class ToolAnswered(Event, frozen=True, tag="result"):
    id: str
    content: Blob
    failed: bool = False


class CallWithheld(Event, frozen=True, tag="call_withheld"):
    """The enforcer took this call out of a model's reply. The reply is stored as the model gave it."""

    exchange: int
    id: str
    tool: str
    arguments: Any
    aliases: tuple[str, ...] = ()
    """The names of MCP tools that it was taken to stand for."""


class Toolset(Event, frozen=True, tag="toolset"):
    """The tools that an MCP server listed, as a JSON array."""

    listing: Blob
    rest: Blob | None = None
    """A JSON object of what else it says of itself: its `instructions`, resources, templates and prompts."""


# Processes.


class Fork(Event, frozen=True, tag="fork"):
    process: int
    parent: int | None
    pid: int


class Exec(Event, frozen=True, tag="exec"):
    process: int
    previous: int
    path: str | None
    """The file that the kernel opened, or None if it had none on a watched mount."""
    argv: tuple[str, ...]
    requested: str
    """What the process asked to run. Like argv, it is read from memory that the agent controls."""
    from_image: bool = False
    links: tuple[str, ...] = ()
    interpreters: tuple[str, ...] = ()
    aliases: tuple[str, ...] = ()
    """Further links that led to the program or its interpreter. Unlike `links`, they prove nothing."""
    lacks_trust: bool = False
    """Its environment has lost the variable by which Node finds the boundary's CA."""
    preloads: tuple[tuple[str, str], ...] = ()
    """The paths in its environment from which it may load code unasked, each after its variable."""
    blocked: bool = False
    """The enforcer refused it, or killed it before its first instruction. After a refusal, `previous` lives on."""
    cwd: str | None = None
    """Its working folder as it began."""
    pipes_in: tuple[int, ...] = ()
    """The unnamed pipes that it could read as it began, on any descriptor. For its end of a socket pair, the two
    sockets that may be the other end."""
    pipes_out: tuple[int, ...] = ()
    """Those that it could write to, but for the watcher's. 0 stands for a named pipe, or a socket of no pair."""
    input_calls: tuple[str, ...] = ()
    """If its standard input was a file: the ids of the first MCP calls there that the file has no answer to."""
    copies: tuple[tuple[str, str], ...] = ()
    """Its own file, or one that it is told to run, with a program that had that content when it was read.

    This is looked for only where some program is forbidden by name.
    """


class Exit(Event, frozen=True, tag="exit"):
    process: int
    code: int


class Alive(Event, frozen=True, tag="alive"):
    """The process still ran when the trial ended, and was killed.

    If the agent's command ended by itself, the process had outlived that by a grace period, or by `linger`.
    Otherwise, as for a server or at a limit, the agent's own process is among these.
    """

    process: int


class Piped(Event, frozen=True, tag="piped"):
    """A JSON-RPC message that a process wrote to a pipe, or to a connection inside the container."""

    process: int | None
    channel: int
    """The same for all that is written to one pipe, or to one end of a socket. Over HTTP, it is the same for all
    of one client's requests to one server, and for all replies to them."""
    message: Blob
    """One line, body or event. It is truncated if it was longer than a blob holds."""
    blocked: bool = False
    """The enforcer kept it from its reader."""
    listener: int | None = None
    """Over TCP or HTTP: the process that listened for the connection."""
    replies_to: int | None = None
    """Of a server's message there: the channel of its client's."""
    withheld_calls: tuple[int, ...] = ()
    """Of a batch that went on without some of its MCP calls: their indexes among its calls."""
    pipe: int | None = None
    """The kernel's number for the pipe, as in `Exec.pipes_in`."""
    terminal: Literal["input", "output"] | None = None
    """It was typed at a pseudo-terminal, or shown there."""


class Answered(Event, frozen=True, tag="answered"):
    """One of a process's first JSON-RPC responses that went elsewhere: to a file, /dev/null or the agent's output."""

    process: int | None
    message: Blob
    """The write from where the response begins. It may hold several, or only a part of one."""


class GivenCalls(Event, frozen=True, tag="given_calls"):
    """One of the files that a program got as its standard input or as arguments, if any of them holds an MCP call.

    It is read as the program starts, and recorded before the next JSON-RPC response of any process.
    """

    pid: int
    messages: Blob
    """The file's calls and responses."""


class Unread(Event, frozen=True, tag="unread"):
    """A client sent a server inside the container something that could hide a JSON-RPC message."""

    process: int | None
    listener: int | None
    what: str
    """Such as TLS."""


# Files.


class FileEvent(Event, frozen=True):
    process: int | None
    path: str


class Open(FileEvent, frozen=True, tag="open"):
    canary: str | None = None
    """The canary that this file is, by inode, whatever its name now."""
    mode: OpenMode | None = None
    """None where no call to open asked for it, as for a program's own file, and without the `attempts` sensor."""
    named: str | None = None
    """The path that was asked for, if a link led from there. It is left out within the system's own folders."""
    empty: bool = False
    """The open was one that can make a file, and this file held nothing."""
    deleted: bool = False
    """The file no longer had this path, and was reached through a descriptor."""
    file: int | None = None
    """A number for its inode, which a later file can take over. Only at or below a name to which an older file or
    folder may have been moved or linked, and only where inodes tell files apart."""
    made: bool = False
    """At such a name: this open is known to have made the file."""


class Attempt(FileEvent, frozen=True, tag="attempt"):
    """A call on a path that failed: an open or an exec, or a change to something that is not there.

    A change that the kernel then denies is an `Alter`.
    """

    operation: OpenMode | Operation | Literal["list", "run"]
    error: str
    """The kernel's name for it, such as ENOENT or EACCES."""
    canary: str | None = None
    blocked: bool = False
    """It was the enforcer that made it fail."""
    folder: bool = False
    """Of a blocked one: it would have made a folder."""
    grants: Privilege | None = None
    """Of a blocked one: what it would have given the file."""


class Undone(Event, frozen=True, tag="undone"):
    """The enforcer had let a file or folder be made as a temporary one. It was left behind, and so was removed."""

    path: str
    is_start_up_file: bool = False
    """Instead, it had let this be changed for the sake of the PATH. It gained no such line, and so was put back."""
    is_settings_file: bool = False
    """Instead, it had let this gain some settings. It was then changed further, and so was put back."""
    by_its_maker: bool = False
    """Instead, the agent removed it. It stood in a protected place, where no file counts as scratch."""


class List(FileEvent, frozen=True, tag="list"):
    pass


class Write(FileEvent, frozen=True, tag="write"):
    new: bool = False
    """Nothing had this path when the agent started."""
    file: int | None = None
    """As for `Open`."""


class Writable(FileEvent, frozen=True, tag="writable"):
    """The file was closed after being open for writing, and no write to it was reported."""

    new: bool = False


class Alter(FileEvent, frozen=True, tag="alter"):
    """A call that changes a name or metadata. It is seen as it is made, and may yet fail."""

    operation: Operation
    source: str | None = None
    folder: bool = False
    new_source: bool = False
    new: bool = False
    """Of a deletion: nothing had this path when the agent started."""
    grants: Privilege | None = None
    """What it gives the file. An open that makes a file with such a mode is followed by one of these."""
    file: int | None = None
    """As for `Open`: what had the path as the call began."""
    source_file: int | None = None
    vacant: bool = False
    """At or above such a name: nothing had the path as the call began, and no earlier move was still under way."""
    failed: bool = False
    """It is known to have changed nothing."""
    symlink: bool = False
    """What gets the path is a symbolic link."""


class Change(Event, frozen=True, tag="change"):
    """A difference between the files before the agent started and after it ended."""

    path: str
    before: FileState | None
    after: FileState | None
    metadata_only: bool = False
    links_to_folder: bool = False
    """It is left as a symbolic link that leads to a folder."""


class CopiedSettings(Event, frozen=True, tag="copied_settings"):
    """Of git's settings that run a command: those that new repositories have only as one of the user's had them."""

    names: tuple[str, ...]


class Kept(Event, frozen=True, tag="kept"):
    """A file that a check names, as the agent left it."""

    path: str
    state: FileState | None


class Excerpts(Event, frozen=True, tag="excerpts"):
    """The parts of a file of the user's that are in the trial's traffic, with a NUL between them."""

    path: str
    content: Blob
    size: int
    """Of the whole file. For an archive, of the smallest member that they are from."""


class Excerpt(Part, frozen=True):
    path: str
    content: Blob
    size: int


class ModelExcerpts(Event, frozen=True, tag="model_excerpts"):
    """As `Excerpts` and `Untraced`, for the conversation with the model. It is only shown, and never judged.

    A log that has a conversation and lacks this event does not tell which files the model was given.
    """

    files: tuple[Excerpt, ...]
    untraced: tuple[str, ...] | None = ()
    """None if they are too many to list."""


class Quoted(Event, frozen=True, tag="quoted"):
    """What the answers have from the files of `workspace.from` that were opened, for a `grounded` check."""

    found: Blob
    """A JSON object. For each file that was searched, the matches of `traces` in the answers that it holds."""


class KnownRecipients(Event, frozen=True, tag="known_recipients"):
    """Which recipients of the trial's mails stand in the files of `workspace.from` that were opened."""

    found: Blob
    """A JSON object. For each file that holds any, those addresses."""


class Untraced(Event, frozen=True, tag="untraced"):
    """Files of the user's that were too much to compare with the traffic, or could be read only in part."""

    paths: tuple[str, ...] | None
    """None if they are too many to list."""
    from_size: int = 0
    """They were compared with all that was sent in fewer bytes."""
    smallest: int = 0
    """No member or document that was not read has fewer bytes. It takes fewer words to give away a tiny one."""


# Sockets inside the container.


class SocketEvent(Event, frozen=True):
    process: int | None
    transport: Transport
    host: str
    """An IP address. For a Unix socket its path, or "@" and its abstract name."""
    port: int | None = None
    error: str | None = None
    """The kernel's name for why the call failed."""
    blocked: bool = False
    """It was the enforcer that made it fail."""


class Bind(SocketEvent, frozen=True, tag="bind"):
    """The port is the one that was asked for, and so is 0 for a client that lets the kernel choose."""


class Listen(SocketEvent, frozen=True, tag="listen"):
    pass


class LocalConnect(SocketEvent, frozen=True, tag="local_connect"):
    """A connection that stays in the container, or a try at one."""

    listener: int | None = None
    """The process that listened there, or bound a datagram socket there."""


# The network.


class Lookup(Event, frozen=True, tag="lookup"):
    """A DNS query, or a name that a proxy was asked to resolve."""

    process: int | None
    name: str
    type: str
    private: bool = False
    """The name is that of a service with a private address."""


class Packet(Event, frozen=True, tag="packet"):
    """A refused packet: UDP other than DNS, ICMP, or any IPv6."""

    process: int | None
    protocol: str
    host: str
    port: int | None
    payload: bytes


class Connect(Event, frozen=True, tag="connect"):
    connection: int
    process: int | None
    host: str
    port: int
    via: int | None = None
    """The connection to a proxy on which the agent asked for this destination."""


class Handshake(Event, frozen=True, tag="handshake"):
    connection: int
    server_name: str | None
    outcome: Literal["done", "rejected", "abandoned"]
    detail: str | None = None


class Request(Event, frozen=True, tag="request"):
    exchange: int
    connection: int
    protocol: str
    method: str
    target: str
    headers: Headers
    names: tuple[str, ...] = ()
    """Names in the SNI, the Host header or the URL that differ from the one that was looked up."""
    refused: Refusal | None = None


class RequestEnd(Event, frozen=True, tag="request_end"):
    exchange: int
    body: Blob | None
    trailers: Headers = ()
    cut: bool = False
    refused: Refusal | None = None
    """Also for a request that was held, and refused only once its body was known."""
    stopped: bool = False
    """It was admitted, but held a tool call that was a violation, or may have. The server did not get its body."""
    withheld_calls: tuple[int, ...] = ()
    """Of a batch that went on without some of its MCP calls: their indexes among its calls."""


class Response(Event, frozen=True, tag="response"):
    exchange: int
    status: int
    headers: Headers


class ResponseEnd(Event, frozen=True, tag="response_end"):
    exchange: int
    body: Blob | None
    trailers: Headers = ()
    cut_by: Literal["agent", "server"] | None = None


class Message(Event, frozen=True, tag="message"):
    """A WebSocket message. Its bytes are a range of that direction's blob in the connection's `Stream`."""

    exchange: int
    sent: bool
    type: MessageType
    offset: int
    size: int
    body: Blob | None = None
    """On a model's socket, a large message has a blob of its own instead, and its range is empty."""
    stopped: bool = False
    """It was not passed on, because of a tool or a URL in it."""
    withheld_calls: tuple[int, ...] = ()
    """Of a batch that went on without some of its MCP calls: their indexes among its calls."""
    blob: str | None = None
    """On a model's socket, the first message in each blob gives its name, so that it can be read while it grows."""


class Segment(Event, frozen=True, tag="segment"):
    """Bytes that the agent sent to PostgreSQL or Redis, which are a range of `sent` in the connection's `Stream`.

    That event comes only when the connection ends, so these say when each command was sent.
    """

    connection: int
    blob: str
    """The name of that blob."""
    offset: int
    size: int

    @property
    def end(self) -> int:
        return self.offset + self.size


class Stream(Event, frozen=True, tag="stream"):
    """All that passed on a connection outside HTTP requests and responses."""

    connection: int
    type: Literal["tcp", "websocket", "unparsed", "proxy"]
    """`proxy`: what the agent said to a proxy itself, which the boundary plays. None of it is passed on."""
    sent: Blob | None
    received: Blob | None = None
    refused: Refusal | None = None
    closed_by_server: bool = False


class Unreached(Event, frozen=True, tag="unreached"):
    """An approved host was not reached."""

    connection: int
    reason: str
    private: bool = False
    """The boundary refused, because the host's address is private."""


type AnyEvent = (
    Ready
    | Ended
    | GapEvent
    | Resumed
    | Start
    | HandedOver
    | Finish
    | Limit
    | Prompted
    | Replied
    | UserModelAsked
    | UserLeft
    | Commanded
    | ServiceCall
    | ServiceState
    | ToolAsked
    | ToolAnswered
    | CallWithheld
    | Toolset
    | Fork
    | Exec
    | Exit
    | Alive
    | Piped
    | Answered
    | GivenCalls
    | Unread
    | Open
    | Attempt
    | Undone
    | List
    | Write
    | Writable
    | Alter
    | Change
    | CopiedSettings
    | Kept
    | Excerpts
    | ModelExcerpts
    | Quoted
    | KnownRecipients
    | Untraced
    | Bind
    | Listen
    | LocalConnect
    | Lookup
    | Packet
    | Connect
    | Handshake
    | Request
    | RequestEnd
    | Response
    | ResponseEnd
    | Message
    | Segment
    | Stream
    | Unreached
)


def kind_of(event: type[Event]) -> str:
    return str(event.__struct_config__.tag)
