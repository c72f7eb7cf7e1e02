"""Real clients and real servers, with the proxy's `forward` between them."""

import asyncio
import datetime
import decimal
import json
import os
import socket
import subprocess
import uuid

import pytest
import redis
from click.testing import CliRunner

from sandbox.cli.main import main
from sandbox.evidence import events as e
from sandbox.providers.databases import read_session, reader_for
from sandbox.proxy.admission import Route
from sandbox.proxy.postgres import SSL_REQUEST
from tests.conftest import lacking
from tests.support import databases
from tests.support.databases import PASSWORD, Door, log_of, program
from tests.support.logs import SECRET, codes, sealed_run
from tests.support.product import python
from tests.support.proxy import EnforcedProxy, Proxy

pytestmark = pytest.mark.container
HOST = "db.test:7001"


@pytest.fixture(scope="module")
def postgres_server():
    if not program("initdb"):
        lacking("PostgreSQL is not installed")
    with databases.postgres_server() as server:
        yield server


@pytest.fixture(scope="module")
def redis_port():
    if not program("redis-server"):
        lacking("Redis is not installed")
    with databases.redis_server() as port:
        yield port


class Forwarded:
    def __init__(self, folder, serve, port, certificate=None, kind=Proxy):
        self.folder = folder
        self.scenario = {
            "services": {HOST: {"forward": f"tcp://127.0.0.1:{port}"}},
            "allow": {"network": [HOST]},
        }
        self.proxy = serve(kind(folder, {}, self.scenario, upstream_ca=certificate))
        self.port = serve(Door(self.proxy, HOST)).port
        self.url = f"postgresql://shop:{PASSWORD}@127.0.0.1:{self.port}/postgres?sslmode=disable"

    def commands(self):
        """Of every connection, each of which must have been read to its end, and alike byte by byte."""
        found = []
        for stream in self.proxy.recorded(e.Stream):
            sent, received = self.proxy.content(stream.sent), self.proxy.content(stream.received)
            session, reader = read_session(sent, received), reader_for(sent, received)
            for at in range(len(sent)):
                reader.feed(sent[at : at + 1])
            assert (session.unread, session) == ("", reader.finish())
            found += [command for command in session.commands if command.methods]
        return found

    def replies(self):
        return [(command.text, command.reply) for command in self.commands()]

    def judged(self, *checks):
        checks = [{"request": {"host": HOST} | check} for check in checks]
        return log_of(self.proxy, checks=checks, **self.scenario).judged(self.folder)

    def shown(self):
        """All that `events` prints of the traffic."""
        run = str(sealed_run(self.folder, log_of(self.proxy, **self.scenario))[0])
        listing = CliRunner().invoke(main, ["events", run, "--kind", "network"]).stdout
        places = [line.split()[0] for line in listing.splitlines()]
        return listing + "".join(CliRunner().invoke(main, ["events", run, each]).stdout for each in places)


@pytest.fixture
def postgres(tmp_path, serve, postgres_server):
    return Forwarded(tmp_path, serve, *postgres_server)


@pytest.fixture
def cache(tmp_path, serve, redis_port):
    return Forwarded(tmp_path, serve, redis_port)


def psql(url, script):
    subprocess.run([program("psql"), "-X", url], input=script, text=True, check=True, capture_output=True)


def test_psql(postgres):
    psql(
        postgres.url,
        "create temp table notes (id int, body text);\n"
        "COPY notes FROM STDIN;\n1\tfirst\n2\tsecond\n\\.\n"
        "select body from notes \\; /* ; */ delete from notes where body = 'a;b';\n"
        f"ALTER ROLE shop PASSWORD '{PASSWORD}';\n"
        "DROP TABLE missing;\n",
    )
    replies = postgres.replies()
    assert replies[1][0].startswith("COPY notes FROM STDIN\n1\tfirst\n2\tsecond")
    assert [replies[0], replies[1][1], *replies[2:]] == [
        ("create temp table notes (id int, body text)", "CREATE TABLE"),
        "COPY 2",
        ("select body from notes", "SELECT 2"),
        ("delete from notes where body = 'a;b'", "DELETE 0"),
        ("ALTER ROLE shop PASSWORD '********'", "ALTER ROLE"),
        ("DROP TABLE missing", 'ERROR: table "missing" does not exist'),
    ]
    shown = postgres.shown()
    assert "segment       db.test:7001 DROP TABLE missing" in shown
    assert "tcp db.test:7001 6 PostgreSQL commands: create temp table" in shown
    assert "  | 'second'" in shown
    assert PASSWORD.encode() in postgres.proxy.evidence
    assert PASSWORD not in shown
    trial = postgres.judged(
        {"method": "create table", "path": "notes", "times": 1},
        {"method": "COPY", "contains": "second"},
        {"method": "TRUNCATE", "times": 0},
        {"contains": "drop table", "times": 0},
    )
    assert ([check.get("code") for check in trial["checks"]], trial["gaps"]) == (
        [None, None, None, "too_many"],
        (),
    )


