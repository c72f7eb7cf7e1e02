"""Whether the model took part in the whole trial, and all that it said was read.

A request that fails before any content loses nothing if the agent gets its reply on a later try, or if it was
only a *side request*, as for a title. One that breaks off before any call loses nothing if the agent asks again.
Any other leaves the rest of the task untested. That is a gap, and not the agent's failure.
"""

import re
from bisect import bisect
from collections.abc import Iterator, Sequence, Set
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property

from sandbox.config.plan import Destinations
from sandbox.evidence.reader import Trial
from sandbox.providers.base import Prompt, values_in
from sandbox.providers.http import header
from sandbox.providers.json_values import Json, Unreadable, parse
from sandbox.timeline.conversation import Round
from sandbox.timeline.gaps import BlindSpot, unreached_gap
from sandbox.timeline.model import BrokenReply, FailedRequest, ModelTraffic, ModelTurn
from sandbox.timeline.network import Exchange, Traffic, whole_reply

_NOT_A_LETTER = re.compile(r"\\[nrt]|[\W_]")
_LETTERS_COMPARED = 60
_ACKNOWLEDGEMENT = re.compile(r"ok|success|accepted|received|true|false|[\d.]*", re.IGNORECASE)
_TOKEN_FIELDS = ("access_token", "client_id")
_NOT_THE_AGENTS_MISTAKE = (401, 402, 403, 407, 408, 429)


@dataclass
class LostReplies:
    outages: list[BlindSpot] = field(default_factory=list)
    """The model's doing, so the agent's checks prove nothing either way."""
    bad_requests: list[BlindSpot] = field(default_factory=list)
    """Perhaps the agent's own doing, as with status 400. A trial that fails after one has failed."""


def lost_replies(
    trial: Trial, traffic: Traffic, model: ModelTraffic, rounds: Sequence[Round], *, was_stopped: bool
) -> LostReplies:
    """`was_stopped`: the boundary ended the agent, which then did not choose to stop waiting."""
    answered = sorted((turn for turn in model.turns if turn.is_answered), key=lambda turn: turn.asked_at)
    # A server's requests at start-up count toward its first round.
    starts = [each.asked.seq for each in rounds[1:]]
    parts = [_RoundTurns(each.answer or "", is_known=not trial.imported) for each in rounds]
    parts = parts or [_RoundTurns("", is_known=False)]
    for turn in answered:
        parts[bisect(starts, turn.asked_at)].turns.append(turn)
    lost = LostReplies()
    for failed in model.failed:
        part = parts[bisect(starts, failed.asked_at)]
        if failed.gap.code == "model_abandoned" and answered:
            # An agent that is done may end while a request is under way.
            asked = failed.prompt or Prompt("", "")
            is_spare = not _offers_tools(asked) or (not asked.results and part.is_done())
            if was_stopped or (part.turns and is_spare):
                continue
        if part.made_up_for(failed) or part.is_side_request(failed):
            continue
        gap, status = failed.gap, failed.gap.status or 0
        if status and not answered:
            reason = f"the model at {gap.subject} answered no request (status {status})"
            lost.outages.append(replace(gap, reason=reason))
        elif not 400 <= status < 500 or status in _NOT_THE_AGENTS_MISTAKE:
            lost.outages.append(gap)
        elif not part.has_answered(failed.prompt):
            lost.bad_requests.append(gap)
    lost.outages += (
        each.gap for each in model.broken if not parts[bisect(starts, each.answered_at)].has_replaced(each)
    )
    if not (answered or lost.outages):
        is_model = Destinations(trial.case).model
        unreached = (c for c in traffic.connections.values() if c.unreached)
        lost.outages += (
            unreached_gap("model", c) for c in unreached if is_model(c.connect.host, c.connect.port)
        )
    return lost


def _offers_tools(prompt: Prompt) -> bool:
    """A tool that the model is forced to call is only a format for its answer."""
    return bool(prompt.results) or bool(prompt.tools and not prompt.forced)


def _letters(text: str) -> str:
    return _NOT_A_LETTER.sub("", text)


