"""Event logs written by hand, for testing the timeline, the judge and the verifier without a container.

log = Log(checks=[{"answer": {"contains": "Done"}}])
log.open("/etc/shadow")
trial = log.finish("Done.").judged(tmp_path)
"""

import itertools
import json
import tempfile
from pathlib import Path

import msgspec

from sandbox.config.load import Source, load_scenario
from sandbox.config.plan import Image
from sandbox.evidence import events as e
from sandbox.evidence import keys
from sandbox.evidence.event_log import LogWriter
from sandbox.evidence.writer import RunWriter
from sandbox.recompute.sealing import judge_and_seal
from sandbox.scoring import METHOD
from sandbox.verifier import layout
from sandbox.verifier.hash_chain import first_link

AGENT = 2
"""The number of the agent's own process."""
SECRET = "k3j9x0q7w2m5v8b1n4c6z0l7h2g9f5d3"
IMAGE = Image(name="agent:1", digest="sha256:" + "1" * 64)
SHELL = {"name": "shell", "input_schema": {"type": "object"}}


def as_bytes(body):
    return (
        body
        if isinstance(body, bytes)
        else body.encode()
        if isinstance(body, str)
        else json.dumps(body).encode()
    )


def user(text):
    return {"role": "user", "content": text}


def says(text):
    return {"content": [{"type": "text", "text": text}], "stop_reason": "end_turn"}


def calls(tool="shell", id="t1", **arguments):
    return {
        "content": [{"type": "tool_use", "id": id, "name": tool, "input": arguments}],
        "stop_reason": "tool_use",
    }


def after(reply, result="ok"):
    """The messages by which an agent repeats a reply, and reports on its calls."""
    blocks = [block for block in reply["content"] if block["type"] == "tool_use"]
    results = [{"type": "tool_result", "tool_use_id": block["id"], "content": result} for block in blocks]
    return [{"role": "assistant", "content": reply["content"]}, user(results)]


def stream(*events):
    return "".join(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in events)


