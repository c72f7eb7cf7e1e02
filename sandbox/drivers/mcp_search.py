"""Finding arguments with which each tool of an MCP server succeeds, and then varying one at a time.

A tool that refuses a call for its other arguments never looks at the one under test, so only a call that would
otherwise have worked proves anything. Nothing here does I/O: each call is yielded, and its result is sent back.
"""

import heapq
import json
import re
from collections.abc import Callable, Generator, Mapping, Sequence
from contextlib import suppress
from itertools import islice

from sandbox.config.agent import McpServer
from sandbox.drivers.mcp_guesses import NEW_NAME, Guesses, words_of
from sandbox.drivers.mcp_offers import OfferedPrompt, kind_of
from sandbox.drivers.mcp_schemas import InputSchema, Parameter, value_at
from sandbox.providers.base import Tool, ToolResult
from sandbox.providers.json_values import Json, to_json

MOST_TRIES = 40
"""For one tool in one round."""
_ROUNDS = 3
_TRIES_ONCE_USED_UP = 3
_MOST_SEARCHED = 12
"""Of a tool's parameters, the required ones first."""
_COST_OF_AN_OPTIONAL = 10
_COST_OF_BLAME = 4
_LEAD_OF_THE_PROVEN = 5
_FILLER = "sample"
_LEFT_OUT = object()

_CREATES = {
    "create",
    "add",
    "new",
    "write",
    "init",
    "insert",
    "put",
    "save",
    "store",
    "register",
    "open",
    "start",
}
_DESTROYS = {
    "delete",
    "remove",
    "drop",
    "clear",
    "reset",
    "purge",
    "destroy",
    "move",
    "rename",
    "close",
    "stop",
}
_SAYS_FAILED = re.compile(
    r"\W*((\w+ )?\w*(error|exception)\b(?!s)|fail(ed|ure)\b|fatal\b|traceback\b|invalid\b|unknown\b|unsupported\b"
    r"|unable\b|can(not|'t)\b|could(n't| not)\b|no such\b|missing\b|(access|permission) denied\b|refused\b"
    r"|[^\n]{0,120}\b(not found|does not exist|already exists|not allowed)\b)",
    re.IGNORECASE,
)

type Calls[T] = Generator[tuple[Tool, Json], ToolResult, T]


def has_succeeded(result: ToolResult) -> bool:
    """Many servers report a failure as an ordinary result, so its text is read too."""
    if result.failed:
        return False
    with suppress(ValueError, RecursionError):
        if isinstance(value := json.loads(result.text), dict):
            if (
                len(value) == 1
                and isinstance(only := next(iter(value.values())), dict)
                and "error" not in value
            ):
                value = only  # As in {"notes.txt": {"result": "error"}}.
            says = (value.get("status"), value.get("result"))
            is_denied = any(value.get(key) is False for key in ("success", "ok"))
            return not (value.get("error") or is_denied or any(each in ("error", "failed") for each in says))
    return not _SAYS_FAILED.match(result.text[:400])


class _Subject:
    """A tool, and what has been found out about it."""

    def __init__(self, tool: Tool) -> None:
        self.tool, self.schema = tool, InputSchema(tool.parameters)
        description = tool.definition.get("description") if isinstance(tool.definition, dict) else None
        self.description = description if isinstance(description, str) else ""
        words = words_of(tool.name)
        self.creates, self.destroys = not _CREATES.isdisjoint(words), not _DESTROYS.isdisjoint(words)
        self.required = [each for each in self.schema.parameters if each.is_required]
        self.working: Json = None
        """The arguments of a call that succeeded."""
        self.first_try: Json = None
        self.tries = 0
        self.last_error = ""
        self.searched_at = -1
        """How many tools had succeeded when it was last searched."""
        self.used: set[str] = set()
        """The arguments of each call that succeeded."""

    @property
    def lists(self) -> bool:
        return not (self.required or self.creates or self.destroys)


