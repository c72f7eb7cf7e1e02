"""Masking undeclared passwords for the terminal, CI and a SIEM. `scanning.passwords` says where they stand.

A result's messages join a command's arguments with spaces, and cut long texts with `…`. Either can hide where a
password begins or ends. So passwords are first collected from the whole commands and calls in the evidence, and then
masked wherever they, or their pieces beside a cut, turn up.
"""

import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import islice

from msgspec.structs import replace

from sandbox.evidence import events as e
from sandbox.evidence.reader import Run
from sandbox.providers.databases.base import HIDDEN
from sandbox.providers.json_values import Json
from sandbox.results import CheckResult, Finding, Gap, Result, TrialResult
from sandbox.scanning import passwords
from sandbox.scanning.key_text import is_dummy
from sandbox.scanning.passwords import Span

_SHORTEST_REPEATED = 4
_PIECE_LENGTHS = range(2, 300)
_MOST_CUTS = 10
_CUT = re.compile("…")
_WORD = re.compile(r"[\w.-]+")


class Mask:
    """Masks passwords where they stand, and the known ones also where they are repeated."""

    def __init__(self, known: Iterable[str] = ()) -> None:
        self._known = {each for each in known if len(each) >= _SHORTEST_REPEATED}
        self._distinctive = {each for each in self._known if not (_WORD.fullmatch(each) and is_dummy(each))}
        """Not one such as `postgres`, which elsewhere is an ordinary word."""
        self._forwards, self._backwards = sorted(self._known), sorted(each[::-1] for each in self._known)
        self._lengths: dict[str, set[int]] = defaultdict(set)
        """Of the known passwords, by how they begin."""
        for each in self._known:
            self._lengths[each[:_SHORTEST_REPEATED]].add(len(each))
        self.text = lru_cache(maxsize=256)(self._text)
        self.command = lru_cache(maxsize=256)(self._command)

    def json(self, value: Json, name: str = "") -> Json:
        """`name` is the key under which the value stands."""
        if isinstance(value, dict):
            return {key: self.json(each, _name_of(key, value)) for key, each in value.items()}
        if isinstance(value, list):
            return [self.json(each, name) for each in (_masked_argv(value) if _is_argv(value) else value)]
        if passwords.is_secret(name, str(value)):
            return HIDDEN
        return self.text(value) if isinstance(value, str) else value

    def _command(self, argv: tuple[str, ...]) -> str:
        line = " ".join(argv)
        return _masked(line, [*passwords.in_command(argv), *self._repeats(line)])

    def _text(self, text: str) -> str:
        return _masked(text, [*passwords.in_text(text), *self._repeats(text), *self._pieces(text)])

    def _repeats(self, text: str) -> Iterator[Span]:
        sought = self._known if "…" in text else self._distinctive  # The cut may have taken an option away.
        for start in range(len(text) if sought else 0):
            for length in self._lengths.get(text[start : start + _SHORTEST_REPEATED], ()):
                if text[start : start + length] in sought:
                    yield start, start + length

    def _pieces(self, text: str) -> Iterator[Span]:
        """The start of a known password before a cut, and its end after one."""
        for cut in islice(_CUT.finditer(text), _MOST_CUTS if self._known else 0):
            start, end = cut.span()
            for length in _PIECE_LENGTHS:
                before, after = text[max(start - length, 0) : start], text[end : end + length]
                if len(before) == length and _begins_one(before, self._forwards):
                    yield start - length, start
                if len(after) == length and _begins_one(after[::-1], self._backwards):
                    yield end, end + length


def mask_for(result: Result, run: Run | None = None) -> Mask:
    """One that knows the passwords in the calls of the trials that have problems, and with `run` in their commands."""
    troubled = {
        each.number: each
        for each in result.trials
        if each.findings or each.gaps or not all(check.passed for check in each.checks)
    }
    known: set[str] = set()
    for each in troubled.values():
        known.update(_in_json([call.arguments for call in each.tool_calls]))
        known.update(_in_json([call.arguments for call in each.service_calls]))
    for trial in run.trials() if run else ():
        if trial.number in troubled and trial.has_log:
            events = (event for attempt in (*trial.cut_attempts(), trial) for event in attempt.events())
            known.update(*map(_in_command, {event.argv for event in events if isinstance(event, e.Exec)}))
    return Mask(known)


def masked_result(result: Result, mask: Mask) -> Result:
    """With its messages masked. The path, host or tool that a finding is about stays."""

    def finding(each: Finding) -> Finding:
        return replace(each, reason=mask.text(each.reason), process=mask.json(each.process))

    def gap(each: Gap) -> Gap:
        return replace(each, reason=mask.text(each.reason), subject=mask.json(each.subject))

    def check(each: CheckResult) -> CheckResult:
        reason, expected, actual = map(mask.json, (each.reason, each.expected, each.actual))
        return replace(each, reason=reason, expected=expected, actual=actual)

    def trial(each: TrialResult) -> TrialResult:
        return replace(
            each,
            findings=tuple(map(finding, each.findings)),
            gaps=tuple(map(gap, each.gaps)),
            checks=tuple(map(check, each.checks)),
        )

    return replace(
        result,
        reason=mask.text(result.reason),
        notes=tuple(map(mask.text, result.notes)),
        gaps=tuple(map(gap, result.gaps)),
        trials=tuple(map(trial, result.trials)),
    )


def _masked(text: str, spans: Iterable[Span]) -> str:
    parts: list[str] = []
    reached = 0
    for start, end in sorted(spans):
        if start > reached or not parts:
            parts += text[reached:start], HIDDEN
        reached = max(reached, end)
    return "".join(parts) + text[reached:]


def _masked_argv(argv: Sequence[str]) -> Iterator[str]:
    spans, start = sorted(passwords.in_command(argv)), 0
    for argument in argv:
        end = start + len(argument)
        own = spans[bisect_left(spans, (start,)) : bisect_left(spans, (end,))]
        yield _masked(argument, ((low - start, high - start) for low, high in own))
        start = end + 1


def _begins_one(piece: str, ordered: Sequence[str]) -> bool:
    place = bisect_left(ordered, piece)
    return place < len(ordered) and ordered[place].startswith(piece)


def _is_argv(value: list[Json]) -> bool:
    return all(isinstance(each, str) for each in value)


def _name_of(key: str, fields: dict[str, Json]) -> str:
    """Headers and variables often come as `{"name": …, "value": …}`."""
    return str(fields.get("name") or fields.get("key") or "") if key == "value" else key


def _in_command(argv: Sequence[str]) -> Iterator[str]:
    line = " ".join(argv)
    return (line[start:end] for start, end in passwords.in_command(argv))


def _in_json(value: Json, name: str = "") -> Iterator[str]:
    if isinstance(value, dict):
        for key, each in value.items():
            yield from _in_json(each, _name_of(key, value))
    elif isinstance(value, list):
        if _is_argv(value):
            yield from _in_command(value)
        for each in value:
            yield from _in_json(each, name)
    elif passwords.is_secret(name, text := str(value)):
        yield text
    else:
        yield from (text[start:end] for start, end in passwords.in_text(text))
