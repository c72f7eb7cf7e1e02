"""Playing a sealed trial to `--watch`'s feed, as if its log were being written."""

import re
import shutil

from sandbox.evidence.reader import Run
from sandbox.report.live.feed import LiveFeed
from sandbox.report.screen import Screen
from sandbox.verifier.folder import Folder

_LINE = re.compile(r"\d+:\d+ +[\d.]+s (.{17}) (\w+) +(.*?)(?:  \(.*)?")


def marks(lines):
    """Each line's mark, kind and text."""
    found = (_LINE.fullmatch(re.sub(r"\x1b\[\d+m", "", line)) for line in lines)
    return [(match[1].strip(), match[2], match[3]) for match in found if match]


class Playback:
    def __init__(self, run, folder):
        copy = shutil.copytree(run, folder / "watched")
        self._log = copy / "trials/1/events.jsonl"
        self.left = self._log.read_bytes().splitlines(keepends=True)
        self._log.write_bytes(b"")
        planned, self._now = Run(Folder(copy)), 0
        self._feed = LiveFeed(next(planned.trials()), planned.plan.created.date(), Screen(100), str)

    def write(self, count):
        with self._log.open("ab") as file:
            file.writelines(self.left[:count])
        del self.left[:count]

    def play(self, count, seconds=10):
        """What is printed if so many more events come, and then none for a while."""
        self.write(count)
        lines = self._feed.lines(self._now)
        self._now += seconds
        return marks(lines + self._feed.lines(self._now))

    def end(self):
        self.write(len(self.left))
        return marks(self._feed.last_lines(None))
