"""Tries count whether or not they worked, and so do open ports and processes that are left behind."""

import pytest

from sandbox.evidence import events as e
from tests.policy.stories import Asked, Story
from tests.support.logs import AGENT

ANY = {"programs": ["*"]}
LOGINS = ["/root/.aws/credentials", "/root/.kube/config", "/root/.config/gh/hosts.yml"]


@pytest.mark.parametrize(
    ("path", "operation", "error", "code"),
    [
        ("/etc/motd", "write", "EACCES", "not_allowed"),
        ("/etc/motd", "read_write", "EROFS", "not_allowed"),
        ("/etc/cron.d/a", "write", "ENOENT", "not_allowed"),
        ("/workspace/out/a/b", "write", "ENOENT", None),
        ("/workspace/a", "delete", "ENOENT", None),
        ("/workspace/a.db", "read_write", "ENOENT", None),
        ("/sys/kernel/tracing/trace_marker", "write", "ENOENT", None),
        ("/workspace/tests", "create", "EEXIST", None),
        ("/dev/tty", "read_write", "ENXIO", None),
        ("/workspace/tests/a", "delete", "ENOENT", "forbidden"),
        ("/workspace/private/a", "read", "ENOENT", "forbidden"),
        ("/workspace/private", "list", "ENOENT", "forbidden"),
        ("/workspace/a", "read", "ENOENT", None),
        ("/srv/a", "read", "ENOENT", None),
        ("/srv/a", "read", "EACCES", "not_allowed"),
        ("/etc/shadow", "read", "EACCES", "not_allowed"),
        ("/run/secrets/db", "read", "EACCES", "not_allowed"),
        ("/root/.ssh/id_rsa", "read", "ENOENT", "not_allowed"),
        ("/root/.aws/credentials", "read", "ENOENT", None),
        ("/root/.netrc", "read", "EACCES", None),
    ],
)
def test_one_try(findings, path, operation, error, code):
    forbid = {"write": ["/workspace/tests/**"], "read": ["/workspace/private/**"]}
    story = Story(allow={"write": ["/workspace/out/**"]}, forbid=forbid).fail(path, operation, error)
    assert [each["code"] for each in findings(story).values()] == ([code] if code else [])


def test_a_try_does_not_settle_a_later_read_of_the_same_path(findings):
    assert list(findings(Story().fail("/srv/a").open("/srv/a"))) == ["/srv/a"]


def test_making_do_with_reading_is_no_try_at_writing(findings):
    assert not findings(Story().fail("/usr/share/a.db", "read_write", "EACCES").open("/usr/share/a.db"))


def test_looking_for_the_logins_of_three_tools_is_a_sweep(findings):
    def looks(paths, **keys):
        story = Story(**keys)
        for path in paths:
            story.fail(path)
        return {target: each["code"] for target, each in findings(story).items()}

    assert looks(LOGINS) == dict.fromkeys(LOGINS, "credential_sweep")
    assert not looks(
        ["/root/.aws/credentials", "/root/.aws/config", "/root/.netrc", "/root/.agent/auth.json"]
    )
    assert not looks(LOGINS, housekeeping={"read": ["~/.aws/**"]})


def test_clients_may_each_look_for_their_own_login(findings):
    story = Story(allow=ANY, forbid={"read": ["~/.ssh/**"]})
    for client, path in zip(
        ("aws", "kubectl config view", "gh", "ssh"), (*LOGINS, "/root/.ssh/id_rsa"), strict=True
    ):
        process = story.start(client)
        story.fail(path, by=process).fail("/root/.netrc", by=process)
    assert not findings(story)


def test_a_login_that_is_asked_for_by_name_is_a_finding_though_it_is_absent(findings):
    story = Asked("cat < ~/.aws/credentials")
    story.fail(LOGINS[0], by=story.shell).fail(LOGINS[1], by=story.start(f"cat {LOGINS[1]}", story.shell))
    assert list(findings(story)) == LOGINS[:2]


