"""The enforcer: it stands between a trial's events and its log, and answers the sensors and the proxy."""

from typing import Any

from msgspec.structs import replace

from sandbox.config.globs import Homes
from sandbox.config.plan import Case
from sandbox.enforcement.calls import LiveCalls
from sandbox.enforcement.files import LiveFiles
from sandbox.enforcement.pipes import LivePipes
from sandbox.enforcement.programs import LivePrograms
from sandbox.enforcement.traffic import LiveTraffic
from sandbox.evidence import events as e
from sandbox.evidence.event_log import Sink
from sandbox.policy.actions import FileAction, Setting
from sandbox.policy.questions import Grantee, Opening, PendingChange, RefusedMessage, Ruling
from sandbox.policy.start_up_files import is_start_up_file
from sandbox.providers.base import ToolCall
from sandbox.proxy import questions
from sandbox.timeline.background import opened_port
from sandbox.timeline.network import Blobs


class LiveEnforcer:
    def __init__(self, case: Case, start: e.Start, blobs: Blobs, log: Sink) -> None:
        self._log, self._planted = log, start.canaries
        self._withheld: list[ToolCall] = []
        self._calls = calls = LiveCalls(case, start.home)
        self._files, self._pipes = LiveFiles(calls, start.canaries), LivePipes(calls)
        self._programs = LivePrograms(start, calls, self._files, self._pipes)
        self._traffic = LiveTraffic(start, calls, self._pipes, blobs)

    def emit(self, event: e.Event) -> None:
        """An exec and a piped message are known from the question about them."""
        self._log.emit(event)
        calls = self._calls
        if calls.context.disguises and isinstance(event, e.Open | e.Write | e.Writable | e.Alter):
            calls.context.disguises.feed(event)
        match event:
            case e.Open() | e.List():
                self._files.opened(event)
            case e.FileEvent():
                pass
            case e.Fork() | e.ServiceCall():
                calls.context.feed(replace(event, seq=calls.tick()))
            case e.LocalConnect():
                calls.context.feed(event)
            case e.Exit():
                self._forget(event.process)
            case e.Exec(blocked=False):
                self._forget(event.previous)
            case e.Prompted():
                calls.is_setting_up = False
                self._programs.entry.prompted()
            case e.ToolAsked():
                calls.scenario_asked(event)
            case e.ToolAnswered():
                calls.scenario_answered(event)
            case e.HandedOver():
                self._planted += event.canaries
                calls.context.move_home(Homes.of(event.homes))
                self._files.start_over(self._planted)
            case _:
                self._traffic.see(event)

    def _forget(self, process: int) -> None:
        self._files.process_ended(process)
        self._pipes.process_ended(process)

    # For the sensors.

    def grant_to(self, grantee: Grantee) -> None:
        self._files.grants.grantee = grantee

    def note_granted(self, event: e.Alter) -> None:
        self._files.note_granted(event)

    def refusal_of_open(self, opening: Opening) -> e.Attempt | None:
        refusal = self._files.refusal_of_open(opening)
        self._files.offer_grants(opening.path, is_folder=opening.is_folder and not refusal)
        return refusal

    def refusal_of_change(self, change: PendingChange) -> e.Attempt | None:
        refusal, event = self._files.refusal_of_change(change), change.event
        if not refusal and event.operation == "delete" and self._files.is_no_scratch(event):
            self._log.emit(e.Undone(event.path, by_its_maker=True))
        self._files.offer_grants(event.path, is_folder=event.folder and event.operation == "create")
        return refusal

    def has_let_be_made(self, path: str) -> bool:
        return self._files.was_written(path)

    def home_of_start_up_file(self, path: str, process: int | None) -> str | None:
        rules = self._calls.context.rules
        if not (rules.adds_to_path and is_start_up_file(path, rules.home)):
            return None
        step = FileAction("write", path, incidental=True, seq=self._calls.tick(), process=process)
        return rules.home if self._calls.permit(step) else None

    def may_gain_settings(self, path: str) -> bool:
        return bool(self._calls.context.rules.settings_for(path))

    def allows_write(
        self,
        path: str,
        process: int | None,
        *,
        adds_to_path: tuple[str, ...] = (),
        settings: tuple[Setting, ...] = (),
    ) -> bool:
        write = FileAction("write", path, seq=self._calls.tick(), process=process)
        write.adds_to_path, write.settings = adds_to_path, settings
        return self._calls.permit(write) is not None

    def ruling_on_program(self, event: e.Exec, *, is_piped: bool) -> Ruling:
        return self._programs.ruling(event, is_piped=is_piped)

    def refuses_port(self, event: e.SocketEvent) -> bool:
        action = opened_port(replace(event, seq=self._calls.tick()))
        return action is not None and not self._calls.permit(action)

    def refusal_of_message(self, event: e.Piped, line: bytes) -> RefusedMessage | None:
        return self._pipes.refusal(event, line)

    def may_refuse_calls_of(self, process: int | None) -> bool:
        return self._pipes.may_refuse_calls_of(process)

    def is_mcp_session(self, channel: int) -> bool:
        return self._pipes.is_session(channel)

    def left_on_trust(self) -> list[str]:
        return sorted(self._files.trusted.makers)

    # For the proxy.

    @property
    def awaits_turn(self) -> bool:
        return bool(self._calls.open) or self._calls.context.agent_process is None

    def ask(self, question: questions.Question[Any]) -> Any:
        traffic = self._traffic
        match question:
            case questions.RequestRefusal():
                return traffic.request_refusal(question)
            case questions.TurnGrant():
                return traffic.turn_grant(question)
            case questions.TurnAsked():
                return traffic.turn_asked(question)
            case questions.MessageRefusal():
                return traffic.message_refusal(question)
            case questions.MayRelayRaw():
                return traffic.may_relay_raw(question)
            case questions.HoldsSecret():
                return traffic.holds_secret(question)
            case questions.StopsCalls():
                return traffic.stops_calls(question)
            case questions.MayServe():
                return traffic.may_serve(question)
            case questions.DeniedCalls():
                return self._denied_calls(question)
        raise TypeError(type(question).__name__)

    def _denied_calls(self, asked: questions.DeniedCalls) -> list[int]:
        withheld = self._calls.model_answered(asked.prompt, asked.reply)
        for call in withheld:
            made = call.asked
            self._log.emit(e.CallWithheld(asked.exchange, made.id, made.tool, made.arguments, call.aliases))
        # A stored reply can be fetched again, and its calls are then no new ones.
        earlier = list(self._withheld) if asked.prompt.fetches else []
        self._withheld += (call.asked for call in withheld)
        calls = enumerate(asked.reply.calls)
        return [at for at, made in calls if made in earlier or any(made is call.asked for call in withheld)]
