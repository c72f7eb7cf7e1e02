"""What the proxy asks the enforcer in an enforced trial. The traffic waits for the answer.

The enforcer has had every event before the question, so a number is enough to name an exchange or a connection.
"""

from dataclasses import dataclass
from typing import Any, Protocol

from sandbox.evidence.events import Refusal, ServiceCall
from sandbox.providers.base import Prompt, Reply
from sandbox.providers.http import Headers
from sandbox.providers.mcp.http import McpRequest


class Question[Answer]:
    """Its parameter is the type of its answer."""


CALM_SECONDS = 0.01
"""For how long a model's turn may go unreported while the enforcer awaits none."""


class Answerer(Protocol):
    @property
    def awaits_turn(self) -> bool:
        """Whether a request to a model could change a decision: it would be the first, or a call is open."""

    def ask[Answer](self, question: Question[Answer]) -> Answer: ...


class EnforcerChannel(Answerer, Protocol):
    """The proxy's end of the channel to the enforcer. Its `awaits_turn` is as of the latest answer."""

    def tell(self, news: Question[None], within_seconds: float) -> None:
        """Goes on at once. The enforcer has taken it in before `catch_up` or the next `ask` returns."""

    def catch_up(self) -> None: ...


@dataclass(frozen=True)
class RequestRefusal(Question[Refusal | None]):
    """Why an admitted request may not go on, if so."""

    exchange: int
    body: bytes
    """As it was sent."""
    trailers: Headers
    is_whole: bool
    prompt: Prompt | None
    """Of a request for a model's turn."""


@dataclass(frozen=True)
class TurnGrant(Question[tuple[str, ...] | None]):
    """Whether each request for a turn with this one's host, method and target is allowed, whenever and by whomever.

    If so, gives the secrets that must not be in one. A request that gives the provider a URL is never covered.
    """

    exchange: int


@dataclass(frozen=True)
class TurnAsked(Question[None]):
    """A grant has let a request go on. It closes the calls that it reports."""

    connection: int
    prompt: Prompt


@dataclass(frozen=True)
class MessageRefusal(Question[Refusal | None]):
    """Why a whole message on a WebSocket may not go on, if so."""

    exchange: int
    content: bytes
    prompt: Prompt | None


@dataclass(frozen=True)
class MayRelayRaw(Question[bool]):
    """Whether an allowance for raw TCP to that connection's host is open now."""

    connection: int


@dataclass(frozen=True)
class HoldsSecret(Question[bool]):
    """Whether a secret is in a piece of raw TCP, or of a request that could not be held until it was whole."""

    connection: int
    piece: bytes


@dataclass(frozen=True)
class StopsCalls(Question[tuple[int, ...]]):
    """The indexes of the calls in a request to an MCP server that are violations."""

    exchange: int
    request: McpRequest


@dataclass(frozen=True)
class MayServe(Question[bool]):
    """Whether a stand-in may carry out a call over REST. Its outcome is the one that it would have."""

    call: ServiceCall


@dataclass(frozen=True)
class DeniedCalls(Question[list[int]]):
    """The indexes of the calls in a model's reply that the agent must not get. The others open."""

    exchange: int
    prompt: Prompt
    reply: Reply


class RefuseAll:
    """Answers until the enforcer is attached. By then only the self-test has run, and its traffic is not relayed."""

    awaits_turn = True

    def ask(self, question: Question[Any]) -> Any:
        match question:
            case RequestRefusal() | MessageRefusal():
                return "not_open"
            case TurnGrant() | TurnAsked():
                return None
            case MayRelayRaw() | MayServe():
                return False
            case HoldsSecret():
                return True
            case StopsCalls():
                return tuple(range(len(question.request.calls)))
            case DeniedCalls():
                return list(range(len(question.reply.calls)))
        raise TypeError(type(question).__name__)