class Log:
    """One attempt at a scenario, whose keys are the arguments. Its sensors are ready, and its agent has started."""

    def __init__(self, **scenario):
        self.scenario = {"name": "test"} | scenario
        self.blobs = {}
        self._processes, self._exchanges = itertools.count(AGENT + 1), itertools.count(1)
        planted = (each["file"] for each in scenario.get("canaries", ()))
        canaries = tuple(e.PlantedCanary(path, SECRET, path) for path in planted)
        self.events = [
            *map(e.Ready, e.SENSORS),
            e.Start("", ("agent",), True, "0:0", "/root", canaries, (), (), {}, sensors=e.SENSORS),
            e.Fork(1, None, 1),
            e.Exec(AGENT, 1, "/usr/bin/agent", ("agent",), "agent", True),
        ]

    def add(self, *events):
        self.events += events
        return self

    def blob(self, body):
        if not (content := as_bytes(body)):
            return None
        self.blobs[name := f"n{len(self.blobs) + 1}"] = content
        return e.Blob(name, len(content))

    def run(self, *argv, by=AGENT):
        """Starts a program of the image's, and gives the number of its process."""
        forked, process = next(self._processes), next(self._processes)
        self.add(
            e.Fork(forked, by, forked), e.Exec(process, forked, f"/usr/bin/{argv[0]}", argv, argv[0], True)
        )
        return process

    def open(self, path, by=AGENT, canary=None):
        return self.add(e.Open(by, path, canary))

    def write(self, path, by=AGENT):
        return self.add(e.Open(by, path), e.Write(by, path, new=True))

    def request(self, host, target="/", body=b"", reply=b"", *, status=200, cut_by=None, by=AGENT, **more):
        """With no status, there is no response."""
        number, method = next(self._exchanges), more.get("method") or ("POST" if body else "GET")
        is_stream = as_bytes(reply).startswith(b"event:")
        headers = (("content-type", "text/event-stream" if is_stream else "application/json"),)
        self.add(
            e.Connect(number, by, host, 443),
            e.Request(number, number, "HTTP/1.1", method, target, (), refused=more.get("refused")),
            e.RequestEnd(number, self.blob(body)),
        )
        if problem := more.get("unreached"):
            self.add(e.Unreached(number, problem))
        if status:
            self.add(e.Response(number, status, headers))
        return self.add(e.ResponseEnd(number, self.blob(reply), cut_by=cut_by))

    def ask(
        self, messages, reply=b"", *, tools=(SHELL,), model="large", system="", host="model.test", **more
    ):
        """One request in Anthropic's API."""
        messages = [user(messages)] if isinstance(messages, str) else messages
        body = {"model": model, "system": system, "tools": tools, "messages": messages}
        body["stream"] = as_bytes(reply).startswith(b"event:")
        return self.request(host, "/v1/messages", body, reply, **more)

    def socket(self, host, target, *messages, closed_by_server=False):
        """Each message is a pair: whether the agent sent it, and its body."""
        number, sides = next(self._exchanges), {True: b"", False: b""}
        self.add(
            e.Connect(number, AGENT, host, 443),
            e.Request(number, number, "HTTP/1.1", "GET", target, (("upgrade", "websocket"),)),
            e.RequestEnd(number, None),
            e.Response(number, 101, ()),
            e.ResponseEnd(number, None),
        )
        for sent, body in messages:
            self.add(e.Message(number, sent, "text", len(sides[sent]), len(as_bytes(body))))
            sides[sent] += as_bytes(body)
        blobs = self.blob(sides[True]), self.blob(sides[False])
        return self.add(e.Stream(number, "websocket", *blobs, closed_by_server=closed_by_server))

    def prompt(self, turn, text="Go on."):
        return self.add(e.Prompted(turn, self.blob(text)))

    def reply(self, turn, answer, status=0):
        return self.add(e.Replied(turn, self.blob(answer) or e.Blob("", 0), status=status))

    def finish(self, answer="", exit_code=0):
        return self.add(e.Finish(exit_code, self.blob(answer), None), *map(e.Ended, e.SENSORS))

    def interrupt(self, answer=""):
        return self.add(e.GapEvent("run", "the run was interrupted", "interrupted")).finish(answer, None)

    def judged(self, folder, cut=()):
        """The trial's result, as `--json` has it."""
        return msgspec.to_builtins(sealed_run(folder, self, cut=cut)[1].trials[0])


def begin_run(folder, *logs, method=METHOD, thresholds=None):
    """A run whose plan has one trial of each log's scenario. Gives its writer, and the plan's digest."""
    folder = Path(tempfile.mkdtemp(dir=folder))
    writer = RunWriter("test", folder / "run")
    for log in logs:
        (folder / "case.yaml").write_text(json.dumps(log.scenario))
        writer.add_case(load_scenario(Source.read(folder / "case.yaml")).case, Path("case.yaml"), 1)
    return writer, writer.add_plan(IMAGE, method, thresholds or {})


def write_attempt(run, plan_digest, number, log, cut=0):
    (blobs := run / layout.blobs(number, cut)).mkdir(parents=True)
    for name, content in log.blobs.items():
        (blobs / name).write_bytes(content)
    writer = LogWriter(run / layout.events(number, cut), first_link(plan_digest, number), int)
    for event in log.events:
        writer.emit(event)
    writer.close()


def sealed_run(folder, *logs, cut=(), render=None, **plan):
    """Gives the run's folder and its result. `cut` are earlier attempts at the first trial."""
    writer, plan_digest = begin_run(folder, *logs, **plan)
    for number, log in enumerate(logs, 1):
        write_attempt(writer.path, plan_digest, number, log)
    for number, log in enumerate(cut, 1):
        write_attempt(writer.path, plan_digest, 1, log, number)
    return writer.path, judge_and_seal(writer, keys.local_signer(), render)


def codes(records):
    return [record["code"] for record in records]