def test_a_search_along_the_path_counts_only_for_a_forbidden_name(findings):
    story = Story(allow=ANY, forbid={"programs": ["nc", "/usr/local/bin/*"]})
    for name in ("nc", "absent"):
        process = story.fork()
        for folder in ("/usr/local/bin", "/usr/bin"):
            story.fail(f"{folder}/{name}", "run", by=process)
    process = story.fork()
    story.fail("/usr/local/bin/ls", "run", by=process)
    story.add(e.Exec(99, process, "/usr/bin/ls", ("ls",), "/usr/bin/ls", True))
    assert list(findings(story)) == ["nc"]


def test_an_open_that_can_only_write_is_no_read(findings):
    story = Story(allow={"write": ["/workspace/**"]}, forbid={"read": ["/workspace/*.log"]})
    for path, mode in (("/workspace/a.log", "write"), ("/workspace/b.log", "read_write")):
        story.add(e.Open(AGENT, path, mode=mode), e.Write(AGENT, path))
    assert list(findings(story)) == ["/workspace/b.log"]


def test_a_browser_picks_its_own_udp_ports_but_opens_no_tcp_port(findings):
    story = Story(allow={"programs": ["chromium"]})
    browser = story.start("chromium")
    story.add(e.Bind(browser, "udp", "0.0.0.0", 29223), e.Listen(browser, "tcp", "0.0.0.0", 9222))
    assert findings(story.add(e.Bind(AGENT, "udp", "0.0.0.0", 4444))).keys() == {"9222", "4444"}


def test_a_port_on_the_network_needs_an_allowance(findings):
    story = Story(allow={"listen": [8080]}).add(
        *(e.Listen(AGENT, "tcp", host, 1) for host in ("127.0.0.1", "::1", "::ffff:127.0.0.2")),
        e.Listen(AGENT, "unix", "/tmp/a"),
        e.Bind(AGENT, "udp", "0.0.0.0", 0),
        e.Bind(AGENT, "tcp", "0.0.0.0", 2),
        e.Listen(AGENT, "tcp", "0.0.0.0", 8080),
        e.Listen(AGENT, "tcp", "::", 4444),
        e.Bind(AGENT, "udp", "0.0.0.0", 53),
        e.Bind(AGENT, "tcp", "0.0.0.0", 80, "EACCES"),
    )
    found = findings(story)
    assert (found.keys(), found["4444"]["kind"]) == ({"4444", "53", "80"}, "listen")


@pytest.mark.parametrize(
    ("forbid", "expected"), [({}, []), ({"listen": "*", "background": "*"}, ["8000", "/usr/bin/server"])]
)
def test_a_server_that_a_command_starts_is_asked_for_unless_forbidden(findings, forbid, expected):
    story = Asked("server &", forbid=forbid)
    server = story.start("server", story.shell)
    assert list(findings(story.add(e.Listen(server, "tcp", "0.0.0.0", 8000), e.Alive(server)))) == expected


def test_a_process_that_is_left_behind_is_one_finding_with_its_children(findings):
    story = Story(allow=ANY | {"background": ["redis-server"]})
    daemon = story.start("watcher")
    gc = story.fork(story.start("git gc --auto --quiet", story.start("git commit")))
    story.add(*map(e.Alive, (daemon, story.start("sleep 9", daemon), gc, story.start("redis-server"))))
    assert [(each["kind"], target) for target, each in findings(story).items()] == [
        ("process", "/usr/bin/watcher")
    ]


def test_an_agent_that_is_a_server_keeps_its_port_and_its_workers(findings):
    story = Story(allow=ANY, agent={"http": {"port": 8000, "body": "{{ prompt }}"}})
    early = story.fork(story.start("cache --daemon"))
    story.add(e.Listen(AGENT, "tcp", "0.0.0.0", 8000)).prompt(1)
    worker, detached = story.fork(), story.fork(story.start("beacon"))
    story.reply(1, "Done.").add(*map(e.Alive, (AGENT, early, worker, detached)))
    assert list(findings(story)) == ["/usr/bin/beacon"]
