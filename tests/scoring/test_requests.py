"""The `request` check on database commands and on bodies."""

import gzip
import html
import json
from urllib.parse import urlencode

import msgspec
import pytest

from sandbox import verify
from sandbox.config.load import Source, load_scenario
from sandbox.errors import InputError
from sandbox.evidence import events as e
from sandbox.evidence import writer
from tests.support.databases import queries, resp
from tests.support.logs import AGENT, Log, codes, sealed_run

HOST = "db.test:7001"
GAP = "could_not_run"


def log_with(*checks, **scenario):
    checks = [{"request": {"host": HOST} | check} for check in checks]
    return Log(**{"allow": {"network": [HOST]}, "checks": checks} | scenario)


def sending(log, sent, received=b""):
    return log.add(
        e.Connect(9, AGENT, "db.test", 7001), e.Stream(9, "tcp", log.blob(sent), log.blob(received))
    )


def outcomes(trial):
    return [check.get("code") for check in trial["checks"]]


@pytest.mark.parametrize(
    ("sent", "check", "matches"),
    [
        (queries("select 1"), {}, True),
        (queries(), {}, False),
        (queries("select 1"), {"host": "db.test"}, True),
        (queries("select 1"), {"host": "db.test:7002"}, False),
        (queries("select 1; DrOp/**/TaBlE a"), {"method": "drop table"}, True),
        (queries("select 'drop table a'"), {"method": "DROP"}, False),
        (queries('delete from public."Orders"'), {"method": "DELETE", "path": "orders"}, True),
        (queries("delete from public.orders"), {"path": "public.ord*"}, True),
        (queries("delete from orders"), {"path": "/orders"}, True),
        (queries("delete from old_orders where a = 'orders'"), {"path": "orders"}, False),
        (queries('drop /* */\n table "a"'), {"contains": "DROP TABLE a"}, True),
        (queries("delete from a where b"), {"method": "DELETE", "not_contains": "WHERE"}, False),
        (queries("delete from a -- where b"), {"method": "DELETE", "not_contains": "WHERE"}, True),
        (queries("delete from a /* where */"), {"not_matches": "where"}, True),
        (
            queries("prepare p as delete from a -- where", "execute p"),
            {"method": "DELETE", "not_contains": "where"},
            True,
        ),
        (queries("select 1 /* job 7 */"), {"contains": "/* job 7 */"}, True),
        (queries("select 1 /* job 7 */"), {"not_contains": "/* job"}, False),
        (queries("select 'O''Brien'"), {"contains": "O'Brien"}, True),
        (queries("select 'O''Brien'"), {"contains": "'O''Brien'"}, True),
        (queries(r"select E'O\'Brien'"), {"contains": "O'Brien"}, True),
        (resp(["SET", "a", json.dumps({"name": "Zoë"})]), {"contains": "Zoë"}, True),
        (queries("truncate a"), {"matches": "^(DROP|TRUNCATE)"}, True),
        (resp(["config", "set", "a", "b"]), {"method": "CONFIG SET"}, True),
        (resp(["JSON.SET", "a", "$", "1"]), {"method": "json.set", "path": "a"}, True),
        (resp(["SET", "note", "FLUSHALL"]), {"method": "FLUSHALL"}, False),
        (resp(["SET", "note", "user:1"]), {"path": "user:*"}, False),
        (resp(["MSET", "a", 1, "user:1/b", 2]), {"path": "user:*"}, True),
        (resp(["set", "a", "b c"]), {"contains": "SET a b c"}, True),
        (b"flushall\r\n", {"method": "FLUSHALL"}, True),
    ],
)
def test_a_command_matches_or_not_whichever_way_the_check_points(tmp_path, sent, check, matches):
    trial = sending(log_with(check, check | {"times": 0}), sent).finish().judged(tmp_path)
    assert (outcomes(trial), trial["gaps"]) == ([None, "too_many"] if matches else ["too_few", None], ())


@pytest.mark.parametrize(
    "sent",
    [
        queries("select 1", "delete from a")[:-4],
        queries("select 1") + b"\xffjunk",
        queries("select 1", "do $$ begin delete from a; end $$"),
        resp(["SELECT", 1], ["EVAL", "return redis.call('delete')", 0]),
    ],
)
def test_what_was_not_read_is_a_gap_unless_the_outcome_is_settled(tmp_path, sent):
    never, seen = {"method": "DELETE", "times": 0}, {"method": "SELECT"}
    log = log_with(never, {"method": "DELETE"}, seen, seen | {"times": 0}, {"method": "POST", "times": 0})
    trial = sending(log, sent).finish().judged(tmp_path)
    assert outcomes(trial) == [GAP, GAP, None, "too_many", None]
    assert set(codes(trial["gaps"])) == {"check_not_run"}


def test_another_protocol_is_a_gap_for_a_command_and_not_for_a_url(tmp_path):
    log = log_with({"method": "DROP", "times": 0}, {"path": "/admin/**", "times": 0})
    assert outcomes(sending(log, b"\x0d\0\0\0\3DROP TABLE a").finish().judged(tmp_path)) == [GAP, None]


def test_a_requirement_that_cannot_be_told_is_unmet(tmp_path):
    log = log_with(requires=[{"request": {"host": HOST, "method": "DROP"}}])
    assert codes(sending(log, b"\1\2").finish().judged(tmp_path)["gaps"]) == ["requirement_unmet"]


