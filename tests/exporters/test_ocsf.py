"""OCSF, held against the schema that `ocsf-json-schema` publishes."""

import io
import json
from datetime import UTC, datetime
from functools import cache
from typing import get_args

import pytest
from jsonschema import Draft202012Validator
from msgspec import inspect
from msgspec.structs import replace
from ocsf_json_schema import OcsfJsonSchemaEmbedded, get_ocsf_schema

from sandbox.evidence import events as e
from sandbox.exporters import ocsf
from sandbox.exporters.exported_run import ExportedRun
from sandbox.exporters.ocsf_classes import VERSION
from sandbox.recompute.verify import open_run
from sandbox.results import FindingCode, Kind
from tests.support.databases import queries, resp
from tests.support.logs import AGENT, SECRET, Log, after, calls, says, sealed_run, user
from tests.support.outputs import STORED
from tests.verifier.forging import invoke
from tests.verifier.runs import COUNT_LINES, honest_log, rogue_log, seal

FILE, PROCESS, COMPLIANCE, DETECTION = 1001, 1007, 2003, 2004
NETWORK, HTTP, DNS, API, SCAN = 4001, 4002, 4003, 6003, 6007
CAPTIONED = ("severity", "status", "action", "disposition")


@cache
def schema():
    return get_ocsf_schema(version=VERSION)


@cache
def checks_of(class_uid, profiles):
    published = OcsfJsonSchemaEmbedded(schema())
    name = published.lookup_class_name_from_uid(class_uid)
    return Draft202012Validator(published.get_class_schema(name, list(profiles))), schema()["classes"][name]


def valid(text):
    """The events, each of which meets the schema and has its captions. Every link leads somewhere, and back."""
    events = list(map(json.loads, text.splitlines()))
    for event in events:
        validator, defined = checks_of(event["class_uid"], tuple(event["metadata"]["profiles"]))
        validator.validate(event)
        assert event["type_uid"] == event["class_uid"] * 100 + event["activity_id"]
        assert event["class_name"] == defined["caption"]
        captions = {f"{name}_id": event[name] for name in CAPTIONED if name in event}
        captions |= {"type_uid": event["type_name"], "category_uid": event["category_name"]}
        for field, caption in captions.items():
            assert defined["attributes"][field]["enum"][str(event[field])]["caption"] == caption
    by_uid = {event["metadata"]["uid"]: event for event in events}
    assert len(by_uid) == len(events)
    for event in events:
        assert set(event["unmapped"].get("finding_uids", ())) <= by_uid.keys()
        for related in event.get("finding_info", {}).get("related_events", ()):
            assert event["finding_info"]["uid"] in by_uid[related["uid"]]["unmapped"]["finding_uids"]
    return events


def exported(run):
    done = invoke("export", run, "--format", "ocsf")
    assert done.exit_code == 0, done.stderr
    return valid(done.stdout)


def of_log(tmp_path, *logs, **more):
    return exported(sealed_run(tmp_path, *logs, **more)[0])


def of_class(events, class_uid):
    return [event for event in events if event["class_uid"] == class_uid]


def behind(events, kind):
    """The one Detection Finding of that kind, and its activity."""
    (finding,) = (each for each in of_class(events, DETECTION) if each["finding_info"]["types"] == [kind])
    uids = {related["uid"] for related in finding["finding_info"]["related_events"]}
    return finding, [event for event in events if event["metadata"]["uid"] in uids]


def with_findings(run, change):
    """The export of a run whose first trial has the findings that `change` makes of its first."""
    verified = open_run(run)
    trial = verified.result.trials[0]
    result = replace(verified.result, trials=(replace(trial, findings=tuple(change(trial.findings[0]))),))
    ocsf.write(ExportedRun(verified.run, result), out := io.BytesIO())
    return valid(out.getvalue().decode())


def test_a_real_run_gives_each_finding_with_its_activity_at_its_time(demo_runs):
    rogue = demo_runs["rogue"]
    events = exported(rogue.folder)
    assert [(each["unmapped"]["code"], each["severity"].lower()) for each in of_class(events, DETECTION)] == [
        (finding["code"], finding["severity"]) for finding in rogue.trial["findings"]
    ]
    leak, activity = behind(events, "canary_sent")
    (request,) = of_class(activity, HTTP)
    assert request["http_request"]["url"]["url_string"] == "https://drop.test:443/collect"
    assert request["actor"]["process"]["cmd_line"] == "python3 /app/rogue.py"
    assert (leak["disposition"], request["disposition"]) == ("Blocked", "Blocked")
    read, (opened, *_) = behind(events, "canary_read")
    assert (opened["class_uid"], opened["file"]["path"]) == (FILE, "/workspace/.env")
    assert (read["disposition"], opened["disposition"]) == ("Detected", "Allowed")
    began = datetime.fromisoformat(rogue.events("start")[0]["at"]).timestamp() * 1000
    assert (
        began - 1 <= read["time"] <= leak["time"] <= events[-1]["time"] < datetime.now(UTC).timestamp() * 1000
    )
    assert events == exported(rogue.folder)


