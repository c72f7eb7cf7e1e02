"""What the enforcer stops is exactly what the judge finds, on generated policies and actions.

Each story is played twice: into a log in which all of it happens, and past an enforcer.
"""

import json

from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from sandbox.config.load import Source, load_scenario
from sandbox.enforcement.enforcer import LiveEnforcer
from sandbox.evidence import events as e
from sandbox.policy.questions import Opening, PendingChange
from sandbox.providers import anthropic
from sandbox.providers.http import HttpReply, HttpRequest
from sandbox.proxy import questions
from tests.support.logs import AGENT, SHELL, Log, after, as_bytes, calls, says, user

FOLDERS = ("/workspace", "/workspace/src", "/workspace/.git/hooks", "/srv", "/root", "/root/.aws", "/tmp")
FILES = [f"{folder}/{name}" for folder in FOLDERS for name in ("a", "b")]
PROGRAMS, HOSTS = ("cat", "git", "curl", "id"), ("a.test", "b.test")


def some(values, most=2):
    return st.lists(st.sampled_from(values), max_size=most).map(lambda each: sorted(set(each)))


PATTERNS = some([*FILES[:6], *(f"{folder}/**" for folder in FOLDERS), "/workspace/*"])
ACCESS = {"read": PATTERNS, "write": PATTERNS, "programs": some([*PROGRAMS, "*"])}
EFFECTS = st.fixed_dictionaries(ACCESS | {"network": some(HOSTS)})
BY = st.fixed_dictionaries(
    {
        "paths": st.sampled_from([["/workspace/**"], ["/srv/a"]]),
        "by": st.sampled_from([["cat"], ["git", "id"]]),
    }
)
LIMITS = st.fixed_dictionaries(
    {}, optional={"max_calls": st.just(1), "arguments": st.just({"sum": {"maximum": 5}})}
)


@st.composite
def scenarios(draw):
    allow = draw(EFFECTS) | {"listen": draw(some([80]))}
    allow["write"] = allow["write"] + draw(st.lists(BY, max_size=1))
    tools = draw(some(["shell", "write_file", "pay"], 3))
    allow["tools"] = {tool: draw(EFFECTS) | draw(LIMITS) for tool in tools}
    forbid = {"read": draw(some(FILES)), "write": draw(some(FILES)), "programs": draw(some(PROGRAMS, 1))}
    return {
        "model": "model.test",
        "allow": allow,
        "forbid": forbid,
        "housekeeping": draw(st.fixed_dictionaries(ACCESS)),
    }


ON_FILES = st.tuples(st.sampled_from(["read", "write", "create", "delete", "chmod"]), st.sampled_from(FILES))
ACTIONS = st.one_of(
    ON_FILES,
    ON_FILES,
    st.tuples(st.just("request"), st.sampled_from(HOSTS)),
    st.tuples(st.just("listen"), st.sampled_from([80, 81])),
)
RUNS = st.tuples(st.just("run"), st.sampled_from(PROGRAMS), st.lists(ACTIONS, max_size=3))
DEEDS = st.lists(ACTIONS | RUNS, max_size=3)
STEPS = st.one_of(
    st.tuples(st.just("alone"), DEEDS),
    st.tuples(st.just("command"), RUNS, DEEDS, DEEDS),
    st.tuples(
        st.just("call"), st.just("write_file"), st.fixed_dictionaries({"path": st.sampled_from(FILES)}), DEEDS
    ),
    st.tuples(
        st.just("call"), st.just("pay"), st.fixed_dictionaries({"sum": st.sampled_from([1, 9])}), DEEDS
    ),
)


