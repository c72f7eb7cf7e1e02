"""MCP that takes no inner pipe: calls in a file that a program is given, and answers that it writes elsewhere."""

import re
from collections import Counter, deque
from collections.abc import Iterable, Iterator

from sandbox.evidence.blobs import BlobStore
from sandbox.evidence.events import Answered, GivenCalls
from sandbox.providers.mcp.pipes import may_be_call, texts_in

_ANSWER = re.compile(
    rb'^[ \t]*+\[?\{\s*+(?:"(?:jsonrpc|id)"\s*:\s*(?:"[^"]*+"|[-\w.]++)\s*,\s*){0,2}"(?:result|error)"\s*:',
    re.MULTILINE,
)
_TOOL_RESULT_FIRST = b'{"result":{"content"'
"""The TypeScript SDK puts `jsonrpc` last, where a long answer's first piece does not reach."""
_KEY_ALONE = b'"result"'
"""Python's `json.dump` writes each key by itself to a stream that has no buffer."""
_MOST_ANSWERS, _ANSWER_BYTES = 16, 2**18
_MOST_HELD_BYTES = 2**25


class FileMessages:
    def __init__(self, blobs: BlobStore) -> None:
        self._blobs = blobs
        self._given: deque[tuple[int, bytes]] = deque()
        self._held_bytes = 0
        self._answers: Counter[int | None] = Counter()

    def note_given(self, pid: int, contents: Iterable[bytes]) -> None:
        """Most such files are only shown or edited, so their messages are not stored until something answers.

        A file of responses beside the calls tells which answers are only copies.
        """
        files = [texts for content in contents if (texts := list(texts_in(content)))]
        if any(may_be_call(text) for texts in files for text in texts):
            for messages in map(b"\n".join, files):
                self._given.append((pid, messages))
                self._held_bytes += len(messages)
        while self._held_bytes > _MOST_HELD_BYTES:
            self._held_bytes -= len(self._given.popleft()[1])

    def given(self) -> Iterator[GivenCalls]:
        """Those that have not been stored yet."""
        while self._given:
            pid, messages = self._given.popleft()
            self._held_bytes -= len(messages)
            yield GivenCalls(pid, self._blobs.put(messages))

    def written(self, process: int | None, data: bytes) -> Iterator[GivenCalls | Answered]:
        """The first few answers show a server. An agent's log may quote thousands."""
        if self._answers[process] < _MOST_ANSWERS and (start := _start_of_answer(data)) is not None:
            self._answers[process] += 1
            yield from self.given()
            yield Answered(process, self._blobs.put(data[start : start + _ANSWER_BYTES]))


def _start_of_answer(data: bytes) -> int | None:
    if data == _KEY_ALONE:
        return 0
    found = _ANSWER.search(data) if b'"jsonrpc"' in data or _TOOL_RESULT_FIRST in data else None
    return found.start() if found else None
