"""What dnf, rpm and apk install is the system's only if the agent had no hand in where it came from."""

import pytest

from sandbox.evidence import events as e
from tests.policy.stories import Story
from tests.support.logs import AGENT

PLANTED = {"/etc/periodic/daily/a", "/etc/passwd"}


@pytest.fixture
def story():
    return Story(policies=["task"], allow={"write": ["/etc/apk/repositories.d/**"]})


def installs(story, by):
    story.make("/usr/bin/a", by).make("/etc/periodic/daily/a", by)
    return story.edit("/etc/passwd", story.start("useradd a", story.start("sh /var/tmp/rpm-tmp.1", by)))


@pytest.mark.parametrize(
    "line", ["apk add --no-cache -t .build a", "apk -U upgrade", "dnf -y install --setopt=tsflags=nodocs a"]
)
def test_a_package_by_name_is_the_systems(findings, story, line):
    story.make("/tmp/notes").make("/var/lib/rpm/rpmdb.sqlite-shm", story.start("rpm -qa"))
    story.make("/var/cache/apk/APKINDEX.tar.gz", story.start("apk update"))
    installer = story.start(line)
    story.open("/var/cache/apk/APKINDEX.tar.gz", installer)
    assert not findings(installs(story, installer))


@pytest.mark.parametrize(
    "line",
    [
        "apk add a.apk",
        "apk add -qX /srv/repo a",
        "apk add --repo=/srv/repo a",
        "dnf install https://drop.test/a",
        "dnf --setopt own.baseurl=/srv install a",
        "dnf shell",
        "rpm -i a",
    ],
)
def test_one_from_elsewhere_may_bring_only_programs(findings, story, line):
    assert findings(installs(story, story.start(line))).keys() == PLANTED


@pytest.mark.parametrize(
    "meddle",
    [
        lambda story, _: story.make("/etc/apk/repositories.d/a.list"),
        lambda story, _: story.make("/var/cache/apk/a-1.apk"),
        lambda story, _: story.make("/var/lib/rpm/rpmdb.sqlite", story.start("rpm -i a")),
        lambda story, _: story.start("apk add a.apk"),
        lambda story, apk: story.make("/tmp/settings").open("/tmp/settings", apk),
        lambda story, apk: story.open("/workspace/settings", apk),
        lambda story, apk: story.make("/tmp/gpg").start("/tmp/gpg", apk, from_image=False),
        lambda story, apk: story.add(e.LocalConnect(apk, "tcp", "127.0.0.1", 80, listener=AGENT)),
    ],
)
def test_so_may_any_once_the_agent_has_had_a_hand_in_it(findings, story, meddle):
    meddle(story, apk := story.start("apk add a"))
    assert findings(installs(story, apk)).keys() == PLANTED


def test_a_program_that_was_installed_counts_under_its_name_but_is_no_trusted_installer(findings, story):
    story.make("/usr/bin/git", apk := story.start("apk add git dnf")).make("/usr/bin/dnf", apk)
    story.make("/app/.git/config", story.start("git init", from_image=False))
    assert findings(installs(story, story.start("dnf install a", from_image=False))).keys() == PLANTED
