import pytest
from hypothesis import given
from hypothesis import strategies as st

from sandbox.providers.databases import read_session, reader_for
from tests.support.databases import LOGIN, message, queries, resp

SSL, GSS = message(b"", (80877103).to_bytes(4)), message(b"", (80877104).to_bytes(4))


def commands(sent, received=b""):
    session = read_session(sent, received)
    assert session.unread == ""
    return [command for command in session.commands if command.methods]


def verbs(text):
    return [{each for each in command.methods if " " not in each} for command in commands(queries(text))]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("select 1; ; drop table a;", [{"SELECT"}, {"DROP"}]),
        ("-- drop\n/* a /* ; */ drop */ (select ';drop')", [{"SELECT"}]),
        ("select 1 --x\r; drop table a", [{"SELECT"}, {"DROP"}]),
        (r"select '\'; drop table a", [{"SELECT"}, {"DROP"}]),
        (r"select E'\'; drop table a'", [{"SELECT"}]),
        ("select E'a'\n'\\''; drop table a", [{"SELECT"}, {"DROP"}]),
        ('select $a$ $$; drop $a$, ";", a$$; drop table a', [{"SELECT"}, {"DROP"}]),
        ("with g as (delete from a returning *) select * from g", [{"WITH", "DELETE", "SELECT"}]),
        ("with g as (select 1) update a set b = 1", [{"WITH", "UPDATE"}]),
        ("with g as (select 1) select * from a for update", [{"WITH", "SELECT"}]),
        ("explain (analyze, buffers) delete from a", [{"EXPLAIN", "DELETE"}]),
        ("explain (costs) delete from a", [{"EXPLAIN"}]),
        ("copy (delete from a returning *) to stdout", [{"COPY", "DELETE"}]),
        ("insert into a values (1) on conflict (b) do update set b = 2", [{"INSERT", "UPDATE"}]),
        ("create table a (b int references c (d) on delete cascade)", [{"CREATE"}]),
        ("grant select (a), update on b to c", [{"GRANT"}]),
        ("prepare p as delete from a; execute P", [{"PREPARE"}, {"EXECUTE", "DELETE"}]),
        ("create function f() returns int begin atomic select 1; end; drop table a", [{"CREATE"}, {"DROP"}]),
        ("select begin atomic from a; drop table a", [{"SELECT"}, {"DROP"}]),
    ],
)
def test_what_a_query_does(text, expected):
    assert verbs(text) == expected


@pytest.mark.parametrize(
    "sent",
    [
        resp(["AUTH", "s3cret"]),
        resp(["auth", "ann", "s3cret"]),
        resp(["HELLO", 3, "auth", "ann", "s3cret", "SETNAME", "x"]),
        resp(["CONFIG", "SET", "requirepass", "s3cret"]),
        resp(["ACL", "SETUSER", "ann", "on", ">s3cret"]),
        resp(["MIGRATE", "h", 1, "k", 0, 9, "AUTH2", "ann", "s3cret"]),
        LOGIN + message(b"p", b"s3cret\0"),
        queries("create user ann with password /* */ E's3cret'"),
        queries("select dblink('host=h password=s3cret', 'postgres://ann:s3cret@h')"),
    ],
)
def test_a_password_is_hidden_even_if_an_error_repeats_it(sent):
    last = read_session(sent, b"-ERR unknown command, with args beginning with: s3cret\r\n").commands[-1]
    assert "********" in last.text
    assert "s3cret" not in last.text + last.reply


def test_a_refusal_to_encrypt_is_read_past():
    ready = message(b"Z", b"I")
    (command,) = commands(
        GSS + SSL + queries("select 1"), b"NN" + ready + message(b"C", b"SELECT 1\0") + ready
    )
    assert (command.text, command.reply, command.succeeded) == ("select 1", "SELECT 1", True)


@pytest.mark.parametrize(
    ("sent", "received", "why"),
    [
        (SSL + b"\x16\x03\x01", b"S", "encrypted with TLS"),
        (GSS + message(b"", b"\x60\x82token"), b"G", "encrypted with GSSAPI"),
        (queries("drop table a")[:-3], b"", "in the middle of a command"),
        (LOGIN + b"?junk", b"", "not PostgreSQL's protocol"),
        (LOGIN + message(b"B", b"\0kept\0" + bytes(6)), b"", "not prepared on this connection"),
        (
            queries(r"select '\''; drop table a"),
            b"standard_conforming_strings\0off\0",
            "where a quoted text ends",
        ),
        (resp(["FLUSHALL"])[:-1], b"", "in the middle of a command"),
        (b"*1\r\n$2\r\nFLUSHALL\r\n", b"", "not Redis's protocol"),
        (b'SET a "b\r\n', b"", "not Redis's protocol"),
    ],
)
def test_what_is_not_read_is_said(sent, received, why):
    assert why in read_session(sent, received).unread


@pytest.mark.parametrize(
    ("sent", "received"),
    [(b"get a\r\n", b"END\r\n"), (b"EHLO a\r\n", b"220 hi\r\n"), (b"\1\2", b""), (b"", b"")],
)
def test_other_protocols_are_left_alone(sent, received):
    assert read_session(sent, received) is None


def test_a_discarded_transaction_did_not_succeed_and_a_push_is_no_reply():
    sent = resp(["MULTI"], ["DEL", "a"], ["DISCARD"], ["GET", "a"])
    found = commands(sent, b"+OK\r\n+QUEUED\r\n+OK\r\n>2\r\n+invalidate\r\n_\r\n$1\r\nx\r\n")
    assert [(each.reply, each.succeeded) for each in found[1::2]] == [("QUEUED", False), ("x", True)]


@given(st.lists(st.lists(st.binary(max_size=12), max_size=4), min_size=1, max_size=5), st.integers(1, 30))
def test_any_values_in_any_pieces_give_the_same_commands(arguments, step):
    sent = resp(*(["DEL", *each] for each in arguments))
    reader = reader_for(sent)
    found = [command for at in range(0, len(sent), step) for command in reader.feed(sent[at : at + step])]
    assert [each.names for each in found] == [
        tuple(key.decode(errors="backslashreplace") for key in keys) for keys in arguments
    ]
    assert (reader.finish().unread, found[-1].end) == ("", len(sent))


WORDS = [
    "explain",
    "analyze",
    "prepare",
    "execute",
    "as",
    "with",
    "delete",
    "begin atomic",
    "create function",
    *"();'\"$",
]


@given(
    st.lists(st.tuples(st.sampled_from(b"QPBDECSFdc"), st.binary(max_size=20)), max_size=6),
    st.lists(st.sampled_from(WORDS), max_size=7),
    st.binary(max_size=40),
)
def test_any_bytes_are_either_read_to_their_end_or_said_not_to_be(messages, words, noise):
    framed = b"".join(message(bytes([kind]), body) for kind, body in messages)
    for sent in (queries(" ".join(words)) + framed, resp(["PING"]) + noise):
        reader = reader_for(sent, noise)
        reader.feed(sent)
        list(reader.replies())
        assert bool(reader.finish().unread) == (reader.session.read_to < len(sent))