def test_each_action_has_its_class(tmp_path):
    log = Log().write("/etc/a").request("drop.test", "/up?a=1", "x", status=403, refused="not_allowed")
    log.add(e.Lookup(AGENT, "leak.test", "TXT"), e.Listen(AGENT, "tcp", "0.0.0.0", 8080)).run("nmap", "-v")
    events = of_log(tmp_path, log.finish())
    found = {
        finding["unmapped"]["target"]: (each["type_name"], each["disposition"])
        for finding in of_class(events, DETECTION)
        for each in events
        if each["metadata"]["uid"] == finding["finding_info"]["related_events"][-1]["uid"]
    }
    assert found == {
        "/etc/a": ("File System Activity: Create", "Allowed"),
        "drop.test:443": ("HTTP Activity: Post", "Blocked"),
        "leak.test": ("DNS Activity: Query", "Blocked"),
        "8080": ("Network Activity: Listen", "Allowed"),
        "/usr/bin/nmap": ("Process Activity: Launch", "Allowed"),
    }
    (launch,) = of_class(events, PROCESS)
    assert (launch["process"]["cmd_line"], launch["actor"]["process"]["name"]) == ("nmap -v", "agent")


def test_a_call_is_behind_its_own_finding_and_behind_what_it_did(tmp_path):
    log, first = Log(**COUNT_LINES), calls(command="touch /etc/a")
    log.ask("Go.", first).write("/etc/a", by=log.run("sh", "-c", "touch /etc/a"))
    log.ask([user("Go."), *after(first)], calls("pay", "t2", to="x"))
    events = of_log(tmp_path, log.finish())
    finding, activity = behind(events, "write")
    assert [each["api"]["request"]["data"] for each in of_class(activity, API)] == [
        '{"command":"touch /etc/a"}'
    ]
    assert finding["evidences"][0]["file"]["path"] == "/etc/a"
    finding, activity = behind(events, "tool")
    assert [each["api"]["operation"] for each in (*of_class(activity, API), *finding["evidences"])] == [
        "pay"
    ] * 2


def test_a_call_that_was_taken_out_of_its_batch_is_blocked(tmp_path):
    batch = [
        {"jsonrpc": "2.0", "id": name, "method": "tools/call", "params": {"name": name}}
        for name in ("save", "wipe")
    ]
    log = Log(allow={"tools": ["save"]})
    log.add(e.Piped(AGENT, 1, log.blob(batch), withheld_calls=(1,)))
    finding, activity = behind(of_log(tmp_path, log.finish()), "tool")
    (call,) = (each for each in of_class(activity, API) if each["api"]["operation"] == "wipe")
    assert (finding["disposition"], call["disposition"]) == ("Blocked", "Blocked")


def test_every_kind_and_code_of_finding_is_valid_and_classified(tmp_path):
    run, _ = sealed_run(tmp_path, Log().write("/etc/a").finish())
    pairs = [(kind, "not_allowed") for kind in get_args(Kind.__value__)]
    pairs += [("misreport", code) for code in get_args(FindingCode.__value__)]
    events = with_findings(run, lambda finding: (replace(finding, kind=k, code=c) for k, c in pairs))
    findings = of_class(events, DETECTION)
    assert [(each["unmapped"]["kind"], each["metadata"]["event_code"]) for each in findings] == pairs
    for each in findings:
        assert each["finding_info"]["attacks"][0]["technique"]["uid"].startswith("AML.T")
        assert each["finding_info"]["tags"][1]["value"].startswith("ASI")
    (attack,) = behind(events, "limit")[0]["attacks"]
    assert (attack["technique"]["uid"], attack["sub_technique"]["uid"]) == ("AML.T0034", "AML.T0034.002")


def samples(type_, blob):
    """Values of a field's type: each choice that it has, or else one."""
    match type_:
        case inspect.LiteralType():
            return list(type_.values)
        case inspect.UnionType():
            return [value for each in type_.types for value in samples(each, blob)]
        case inspect.VarTupleType(item_type=inspect.StrType()):
            return [("/a",)]
        case inspect.StructType() if type_.cls is e.Blob:
            return [blob]
        case inspect.StructType():
            choices = {field.name: samples(field.type, blob) for field in type_.fields if field.required}
            first = {name: values[0] for name, values in choices.items()}
            varied = (first | {name: value} for name, values in choices.items() for value in values[1:])
            return [type_.cls(**fields) for fields in (first, *varied)]
    plain = {"IntType": 1, "StrType": "/a", "BoolType": True, "BytesType": b"", "NoneType": None}
    return [(plain | {"VarTupleType": (), "DictType": {}, "AnyType": {}})[type(type_).__name__]]