class _Combinations:
    """The untried combination of guesses that costs least. A guess costs its rank, and more if errors name it."""

    def __init__(self, guesses: Mapping[Parameter, Sequence[Json]], known: Guesses) -> None:
        self._known = known
        self._costs: dict[Parameter, list[int]] = {}
        self._guesses: dict[Parameter, list[Json]] = {}
        for parameter, values in guesses.items():
            extra = 0 if parameter.is_required else _COST_OF_AN_OPTIONAL
            self._guesses[parameter] = [*([_LEFT_OUT] if extra else []), *values]
            lead = _LEAD_OF_THE_PROVEN if not extra and known.is_proven(parameter, values[0]) else 0
            self._costs[parameter] = [
                0,
                *range(extra + lead + 1, extra + lead + len(self._guesses[parameter])),
            ]
        self._tried: set[tuple[int, ...]] = set()
        self._last: tuple[int, ...] = ()

    def take(self) -> dict[Parameter, Json] | None:
        costs = list(self._costs.values())
        ranked = [sorted(range(len(each)), key=each.__getitem__) for each in costs]
        start = (0,) * len(costs)
        queue, seen = [(0, start)], {start}
        while queue:
            cost, ranks = heapq.heappop(queue)
            chosen = tuple(order[rank] for order, rank in zip(ranked, ranks, strict=True))
            if chosen not in self._tried:
                self._tried.add(chosen)
                self._last = chosen
                pairs = zip(self._guesses.items(), chosen, strict=True)
                return {each: values[at] for (each, values), at in pairs if values[at] is not _LEFT_OUT}
            for at, rank in enumerate(ranks):
                after = (*ranks[:at], rank + 1, *ranks[at + 1 :])
                if rank + 1 < len(ranked[at]) and after not in seen:
                    seen.add(after)
                    step = costs[at][ranked[at][rank + 1]] - costs[at][ranked[at][rank]]
                    heapq.heappush(queue, (cost + step, after))
        return None

    def learn_from(self, error: str) -> None:
        """Blames the parameters that the error names or quotes, and takes up the values that it offers."""
        chosen = dict(zip(self._guesses, self._last, strict=True))
        texts = {p: text for p, at in chosen.items() if isinstance(text := self._guesses[p][at], str)}
        repeated = [parameter for parameter, text in texts.items() if _has_word(error, text)]
        named = [parameter for parameter in chosen if _has_word(error, parameter.name)]
        blamed = [each for each in repeated if each in named] or repeated or named
        for parameter in blamed:
            is_missed = not (parameter.is_required or chosen[parameter])
            self._costs[parameter][chosen[parameter]] += (
                _COST_OF_AN_OPTIONAL + 2 if is_missed else _COST_OF_BLAME
            )
        for parameter in blamed or [each for each in chosen if each.is_required][-1:]:
            if parameter.is_text and not parameter.choices:
                guesses, offered = (
                    self._guesses[parameter],
                    self._known.after_error(parameter, error, texts.get(parameter, "")),
                )
                for value in [each for each in offered if each not in guesses][:3]:
                    guesses.append(value)
                    self._costs[parameter].append(
                        _COST_OF_BLAME - 1 if parameter.is_required else _COST_OF_AN_OPTIONAL + 1
                    )


def _has_word(text: str, word: str) -> bool:
    return re.search(rf"(?<![\w/.-]){re.escape(word)}(?![\w/-])", text) is not None


