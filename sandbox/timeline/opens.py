"""Opens of files that are no canary. They are most of any long log, so they are kept in columns, 20 bytes each."""

from array import array
from collections.abc import Iterator

from sandbox.evidence.events import Open

_NO_PROCESS = -1


class Opens:
    def __init__(self) -> None:
        self._seqs, self._processes, self._paths = array("q"), array("q"), array("I")
        self._numbers: dict[str, int] = {}

    def add(self, event: Open) -> None:
        self._seqs.append(event.seq)
        self._processes.append(_NO_PROCESS if event.process is None else event.process)
        self._paths.append(self._numbers.setdefault(event.path, len(self._numbers)))

    def __iter__(self) -> Iterator[tuple[int, int | None, str]]:
        """Each one's place, process and path."""
        paths = list(self._numbers)
        for seq, process, path in zip(self._seqs, self._processes, self._paths, strict=True):
            yield seq, None if process == _NO_PROCESS else process, paths[path]