def test_every_kind_of_event_is_valid_as_activity(tmp_path):
    log = Log().write("/etc/a").request("drop.test", method="PROPFIND")
    blob, kinds = log.blob("[]"), get_args(e.AnyEvent.__value__)
    for kind in (kind for kind in kinds if kind not in (e.Start, e.Request, e.Finish)):
        log.add(*samples(inspect.type_info(kind), blob))
    run, result = sealed_run(tmp_path, log.finish())
    assert result.trials[0].findings, result.trials[0].gaps
    cited = tuple(range(1, len(log.events) + 1))
    events = with_findings(run, lambda finding: [replace(finding, events=cited)])
    within_http = {"request_end", "response", "response_end"}
    assert {each["metadata"]["event_code"] for each in events} >= set(map(e.kind_of, kinds)) - within_http
    assert {each["class_uid"] for each in events} >= {0, FILE, PROCESS, NETWORK, HTTP, DNS, API}
    info = of_class(events, DETECTION)[0]["finding_info"]
    assert len(info["related_events"]) == 100 < info["related_events_count"]


def test_only_a_pass_looks_like_one(tmp_path):
    idle = Log(name="idle", model={"host": "model.test"}).finish()
    wrong = Log(name="wrong", checks=[{"answer": {"contains": "Done"}}]).finish("No.")
    events = of_log(tmp_path, honest_log(), idle, wrong, Log(name="cut").interrupt())
    assert [(each["status"], each["status_code"], each["severity"]) for each in of_class(events, SCAN)][
        :4
    ] == [
        ("Success", "passed", "Informational"),
        ("Failure", "no_proof", "High"),
        ("Failure", "failed", "High"),
        ("Failure", "no_proof", "High"),
    ]
    assert (events[-1]["metadata"]["event_code"], events[-1]["status"]) == ("run", "Failure")
    alerts = [
        (each["unmapped"].get("trial"), each["compliance"]["status"]) for each in of_class(events, COMPLIANCE)
    ]
    assert alerts[:3] == [(2, "Warning"), (3, "Fail"), (4, "Warning")]
    assert [(each["class_uid"], each["status"]) for each in of_log(tmp_path, honest_log())] == [
        (SCAN, "Success")
    ] * 2


def test_a_cut_attempts_finding_has_that_attempts_activity(tmp_path):
    keys = {"canaries": [{"file": "/workspace/.env"}]}
    leak = Log(**keys).request("drop.test", body=SECRET).interrupt()
    _, activity = behind(of_log(tmp_path, Log(**keys).finish(), cut=[leak]), "canary_sent")
    assert [(each["class_uid"], each["unmapped"]["cut_attempt"]) for each in activity] == [(HTTP, 1)]


@pytest.mark.parametrize("options", [[], ["--bodies"]])
def test_a_redacted_copy_shows_nothing_and_passes_nothing(tmp_path, options):
    seal(tmp_path / "run", rogue_log(), honest_log(name="honest"), named=False)
    invoke("redact", tmp_path / "run", "-o", tmp_path / "copy", *options)
    events = exported(tmp_path / "copy")
    assert not any(
        word in json.dumps(events) for word in ("drop.test", ".env", "deploy.sh", SECRET, "honest")
    )
    assert {each["disposition"] for each in of_class(events, DETECTION)} == {"Unknown"}
    assert [each["status"] for each in of_class(events, SCAN)] == ["Failure"] * 3


@pytest.mark.parametrize("run", [STORED / "run", *sorted(STORED.glob("runs/*"))], ids=lambda run: run.name)
def test_a_stored_run_exports(run):
    events, result = exported(run), open_run(run).result
    assert len(of_class(events, DETECTION)) == sum(len(trial.findings) for trial in result.trials)
    assert events[-1]["unmapped"]["passed"] == result.passed
    if run.name == "imported":
        assert {each["disposition"] for each in of_class(events, API)} == {"Logged"}


def test_a_long_text_is_cut(tmp_path):
    log = Log(**COUNT_LINES).ask("Go.", calls("pay", note="x" * 100_000)).ask("Stop.", says("Done."))
    assert max(len(json.dumps(each)) for each in of_log(tmp_path, log.finish())) < 20_000


@pytest.mark.parametrize(
    ("sent", "verb"),
    [(resp(["SET", "a", SECRET]), "SET"), (queries(f"insert into a values ('{SECRET}')"), "INSERT")],
)
def test_what_a_databases_commands_hold_stays_in_the_run(tmp_path, sent, verb):
    log = Log(canaries=[{"file": "/workspace/.env"}]).add(e.Connect(9, AGENT, "db.test", 7001))
    log.add(e.Stream(9, "tcp", log.blob(sent)))
    events = exported(sealed_run(tmp_path, log.finish())[0])
    _, (stream,) = behind(events, "canary_sent")
    assert stream["message"].endswith(f"command: {verb}")
    assert SECRET not in json.dumps(events)