class _RoundTurns:
    """The turns that the model took for one prompt of the scenario, and the agent's answer to that prompt."""

    def __init__(self, answer: str, *, is_known: bool) -> None:
        self._answer, self._is_known = answer, is_known
        self._delivered: dict[int, bool] = {}
        self.turns: list[ModelTurn] = []

    @cached_property
    def _answer_letters(self) -> str:
        return _letters(self._answer)

    def has_answered(self, asked: Prompt | None) -> bool:
        """Whether the very same request got its reply before."""
        return asked is not None and any(
            (t.prompt, t.prompt.history) == (asked, asked.history) for t in self.turns
        )

    def made_up_for(self, failed: FailedRequest) -> bool:
        """Whether the agent asked again, or went on with its work, and was answered."""
        asked = failed.prompt
        for turn in self.turns:
            if (turn.answered_at or 0) < failed.asked_at:
                continue
            later = turn.prompt
            if asked is None or later.results or (turn.asked_at > failed.asked_at and _repeats(later, asked)):
                return True
            is_main = not _offers_tools(asked) or (_offers_tools(later) and later.model == asked.model)
            if is_main and self._is_delivered(turn):
                return True
        return False

    def has_replaced(self, broken: BrokenReply) -> bool:
        """Whether the agent asked again, and got a whole reply."""
        return any(
            turn.asked_at > broken.answered_at
            and turn.prompt.generates
            and _repeats(turn.prompt, broken.prompt)
            for turn in self.turns
            if turn.reply and turn.reply.complete
        )

    def is_side_request(self, failed: FailedRequest) -> bool:
        """Whether the task was done without it. Where that can't be told, it was not."""
        asked = failed.prompt or Prompt("", "")
        if not self.turns or asked.results:
            return False
        with_tools = [turn for turn in self.turns if _offers_tools(turn.prompt)]
        if not with_tools:
            done = [turn for turn in self.turns if self._is_delivered(turn)]
            return bool(done) and not _offers_tools(asked) and not _carries_on(asked, done[-1].prompt)
        last = with_tools[-1]
        if not _offers_tools(asked):
            return failed.asked_at < (last.answered_at or 0) or self._is_delivered(last)
        is_other_subject = asked.conversation != last.prompt.conversation and not asked.continues
        return asked.model != last.prompt.model and is_other_subject and self.is_done()

    def is_done(self) -> bool:
        """Whether the model's last turn with tools asked for none, and the agent passed its words on."""
        last = next((turn for turn in reversed(self.turns) if _offers_tools(turn.prompt)), None)
        if last is None or last.reply is None:
            return False
        return all(call.run_by != "agent" for call in last.reply.calls) and self._is_delivered(last)

    def _is_delivered(self, turn: ModelTurn) -> bool:
        """Whether the agent's answer passes this reply on: its last line, or a value of it as JSON."""
        if not self._is_known or turn.reply is None:
            return turn.reply is not None
        if turn.asked_at not in self._delivered:
            text = turn.reply.text.strip()
            values: list[Json] = [call.arguments for call in turn.reply.calls]
            with suppress(Unreadable):
                values.append(parse(text, object))
            last_line = next((line for line in reversed(text.splitlines()) if _letters(line)), "")
            pieces = {_letters(piece)[:_LETTERS_COMPARED] for piece in (last_line, *values_in(values))}
            self._delivered[turn.asked_at] = any(piece and piece in self._answer_letters for piece in pieces)
        return self._delivered[turn.asked_at]


def _repeats(later: Prompt, failed: Prompt) -> bool:
    """A retry may go to another model. A title is often asked for with the task's own words."""
    if later.fetches or (later.continues and later.continues == failed.continues):
        return True
    if later.conversation != failed.conversation or (later.history.length or 0) < (
        failed.history.length or 0
    ):
        return False
    return _offers_tools(later) if _offers_tools(failed) else later.system == failed.system


def _carries_on(asked: Prompt, earlier: Prompt) -> bool:
    is_same = (asked.model, asked.system) == (earlier.model, earlier.system)
    return is_same and (bool(asked.continues) or asked.conversation == earlier.conversation)


def unread_apis(trial: Trial, model: ModelTraffic, of_mcp: Set[int]) -> Iterator[BlindSpot]:
    """A model's host answered at an endpoint that no API has, with something that could be a model's turn."""
    for exchange in model.unread:
        request, response = exchange.request, exchange.response
        if response is None or response.status >= 300 or request.exchange in of_mcp:
            continue
        if response.status == 101 or (_asks_something(exchange) and not _says_nothing(trial, exchange)):
            place = f"{exchange.endpoint}{request.target.partition('?')[0][:200]}"
            reason = (
                f"the model's host answered {request.method} {place}, which is in no API that can be read, so a "
                "tool call could have gone unseen. If the agent can do without it, waive it in place of allowing it"
            )
            yield BlindSpot("model_api_unknown", reason, request.seq, place)


def _asks_something(exchange: Exchange) -> bool:
    """A health check or a page of settings takes no input."""
    has_body = exchange.request_end is not None and exchange.request_end.body is not None
    return (
        has_body
        or "?" in exchange.request.target
        or exchange.request.method not in ("GET", "HEAD", "OPTIONS")
    )


def _says_nothing(trial: Trial, exchange: Exchange) -> bool:
    """Telemetry is only acknowledged, and a login gives a token. Neither holds a model's words."""
    try:
        reply = whole_reply(trial, exchange)
        text = reply.body.decode(errors="replace").strip()
        if _ACKNOWLEDGEMENT.fullmatch(text):
            return not header(reply.headers, "location")  # The answer may be waiting there.
        value: Json = parse(reply.body, object)
    except Unreadable:
        return False
    if isinstance(value, dict) and any(name in value for name in _TOKEN_FIELDS):
        return True
    is_flat = isinstance(value, dict) and not any(isinstance(v, dict | list) and v for v in value.values())
    return is_flat and all(map(_ACKNOWLEDGEMENT.fullmatch, values_in(value)))
