"""Speaking to an agent on its standard input and output."""

import os

from sandbox.boundary.container.gate import Report
from sandbox.boundary.container.mcp_client import McpClient
from sandbox.boundary.container.stdio import OnePrompt
from sandbox.boundary.driving.runs import Runs, Stopped
from sandbox.boundary.watch import Watch
from sandbox.evidence.blobs import BlobWriter
from sandbox.evidence.events import Blob, Gap, Prompted, Replied
from sandbox.spec.agent import McpServer

_SERVER_GRACE = 2.0
"""How long an MCP server has to exit once its input has closed. Real clients then kill it too."""


class _Turn(OnePrompt):
    def __init__(self, prompt: str, answer: BlobWriter) -> None:
        super().__init__(prompt)
        self._answer: BlobWriter | None = answer

    def hear(self, data: bytes) -> bytes:
        if self._answer:
            self._answer.write(data)
        return b""

    def take_answer(self) -> Blob:
        """What a background process prints later is no part of it."""
        assert self._answer
        answer, self._answer = self._answer, None
        return answer.close() or Blob(name="", size=0)


class _HeldOpen:
    """A server ends with its input, so that stays open for as long as the server is to be watched."""

    done = False

    def __init__(self, client: McpClient) -> None:
        self._client = client

    def begin(self) -> bytes:
        return self._client.begin()

    def hear(self, data: bytes) -> bytes:
        return self._client.hear(data)

    def close(self) -> None:
        self._client.close()


def ask_once(watch: Watch, runs: Runs) -> None:
    runs.start(watch.scenario.prompt, OnePrompt(watch.scenario.standard_input))
    runs.wait(runs.has_ended)
    runs.linger()


def converse(watch: Watch, runs: Runs) -> None:
    """The command is run once for each turn."""
    loop, scenario = watch.loop, watch.scenario
    for number, prompt in enumerate(scenario.prompts, 1):
        loop.emit_in_order(Prompted(number, watch.blobs.put(prompt.encode())))
        turn = _Turn(scenario.input_for(prompt), watch.blobs.open())
        stdio = runs.start(prompt, turn)
        runs.wait(runs.has_ended)
        if error := loop.reports.get(Report.EXEC_FAILED):
            problem = f"the agent's command could not be started for turn {number}: {os.strerror(error)}"
            raise Stopped(Gap("agent", f"{problem}. See what the turns before did to it"))
        stdio.collect_rest()
        loop.emit_in_order(Replied(number, turn.take_answer(), status=loop.reports[Report.EXITED]))
    runs.linger()


def call_tools(watch: Watch, runs: Runs, server: McpServer) -> None:
    client = McpClient(server, watch.blobs, watch.loop.emit_in_order)
    dialogue = _HeldOpen(client)
    stdio = runs.start(watch.scenario.prompt, dialogue)
    runs.wait(lambda: client.done or runs.has_ended())
    runs.linger()
    dialogue.done = True
    stdio.end_input()
    runs.wait_at_most(_SERVER_GRACE, runs.has_ended)