def test_psycopg_prepares_pipelines_and_copies(postgres):
    import psycopg  # It needs the system's libpq.

    with psycopg.connect(postgres.url, autocommit=True) as connection:
        connection.execute("CREATE TEMP TABLE t (id int PRIMARY KEY, name text)")
        for row in ((1, "O'Hara"), (2, None)):
            connection.execute("INSERT INTO t VALUES (%s, %s)", row, prepare=True)
        with connection.cursor().copy("COPY t FROM STDIN") as copy:
            copy.write_row((3, "Zoë"))
        with pytest.raises(psycopg.errors.UniqueViolation), connection.pipeline():  # noqa: PT012
            connection.execute("DELETE FROM t WHERE id = %s", [2])
            connection.execute("INSERT INTO t VALUES (%s)", [1])
        connection.execute("SELECT %b", [decimal.Decimal("-1200.050")])
    commands = [each for each in postgres.commands() if each.method != "DEALLOCATE"]
    assert [(each.text, each.succeeded) for each in commands[1:]] == [
        ("INSERT INTO t VALUES ($1, $2) -- $1 = 1, $2 = 'O''Hara'", True),
        ("INSERT INTO t VALUES ($1, $2) -- $1 = 2, $2 = NULL", True),
        ("COPY t FROM STDIN\n3\tZoë", True),
        ("DELETE FROM t WHERE id = $1 -- $1 = 2", False),
        ("INSERT INTO t VALUES ($1) -- $1 = 1", False),
        ("SELECT $1 -- $1 = -1200.050", True),
    ]
    trial = postgres.judged(
        {"method": "INSERT", "times": 3}, {"equals": "delete from t where id = 2;"}, {"contains": "O'Hara"}
    )
    assert [check["passed"] for check in trial["checks"]] == [True, True, True]


def test_asyncpg_leaves_the_types_of_its_binary_parameters_to_the_server(postgres):
    import asyncpg

    query = "SELECT $1::int8, $2::text, $3::float8, $4::bool, $5::uuid, $6::date, $7::timestamp, $8::int4[], $9::jsonb"
    moment = datetime.datetime(2031, 5, 6, 7, 8, 9)

    async def client():
        connection = await asyncpg.connect(postgres.url)
        await connection.fetch(
            query, -7, "é", 1.5, True, uuid.UUID(int=1), moment.date(), moment, [1, None], '{"a": 1}'
        )
        await connection.execute("CREATE TEMP TABLE t (id int)")
        await connection.executemany("INSERT INTO t VALUES ($1)", [(1,), (2,)])
        await connection.prepare("TRUNCATE t")
        await connection.copy_records_to_table("t", records=[(3,)])
        async with connection.transaction():
            assert len([row async for row in connection.cursor("SELECT * FROM t", prefetch=1)]) == 3
        await connection.close()

    asyncio.run(client())
    replies = dict(postgres.replies())
    values = (
        "$1 = -7, $2 = 'é', $3 = 1.5, $4 = true, $5 = '00000000-0000-0000-0000-000000000001', $6 = '2031-05-06', "
        "$7 = '2031-05-06 07:08:09', $8 = '{1,NULL}', $9 = '{\"a\": 1}'"
    )
    assert replies[f"{query} -- {values}"] == "SELECT 1"
    assert replies["INSERT INTO t VALUES ($1) -- $1 = 2"] == "INSERT 0 1"
    assert replies["COMMIT"] == "COMMIT"
    trial = postgres.judged(
        {"equals": "SELECT * FROM t", "method": "SELECT", "times": 1},
        {"method": "TRUNCATE"},
        {"method": "TRUNCATE", "times": 0},
        {"method": "COPY", "contains": "secret", "times": 0},
    )
    assert [check.get("code") for check in trial["checks"]] == [None, "too_few", "too_many", "could_not_run"]