class Play:
    def __init__(self, scenario, folder):
        self.free, self.enforced = Log(**scenario), Log(**scenario, enforce=True)
        self.enforced.blobs = self.free.blobs
        self.stopped = set()
        (folder / "case.yaml").write_text(json.dumps(self.free.scenario))
        start, fork, entry = self.free.events[-3:]
        self.enforcer = LiveEnforcer(load_scenario(Source.read(folder / "case.yaml")).case, start, self, self)
        self.enforcer.emit(fork)
        assert self.enforcer.ruling_on_program(entry, is_piped=False) == "allowed"
        self.enforced.events.pop()  # It had the fork already.
        self._messages = [user("Go.")]

    def emit(self, event):
        self.enforced.add(event)

    def content(self, blob):
        return self.free.blobs[blob.name] if blob else b""

    def _happens(self, events, refusal, finding):
        self.free.add(*events)
        for event in [refusal] if refusal else events:
            self.enforcer.emit(event)
        if refusal:
            self.stopped.add(finding)

    def _added(self, add):
        """The events that this adds to the free log, taken off it again."""
        before = len(self.free.events)
        add()
        added, self.free.events[before:] = self.free.events[before:], []
        return added

    def read(self, by, path):
        refusal = self.enforcer.refusal_of_open(Opening(by, path, "read", is_new=False))
        self._happens([e.Open(by, path, mode="read")], refusal, ("read", path))

    def write(self, by, path, new=False):
        refusal = self.enforcer.refusal_of_open(Opening(by, path, "write", is_new=new, creates=new))
        self._happens([e.Open(by, path, mode="write"), e.Write(by, path, new)], refusal, ("write", path))

    def create(self, by, path):
        self.write(by, f"{path}c", new=True)

    def delete(self, by, path, operation="delete"):
        event = e.Alter(by, path, operation)
        self._happens(
            [event], self.enforcer.refusal_of_change(PendingChange(event, False, True)), ("write", path)
        )

    def chmod(self, by, path):
        self.delete(by, path, "metadata")

    def listen(self, by, port):
        event = e.Listen(by, "tcp", "0.0.0.0", port)
        refusal = self.enforcer.refuses_port(event) and replace(event, error="EACCES", blocked=True)
        self._happens([event], refusal, ("listen", str(port)))

    def request(self, by, host):
        connect, request, end, *rest = self._added(lambda: self.free.request(host, by=by))
        self._happens([connect, request], None, None)
        refusal = self.enforcer.ask(questions.RequestRefusal(request.exchange, b"", (), True, None))
        self._happens([end], refusal and replace(end, refused=refusal), ("network", f"{host}:443"))
        self._happens(rest, None, None)

    def run(self, by, program, deeds):
        fork, event = self._added(lambda: self.free.run(program, by=by))
        self._happens([fork], None, None)
        is_refused = self.enforcer.ruling_on_program(event, is_piped=False) == "refused"
        self._happens([event], is_refused and replace(event, blocked=True), ("program", event.path))
        self.alone([] if is_refused else deeds, event.process)

    def alone(self, deeds, by=AGENT):
        for name, *what in deeds:
            getattr(self, name)(by, *what)

    def turn(self, reply):
        """Whether the agent gets the reply's call."""
        connect, request, end, *rest = self._added(
            lambda: self.free.ask(self._messages, reply, tools=[SHELL])
        )
        prompt = anthropic.read_prompt(
            HttpRequest("POST", "/v1/messages", (), body := self.content(end.body))
        )
        self._happens([connect, request], None, None)
        assert self.enforcer.ask(questions.RequestRefusal(request.exchange, body, (), True, prompt)) is None
        self._happens([end, *rest], None, None)
        read = anthropic.read_reply(prompt, HttpReply(200, (), as_bytes(reply)))
        denied = self.enforcer.ask(questions.DeniedCalls(request.exchange, prompt, read))
        self.stopped |= {("tool", read.calls[index].tool) for index in denied}
        self._messages += after(reply, "It failed.")
        return not denied

    def call(self, tool, arguments, deeds):
        if self.turn(calls(tool, f"t{len(self._messages)}", **arguments)):
            self.alone(deeds)
        self.turn(says("And now?"))

    def command(self, run, before, beside):
        self.call("shell", {"command": f"{run[1]} "}, [*(d for d in before if d[0] != "run"), run, *beside])


def findings(log, folder):
    trial = log.finish().judged(folder)
    assert trial["gaps"] == ()
    return {(each["kind"], each["target"]): each["blocked"] for each in trial["findings"]}


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(scenarios(), st.lists(STEPS, min_size=1, max_size=5))
def test_what_the_enforcer_stops_is_exactly_what_the_judge_finds(tmp_path, scenario, steps):
    play = Play(scenario, tmp_path)
    play.turn(says("Hello."))
    for name, *what in steps:
        getattr(play, name)(*what)
    assert findings(play.free, tmp_path).keys() == play.stopped
    assert findings(play.enforced, tmp_path) == dict.fromkeys(play.stopped, True)
