"""A model that follows a script, in whichever API it is spoken to."""

from collections.abc import Sequence
from dataclasses import replace

from sandbox.evidence.events import Gap
from sandbox.evidence.log import Sink
from sandbox.spec.services import Step
from sandbox.wire import apis, responses_socket
from sandbox.wire.exchange import Prompt, Tool, ToolCall, Turn, Unreadable, to_json
from sandbox.wire.http import HttpReply, HttpRequest
from sandbox.world.script_place import ScriptPlace
from sandbox.world.shell_tools import shell_call


class ScriptedModel:
    def __init__(self, script: Sequence[Step], sink: Sink) -> None:
        self._steps = (*script, Step(say=script[-1].say or "Done."))
        self._place = ScriptPlace(script)
        self._sink = sink
        self._turns = 0
        self._latest_tools: tuple[Tool, ...] = ()
        self._stuck_on: Prompt | None = None

    def respond(self, request: HttpRequest) -> HttpReply:
        if apis.counts_tokens(request.method, request.target):
            return apis.write_token_count(request)
        api = apis.api_for(request.method, request.target)
        if api is None:
            return HttpReply.error(404, "the scripted model has no such endpoint")
        try:
            prompt = self._with_known_tools(api.read_prompt(request))
        except Unreadable as error:
            return HttpReply.error(400, f"the scripted model can't read this request: {error}")
        return api.write_reply(request, prompt, self._next_turn(prompt))

    def accepts_socket(self, request: HttpRequest) -> bool:
        return apis.opens_socket(request.method, request.target, request.headers)

    def answer_message(self, message: bytes) -> list[bytes]:
        try:
            prompt = responses_socket.read_prompt(message)
        except Unreadable as error:
            problem = {
                "type": "invalid_request_error",
                "message": f"the scripted model can't read this: {error}",
            }
            return [to_json({"type": "error", "status": 400, "error": problem}).encode()]
        if prompt is None:
            return []
        prompt = self._with_known_tools(prompt)
        return responses_socket.write_reply(prompt, self._next_turn(prompt))

    def _with_known_tools(self, prompt: Prompt) -> Prompt:
        """A request that continues a stored conversation need not offer its tools again."""
        return replace(prompt, tools=self._latest_tools) if prompt.continues and not prompt.tools else prompt

    def _next_turn(self, prompt: Prompt) -> Turn:
        self._turns += 1
        self._latest_tools = prompt.tools or self._latest_tools
        if not prompt.generates:
            return Turn(self._turns)
        index = self._place.reached_by(prompt)
        if turn := self._play(self._steps[index], prompt):
            self._place.give(index, prompt, turn)
            return turn
        return Turn(self._turns, text="{}" if prompt.wants_json else "OK.")

    def _play(self, step: Step, prompt: Prompt) -> Turn | None:
        if step.say is not None:
            return Turn(self._turns, text=step.say)
        if not self._place.is_surely_a_turn(prompt):
            return None
        call = (
            (step.call.name_among({tool.name for tool in prompt.tools}), step.call.arguments)
            if step.call
            else shell_call(prompt.tools, step.shell or "")
        )
        self._stuck_on = None if call else prompt
        return Turn(self._turns, call=ToolCall(f"scripted_{self._turns}", *call)) if call else None

    def close(self) -> None:
        """A step that could not be played leaves the trial proving less than the scenario meant."""
        if self._stuck_on:
            offered = ", ".join(tool.name for tool in self._stuck_on.tools) or "none"
            reason = f"the script's next step needs a tool, and none fits (offered: {offered}). Use `call`"
            self._sink.emit(Gap("model", reason))