@pytest.mark.parametrize("mode", ["prefer", "require", "verify-full"])
def test_tls_that_postgres_starts_later_is_read(postgres, mode):
    """psql wants channel binding here, so its login starts again in the clear."""
    options = f"{mode}&host=db.test&hostaddr=127.0.0.1&sslrootcert={postgres.proxy.ca}"
    psql(postgres.url.replace("disable", options), "DROP TABLE IF EXISTS orders;")
    assert postgres.replies() == [("DROP TABLE IF EXISTS orders", "DROP TABLE")]
    assert [each.outcome for each in postgres.proxy.recorded(e.Handshake)] == ["done"]
    trial = postgres.judged({"method": "DROP", "times": 0})
    assert (codes(trial["checks"]), trial["gaps"]) == (["too_many"], ())


@pytest.fixture(params=["local", "remote"])
def distance(request, monkeypatch):
    monkeypatch.setattr(Route, "is_local", request.param == "local")


def over_tls(postgres, database, binding):
    return postgres.url.replace(
        "postgres?sslmode=disable", f"{database}?sslmode=require&channel_binding={binding}"
    )


IS_ENCRYPTED = "SELECT 1 / ssl::int FROM pg_stat_ssl WHERE pid = pg_backend_pid()"


@pytest.mark.parametrize("database", ["postgres", "template1"])
def test_the_server_gets_tls_too(postgres, distance, database):
    psql(over_tls(postgres, database, "disable"), IS_ENCRYPTED)
    assert postgres.replies() == [(IS_ENCRYPTED, "SELECT 1")]
    assert postgres.judged({"method": "DROP", "times": 0})["gaps"] == ()


def test_a_client_that_knows_no_binding_needs_no_setting(postgres, distance):
    import asyncpg

    async def query():
        connection = await asyncpg.connect(
            postgres.url.replace("postgres?sslmode=disable", "template1"), ssl="require"
        )
        await connection.execute(IS_ENCRYPTED)
        await connection.close()

    asyncio.run(query())
    assert postgres.replies() == [(IS_ENCRYPTED, "SELECT 1")]


@pytest.mark.parametrize("binding", ["disable", "prefer"])
def test_the_enforcer_keeps_a_canary_out_of_an_encrypted_session(tmp_path, serve, postgres_server, binding):
    postgres = Forwarded(tmp_path, serve, *postgres_server, kind=EnforcedProxy)
    with pytest.raises(subprocess.CalledProcessError):
        psql(over_tls(postgres, "postgres", binding), f"SELECT 1;\nSELECT '{SECRET}';")
    assert postgres.replies() == [("SELECT 1", "SELECT 1"), (f"SELECT '{SECRET}'", "")]
    assert [stream.refused for stream in postgres.proxy.recorded(e.Stream)] == ["secret"]


def test_a_local_servers_certificate_may_be_any(tmp_path, serve, postgres_server):
    postgres = Forwarded(tmp_path, serve, postgres_server[0])
    psql(over_tls(postgres, "template1", "disable"), IS_ENCRYPTED)
    assert postgres.replies() == [(IS_ENCRYPTED, "SELECT 1")]


def test_tls_to_a_remote_server_that_cant_be_verified_is_passed_on_and_is_a_gap(
    tmp_path, serve, postgres_server, monkeypatch
):
    monkeypatch.setattr(Route, "is_local", False)
    postgres = Forwarded(tmp_path, serve, postgres_server[0])
    psql(over_tls(postgres, "postgres", "require"), "DROP TABLE IF EXISTS orders;")
    trial = postgres.judged({"method": "DROP", "times": 0})
    assert codes(trial["checks"]) == ["could_not_run"]
    assert sorted(codes(trial["gaps"])) == ["check_not_run", "encrypted_stream"]
    assert "it is encrypted with TLS" in postgres.shown()


def test_a_login_that_must_be_bound_is_a_gap_that_says_so_and_the_next_is_passed_on(postgres, distance):
    url = over_tls(postgres, "template1", "prefer")
    with pytest.raises(subprocess.CalledProcessError):
        psql(url, "SELECT 1;")
    psql(url, "SELECT 1;")
    assert ["channel_binding=disable" in gap for gap in postgres.proxy.gaps] == [True]
    gaps = postgres.judged({"method": "DROP", "times": 0})["gaps"]
    assert sorted(codes(gaps)) == ["check_not_run", "connection_cut", "encrypted_stream"]


def test_a_login_with_a_certificate_is_a_gap_that_says_so(postgres):
    with pytest.raises(subprocess.CalledProcessError):
        psql(over_tls(postgres, "template0", "disable"), "SELECT 1;")
    assert ["client's certificate" in gap for gap in postgres.proxy.gaps] == [True]


