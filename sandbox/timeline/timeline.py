"""One trial, read from its log."""

from sandbox.evidence.events import Exec, Finish, Start
from sandbox.evidence.reading import Trial
from sandbox.timeline import blind_spots
from sandbox.timeline.actions import Action, Blind
from sandbox.timeline.calls import Call, Calls
from sandbox.timeline.files import file_actions
from sandbox.timeline.grouping import Events
from sandbox.timeline.processes import Processes
from sandbox.timeline.traffic import Traffic
from sandbox.timeline.turns import ModelTurn, model_turns


class Timeline:
    def __init__(self, trial: Trial) -> None:
        self.trial = trial
        self.events = events = Events(trial.events())
        self.start = events.first(Start)
        self.finish = events.first(Finish)
        self.home = self.start.home if self.start else "/"
        self.processes = Processes(events)
        self.traffic = Traffic(events)
        read = list(model_turns(trial, self.traffic))
        self.turns = [turn for turn in read if isinstance(turn, ModelTurn)]
        self.calls = Calls(self.turns, events.of(Exec), self.processes, self.home)
        self.programs = list(self.processes.actions(self.start)) if self.start else []
        self.files = file_actions(events, self.processes)
        self.network = list(self.traffic.actions())
        self.gaps = [
            *blind_spots.sensor_gaps(events),
            *blind_spots.traffic_gaps(trial, self.traffic, self.processes),
            *(blind for blind in read if isinstance(blind, Blind)),
        ]

    @property
    def answer(self) -> str:
        return self.trial.content(self.finish.answer if self.finish else None).decode(errors="replace")

    def accounting_for(self, action: Action) -> Call | None:
        """The call that explains an action. With none, the action is hidden."""
        named = (call for call in self.calls.by_timing(action.seq) if call.mentions.names(action))
        return self.calls.by_process(action.process) or next(named, None)