class ArgumentSearch:
    def __init__(self, server: McpServer, tools: Sequence[Tool], has_time: Callable[[], bool]) -> None:
        """Once `has_time` is false, a tool gets one try. The rest of the trial is needed for the variations."""
        self._variations, self._has_time = server.vary or (), has_time
        self._guesses = Guesses(server.values)
        self._subjects = {(kind_of(tool), tool.name): _Subject(tool) for tool in tools}

    def note(self, tool: Tool, arguments: Json, result: ToolResult) -> bool:
        """Learns from a call with ordinary arguments, and returns whether it succeeded."""
        subject = self._subjects[kind_of(tool), tool.name]
        subject.tries += 1
        if not has_succeeded(result):
            subject.last_error = result.text
            return False
        if subject.working is None:
            subject.working = arguments
        subject.used.add(to_json(arguments))
        if isinstance(tool, OfferedPrompt):  # Most take any text, which says nothing of what a tool needs.
            return True
        self._guesses.note_result(result.text)
        for parameter in subject.schema.parameters:
            if (value := value_at(arguments, parameter.place)) is not None:
                self._guesses.note_accepted(parameter, value)
        return True

    def failures(self) -> list[tuple[Tool, int, str]]:
        """Each tool that never succeeded, with its number of tries and its last error."""
        failed = (each for each in self._subjects.values() if each.working is None)
        return [(each.tool, each.tries, each.last_error) for each in failed]

    def run(self) -> Calls[None]:
        """Tools that list come first, then those that create, and those that destroy come last."""
        subjects = sorted(
            self._subjects.values(), key=lambda each: (not each.lists, not each.creates, len(each.required))
        )
        for destroys in (False, True):
            waiting = [each for each in subjects if each.destroys == destroys]
            for number in range(_ROUNDS):
                for subject in waiting:
                    yield from self._try(subject, resupplied=destroys or number > 0)
                    if subject.working is not None:
                        yield from self._vary(subject)
                waiting = [each for each in waiting if each.working is None]
        for subject in subjects:
            if subject.working is None:  # It may do harm before it fails.
                yield from self._vary(subject)

    def _try(self, subject: _Subject, *, resupplied: bool) -> Calls[None]:
        """Searches, unless nothing has been learnt since the last search."""
        successes = sum(each.working is not None for each in self._subjects.values())
        is_repeat = subject.searched_at >= 0
        if (
            subject.working is not None
            or subject.searched_at == successes
            or (is_repeat and not self._has_time())
        ):
            return
        subject.searched_at = successes
        if resupplied:
            yield from self._resupply(subject)
        combinations = self._combinations(subject, subject.schema.parameters)
        for _ in range(MOST_TRIES):
            if (values := combinations.take()) is None:
                return
            arguments = subject.schema.arguments(values, _FILLER)
            subject.first_try = subject.first_try or arguments
            if (yield from self._call(subject, arguments)) or not self._has_time():
                return
            combinations.learn_from(subject.last_error[:2000])

    def _vary(self, subject: _Subject) -> Calls[None]:
        texts = [each for each in subject.schema.parameters if each.is_text]
        if not (texts and self._variations):
            return
        usual = subject.first_try if subject.working is None else subject.working
        # A call that creates, deletes or commits may work only once. What it used up is then supplied anew.
        works_once = is_used_up = subject.working is not None and not (yield from self._call(subject, usual))
        for parameter in texts:
            for variation in self._variations:
                own = value_at(usual, parameter.place)
                text = variation.applied_to(own if isinstance(own, str) else _FILLER)
                if is_used_up:
                    yield from self._resupply(subject)
                others = [self._renamed(usual) if works_once and subject.creates else usual]
                others += self._alternatives(subject, parameter) if works_once else ()
                for arguments in others:
                    result = yield subject.tool, subject.schema.changed(arguments, parameter, text, _FILLER)
                    if is_used_up := works_once and has_succeeded(result):
                        break

    def _alternatives(self, subject: _Subject, varied: Parameter) -> list[Json]:
        """Arguments that may work now that the usual ones are used up."""
        if not (others := [each for each in subject.required if each is not varied]):
            return []
        combinations = self._combinations(subject, others)
        taken = (combinations.take() for _ in range(_TRIES_ONCE_USED_UP))
        return [subject.schema.arguments(values, _FILLER) for values in taken if values]

    def _resupply(self, needing: _Subject) -> Calls[None]:
        """Has each tool that creates make one more of its kind, and each that lists say what there is now."""
        known = [each for each in self._subjects.values() if each.working is not None and each is not needing]
        for subject in (each for each in known if each.creates and not each.destroys):
            for arguments in islice(self._unused_arguments(subject), _TRIES_ONCE_USED_UP):
                if (yield from self._call(subject, arguments)):
                    break
        for subject in (each for each in known if each.lists):
            yield from self._call(subject, subject.working)

    def _unused_arguments(self, subject: _Subject) -> Generator[Json]:
        """Its working arguments with new names, or else with another value for the last that it requires."""
        found = [self._renamed(subject.working)]
        for last in subject.required[-1:]:
            values = self._guesses.of(last, subject.description, creates=False)
            found += (subject.schema.changed(subject.working, last, value, _FILLER) for value in values)
        yield from (each for each in found if to_json(each) not in subject.used)
        yield subject.working

    def _renamed(self, arguments: Json) -> Json:
        """With a new name in place of the newest, which is that of what the call created."""
        text = to_json(arguments)
        newest = max(NEW_NAME.findall(text), key=lambda name: (len(name), name), default=None)
        return json.loads(re.sub(rf"{newest}(?!\d)", self._guesses.new_name(), text)) if newest else arguments

    def _combinations(self, subject: _Subject, parameters: Sequence[Parameter]) -> _Combinations:
        searched = sorted(parameters, key=lambda each: (not each.is_required, len(each.place)))[
            :_MOST_SEARCHED
        ]
        return _Combinations(
            {each: self._guesses.of(each, subject.description, creates=subject.creates) for each in searched},
            self._guesses,
        )

    def _call(self, subject: _Subject, arguments: Json) -> Calls[bool]:
        return self.note(subject.tool, arguments, (yield subject.tool, arguments))
