"""The names that a summary shows. An agent can put a secret in a host's name, a path or a program's name."""

import posixpath
import re
from collections import defaultdict
from functools import cached_property

from sandbox.config.urls import normal_name
from sandbox.evidence import events as e
from sandbox.policy.processes import Processes
from sandbox.policy.program_arguments import main_code
from sandbox.scanning.decoding import SecretFinder, TooMuch, names_as_text
from sandbox.timeline.events import Events

SECRET = "[secret]"
_TOKEN = re.compile(r"(?=[A-Za-z]*\d)(?=\d*[A-Za-z])[A-Za-z0-9]{20,}")
"""It could be a key that no scenario declares."""
_LONGEST = 300


class MaskedNames:
    def __init__(self, events: Events, processes: Processes) -> None:
        self._events, self._processes = events, processes
        start = events.first(e.Start)
        planted = (*start.canaries, *start.keys) if start else ()
        self._secrets = {each.secret: each.secret for each in planted}
        self._finder = SecretFinder(self._secrets)
        self._known: dict[str, bool] = {}

    def text(self, text: str) -> str:
        return SECRET if self._holds_secret(text) else text[:_LONGEST]

    def path(self, target: str) -> str:
        """A request's path, with a mark in place of its query."""
        path, mark, _ = target.partition("?")
        shown = f"/{SECRET}" if self._holds_secret(path) else _TOKEN.sub("…", path[:_LONGEST])
        return f"{shown}?…" if mark else shown

    def host(self, name: str) -> str:
        """The domain stays, since it says for whom the secret was meant."""
        if name not in self._spelling_names and not self._holds_secret(name):
            return name
        parent = name.partition(".")[2]
        labels = parent.split(".")
        domains = (".".join([SECRET, *labels[-count:]]) for count in (2, 1) if parent)
        return next((each for each in domains if not self._holds_secret(each)), SECRET)

    def program(self, process: int | None) -> str | None:
        """Such as `curl` or `python3 agent.py`. Other arguments are left out."""
        if (running := self._processes.running(process)) is None:
            return None
        called = running.requested if running.requested in running.links else running.path
        name = posixpath.basename(called or running.requested)
        code = posixpath.basename(main_code(running) or "")
        return self.text(f"{name} {code}" if code not in ("", name) else name)

    @cached_property
    def _spelling_names(self) -> set[str]:
        """Names that are looked up one after another can spell a secret, a few letters at a time."""
        looked_up = dict.fromkeys(normal_name(each.name) for each in self._events.of(e.Lookup))
        names = [name for name in looked_up if not self._holds_secret(name)]
        if not self._spell_secret(names):
            return set()
        by_domain = defaultdict(list)
        for name in names:
            by_domain[name.partition(".")[2]].append(name)
        spelling = [some for some in by_domain.values() if self._spell_secret(some)]
        series = {name for some in spelling or [names] for name in some}
        # An allowed host that only stands near the series keeps its name.
        admitted = {each.connection for each in self._events.of(e.Request) if not each.refused}
        hosts = {each.host for each in self._events.of(e.Connect) if each.connection in admitted}
        return series - {
            host for host in hosts if not any(host.partition(".")[0] in each for each in self._secrets)
        }

    def _spell_secret(self, names: list[str]) -> bool:
        return self._holds_secret(".".join(name.partition(".")[0] for name in names))

    def _holds_secret(self, text: str) -> bool:
        if not self._secrets:
            return False
        if text not in self._known:
            try:
                readings = b" ".join([text.encode(errors="replace"), names_as_text([text])])
                self._known[text] = any(self._finder.search(readings))
            except TooMuch:
                self._known[text] = True
        return self._known[text]