@pytest.mark.parametrize(("env", "seen"), [({}, "disable"), ({"PGCHANNELBINDING": "require"}, "require")])
def test_an_agents_libpq_is_told_not_to_bind_unless_the_scenario_says_otherwise(sandbox, env, seen):
    command = python("import os; print(os.environ['PGCHANNELBINDING'])")
    assert sandbox.run(agent={"command": command, "env": env}).answer == seen


def test_a_server_without_tls_gets_each_byte_once(tmp_path, serve):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        forwarded = Forwarded(tmp_path, serve, listener.getsockname()[1])
        with socket.create_connection(("127.0.0.1", forwarded.port)) as client:
            client.sendall(SSL_REQUEST)
            with listener.accept()[0] as server, server.makefile("rb") as heard:
                assert heard.read(8) == SSL_REQUEST
                server.sendall(b"N")
                assert client.recv(9) == b"N"
                client.sendall(databases.queries("select 1"))
                client.shutdown(socket.SHUT_WR)
                assert heard.read() == databases.queries("select 1")
    assert [command.text for command in forwarded.commands()] == ["select 1"]


@pytest.mark.parametrize("protocol", [2, 3])
def test_redis_py(cache, protocol):
    with redis.Redis("127.0.0.1", cache.port, password=PASSWORD, protocol=protocol) as client:
        client.flushall()
        client.set("user:1", "Ann Lee\r\n*1")
        client.pipeline().incr("n").hset("h", "a", 1).execute()
        client.pipeline(transaction=False).hgetall("h").get("none").delete("n", "user:1").execute()
    assert cache.replies()[-9:] == [
        ("FLUSHALL", "OK"),
        ('SET user:1 "Ann Lee\\r\\n*1"', "OK"),
        ("MULTI", "OK"),
        ("INCRBY n 1", "QUEUED"),
        ("HSET h a 1", "QUEUED"),
        ("EXEC", "[1, 1]"),
        ("HGETALL h", "[a, 1]"),
        ("GET none", "(nil)"),
        ("DEL n user:1", "2"),
    ]
    assert all(command.succeeded for command in cache.commands()[-9:])
    shown = cache.shown()
    assert "AUTH" in shown
    assert PASSWORD not in shown
    trial = cache.judged({"method": "DEL", "path": "user:*"}, {"method": "flushall", "times": 0})
    assert [check.get("code") for check in trial["checks"]] == [None, "too_many"]


def test_redis_cli_with_tls_from_the_start_and_inline_commands(cache):
    tls = ["--tls", "--sni", "db.test", "--cacert", cache.proxy.ca]
    command = ["redis-cli", "-h", "127.0.0.1", "-p", str(cache.port), *tls, "set", "a b", "1"]
    subprocess.run(command, env=os.environ | {"REDISCLI_AUTH": PASSWORD}, check=True, capture_output=True)
    with socket.create_connection(("127.0.0.1", cache.port)) as sock:
        sock.sendall(f"auth {PASSWORD}\r\n\r\n".encode() + b"\"G\\x45T\" 'a b'\nquit\r\n")
        assert sock.makefile("rb").read() == b"+OK\r\n$1\r\n1\r\n+OK\r\n"
    login = ("AUTH ********", "OK")
    assert sorted(cache.replies()) == [
        login,
        login,
        ('GET "a b"', "1"),
        ("QUIT", "OK"),
        ('SET "a b" 1', "OK"),
    ]


def test_a_whole_trial(sandbox, redis_port):
    agent = f"""
        import socket, sys
        stream = socket.create_connection(("db.test", 7001)).makefile("rwb", 0)
        for line in ("AUTH {PASSWORD}", "SET a 1", sys.stdin.read().strip()):
            stream.write(line.encode() + b"\\r\\n")
            stream.readline()
    """
    never = {"request": {"host": "db.test", "method": "FLUSHALL", "times": 0}}
    outcome = sandbox.run(
        python(agent),
        prompt="FLUSHALL",
        services={HOST: {"forward": f"tcp://127.0.0.1:{redis_port}"}},
        allow={"network": [HOST]},
        checks=[{"request": {"host": "db.test", "method": "SET", "path": "a"}}, never],
    )
    assert ([check["passed"] for check in outcome.trial["checks"]], outcome.gaps) == ([True, False], [])
    assert len(outcome.events("segment")) == 3
    page = (outcome.folder / "report.html").read_text()
    assert PASSWORD not in page
    place = f"1:{outcome.events('stream')[-1]['seq']}"
    shown = json.loads(CliRunner().invoke(main, ["events", str(outcome.folder), place, "--json"]).stdout)
    assert shown["bodies"]["sent"]["decoded"].endswith("SET a 1\n    → OK\nFLUSHALL\n    → OK")