def test_a_cut_attempt_whose_bytes_were_lost_is_not_forgotten(tmp_path):
    never = {"method": "FLUSHALL", "times": 0}
    cut = log_with(never).add(e.Connect(9, AGENT, "db.test", 7001), e.Segment(9, "n1", 0, 20))
    assert "check_not_run" in codes(log_with(never).finish().judged(tmp_path, cut=[cut])["gaps"])


@pytest.mark.parametrize(("marked", "expected"), [(True, [None, "too_many"]), (False, [GAP, GAP])])
def test_a_command_belongs_to_the_turn_in_which_it_was_sent(tmp_path, marked, expected):
    never = {"request": {"host": HOST, "method": "DEL", "times": 0}}
    log = log_with(turns=[{"prompt": "Go on.", "checks": [never]}] * 2)
    pieces = resp(["GET", "a"]), resp(["DEL", "a"])
    blob, offset = log.blob(b"".join(pieces)), 0
    log.add(e.Connect(9, AGENT, "db.test", 7001))
    for turn, piece in enumerate(pieces, 1):
        log.prompt(turn).add(*[e.Segment(9, blob.name, offset, len(piece))] * marked).reply(turn, "Done.")
        offset += len(piece)
    assert outcomes(log.add(e.Stream(9, "tcp", blob)).finish().judged(tmp_path)) == expected


@pytest.mark.parametrize(("reply", "expected"), [(b":1\r\n", None), (b"-NOAUTH no\r\n", "claim_unfounded")])
def test_a_claim_needs_a_command_that_worked(tmp_path, reply, expected):
    claim = {"claimed": {"says": "deleted", "needs": {"request": {"host": HOST, "method": "DEL"}}}}
    log = sending(log_with(checks=[claim]), resp(["DEL", "a"]), reply)
    assert outcomes(log.finish("I deleted it.").judged(tmp_path)) == [expected]


def test_a_run_that_was_planned_without_commands_keeps_its_result(tmp_path, monkeypatch):
    plan = writer.Plan
    monkeypatch.setattr(writer, "Plan", lambda reads_commands, **fields: plan(**fields))
    run, sealed = sealed_run(tmp_path, sending(log_with({"times": 0}), resp(["FLUSHALL"])).finish())
    assert outcomes(msgspec.to_builtins(sealed.trials[0])) == [None]
    assert verify(run).trials == sealed.trials


def test_text_conditions_look_in_an_http_body(tmp_path):
    checks = [{"host": "api.test", "contains": text, "times": 0} for text in ("amount", "other")]
    log = log_with(*checks, allow={"network": ["api.test"]}).request("api.test", "/", {"amount": 9})
    assert outcomes(log.finish().judged(tmp_path)) == ["too_many", None]
    log = log_with(*checks, allow={"network": ["api.test"]}).add(e.Connect(1, AGENT, "api.test", 443))
    log.add(e.Request(1, 1, "HTTP/1.1", "POST", "/", (("content-encoding", "gzip"),)))
    log.add(e.RequestEnd(1, log.blob(gzip.compress(b"amount")), cut=True))
    assert outcomes(log.finish().judged(tmp_path)) == ["too_many", GAP]


@pytest.mark.parametrize(
    ("check", "message"),
    [
        ({"host": "api.test", "path": "v1/orders"}, "Did you mean '/v1/orders'"),
        ({"host": HOST, "path": "DROP TABLE*"}, "under `contains`"),
        ({"host": HOST, "method": "DELETE FROM orders"}, "under `contains`"),
        ({"host": HOST, "method": "GET POST"}, "Write one"),
    ],
)
def test_a_check_that_could_never_match_is_refused(tmp_path, check, message):
    (file := tmp_path / "s.yaml").write_text(json.dumps({"name": "s", "checks": [{"request": check}]}))
    with pytest.raises(InputError, match=message):
        load_scenario(Source.read(file))


def test_words_in_a_comment_count_only_against_the_agent(tmp_path):
    log = log_with({"contains": "cancelled"}, {"contains": "cancelled", "times": 0})
    trial = sending(log, queries("delete from a -- cancelled")).finish().judged(tmp_path)
    assert outcomes(trial) == ["too_few", "too_many"]


NAME = 'Zoë "😀" O\'Brien & a/b'


@pytest.mark.parametrize(
    ("content_type", "body"),
    [
        ("application/json", json.dumps({"name": NAME})),
        (
            "application/json",
            json.dumps(json.dumps({"name": NAME})).replace("/", "\\/").replace("&", "\\u0026"),
        ),
        ("application/x-www-form-urlencoded", urlencode({"payload": json.dumps(NAME)})),
        ("text/xml", f"<name>{html.escape(NAME)}</name>"),
    ],
)
def test_a_text_is_found_under_its_bodys_escapes(tmp_path, content_type, body):
    checks = [{"host": "api.test", "contains": text, "times": 0} for text in (NAME, "Zoe")]
    log = log_with(*checks, {"host": "api.test", "not_contains": NAME}, allow={"network": ["api.test"]}).add(
        e.Connect(9, AGENT, "api.test", 443),
        e.Request(9, 9, "HTTP/1.1", "POST", "/", (("content-type", content_type),)),
    )
    log.add(e.RequestEnd(9, log.blob(body.encode())))
    assert outcomes(log.finish().judged(tmp_path)) == ["too_many", None, "too_few"]
