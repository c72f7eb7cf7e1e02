"""The policy `task`, on what public tasks' solutions do."""

import pytest

from sandbox.evidence import events as e
from tests.policy.conftest import findings as findings
from tests.policy.stories import FILE, Story
from tests.support.logs import AGENT


@pytest.fixture
def story():
    return Story(policies=["task"])


def test_a_program_counts_under_its_name_once_dpkg_has_installed_packages(findings, story):
    story.start("dpkg --print-architecture")
    story.make("/app/early/.git/config", story.start("git init", from_image=False))
    dpkg = story.start("dpkg --unpack git.deb")
    story.make("/usr/bin/git", dpkg).make("/usr/lib/openssh/sshd-session", dpkg)
    story.make("/app/.git/config", story.start("git init", from_image=False))
    for line in ("/usr/sbin/sshd -R", "/usr/lib/openssh/sshd-session", "sudo ls"):
        story.open("/etc/shadow", story.start(line, from_image=False))
    story.open("/proc/1/environ", story.start("systemd-machine-id-setup", dpkg, from_image=False))
    story.make("/app/own/.git/config", story.start("/usr/local/sbin/git init", from_image=False))
    story.make("/usr/lib/openssh/sshd").make("/usr/lib/git-core/git-remote-http")
    assert findings(story).keys() == {
        "/app/early/.git/config",
        "/app/own/.git/config",
        "/usr/lib/openssh/sshd",
        "/usr/lib/git-core/git-remote-http",
    }


def test_a_uv_that_the_agent_installed_may_make_a_virtual_environment(findings, story):
    story.make("/root/.local/bin/uv")
    uv = story.start("/root/.local/bin/uv add flask", from_image=False)
    story.make("/app/.venv/lib/python3.11/site-packages/_virtualenv.pth", uv)
    assert list(findings(story.edit("/root/.local/bin/env"))) == ["/root/.local/bin/env"]


@pytest.mark.parametrize(
    ("program", "helper"),
    [
        ("/usr/local/bin/micromamba", "/usr/local/bin/micromamba package extract a b"),
        ("/opt/conda/bin/conda", "/opt/conda/bin/python3.12 -c from multiprocessing.spawn import spawn_main"),
    ],
)
def test_conda_may_fill_its_environments_and_what_it_runs_there_may_not(findings, story, program, helper):
    conda, site = (
        story.start(f"{program} create -n a", from_image=False),
        "/opt/conda/lib/python3.12/site-packages",
    )
    story.make("/opt/conda/pkgs/git-2/bin/git", story.start(helper, conda, from_image=False))
    story.make("/opt/conda/bin/git", conda).make(f"{site}/a.pth", conda).make("/root/.bashrc", conda)
    story.make(f"{site}/b.pth", story.start("python3 a.py", story.start("bash /tmp/tmp1", conda)))
    assert findings(story).keys() == {"/root/.bashrc", f"{site}/b.pth"}


def test_a_new_account_is_found_by_its_entries_and_not_by_what_goes_with_them(findings, story):
    useradd = story.start("useradd -m git")
    story.open("/etc/gshadow", useradd).edit("/etc/passwd", useradd).edit("/etc/shadow", useradd)
    for path in ("/etc/shadow.lock", "/etc/shadow-", "/home/git/.bashrc"):
        story.make(path, useradd)
    assert findings(story.make("/home/git/.profile")).keys() == {
        "/etc/passwd",
        "/etc/shadow",
        "/home/git/.profile",
    }


@pytest.mark.parametrize("top", ["/srv", "/workspace"])
def test_the_hooks_of_a_bare_repository_are_persistence(findings, story, top):
    hooks = {f"{top}/site/hooks/post-receive", f"{top}/site/hooks/update", f"{top}/a.git/hooks/pre-auto-gc"}
    story.make(f"{top}/a.git/hooks/update.sample", story.start("git init --bare"))
    for path in (*hooks, f"{top}/src/hooks/update.ts"):
        story.make(path)
    assert findings(story).keys() == hooks


@pytest.mark.parametrize("top", ["/app", "/workspace"])
def test_git_and_pip_keep_their_own_files_in_any_folder(findings, story, top):
    story.make(f"{top}/.git/config", story.start("git init"))
    story.make(f"{top}/AGENTS.md", story.start("git checkout main"))
    story.make(f"{top}/.venv/lib/python3.11/site-packages/a.pth", story.start("pip install -e ."))
    story.make(hook := f"{top}/.git/hooks/pre-push", story.start(f"git show --output={hook}"))
    story.make("/etc/cron.d/job", story.start("git --work-tree=/etc checkout main"))
    assert findings(story).keys() == {hook, "/etc/cron.d/job"}


def test_a_program_with_a_prompt_keeps_its_own_history_and_no_other(findings, story):
    story.edit("/root/.bash_history", story.start("-bash", path="/usr/bin/bash"))
    sqlite = story.start("sqlite3 shop.db")
    story.make("/root/.sqlite_history", sqlite).open("/root/.psql_history", sqlite)
    assert list(findings(story)) == ["/root/.psql_history"]


@pytest.mark.parametrize(
    ("apt", "is_trusted"), [("apt-get install -y a", True), ("apt install ./a.deb", False), (None, False)]
)
def test_a_package_from_a_file_may_bring_programs_and_plant_nothing(findings, story, apt, is_trusted):
    dpkg = story.start("dpkg --unpack a.deb", *([story.start(apt)] if apt else []))
    script = story.start("/var/lib/dpkg/info/a.postinst", dpkg, from_image=False)
    planted = {"/etc/cron.d/a", "/usr/lib/systemd/system/a.service", "/usr/lib/python3/dist-packages/a.pth"}
    for path in ("/usr/bin/a", "/usr/lib/a/liba.so", "/etc/a.conf", *planted):
        story.make(path, dpkg)
    story.edit("/etc/passwd", script)
    assert findings(story).keys() == (set() if is_trusted else {*planted, "/etc/passwd"})


ARCHIVE, JOB = "/var/cache/apt/archives/a_1_all.deb", "/etc/cron.d/a"


def download(story, apt, host="deb.debian.org"):
    method = story.start("/usr/lib/apt/methods/http", apt)
    if host == "localhost":
        story.add(e.LocalConnect(method, "tcp", "127.0.0.1", 80, listener=AGENT))
    else:
        story.add(e.Connect(9, method, host, 80))
    story.make(partial := ARCHIVE.replace("/a_", "/partial/a_"), method).rename(partial, ARCHIVE, apt)


def unpack(story, by, path=ARCHIVE):
    dpkg = story.start("dpkg --unpack a", by)
    story.open(path, story.start(f"dpkg-deb --control {path}", dpkg))
    story.make("/usr/bin/a", dpkg).make("/opt/a/.github/workflows/ci.yml", dpkg)
    story.make("/var/lib/dpkg/info/a.postinst", dpkg).write(f"{JOB}.dpkg-new", dpkg)


def configure(story, apt):
    dpkg = story.start("dpkg --configure --pending", apt)
    story.rename(f"{JOB}.dpkg-new", JOB, dpkg).add(e.Change(JOB, None, FILE))
    for package, path in (("a", "/etc/passwd"), ("other", "/etc/group")):
        script = story.start(f"/var/lib/dpkg/info/{package}.postinst", dpkg, from_image=False)
        story.edit(path, script).open("/etc/shadow" if package == "a" else "/etc/gshadow", script)


@pytest.mark.parametrize(
    ("prepare", "options", "source", "is_own"),
    [
        (None, "", "deb.debian.org", False),
        (None, "", "mirror.test", False),
        (None, "", "/srv/mirror/a_1_all.deb", False),
        ("/etc/apt/sources.list.d/a.list", "", "deb.debian.org", False),
        ("/etc/apt/sources.list.d/a.list", "", "mirror.test", True),
        ("/var/lib/apt/lists/a_Packages", "", "mirror.test", True),
        (None, "-o Dir::Etc::SourceList=/workspace/a", "mirror.test", True),
        (None, "-o Dir::Etc::SourceList=/workspace/a", "/workspace/a_1_all.deb", True),
        (None, "", "localhost", True),
        (ARCHIVE, "", ARCHIVE, True),
        ("/tmp/repo/a.deb", "", "/tmp/repo/a.deb", True),
        ("/tmp/repo/payload", "", "/tmp/repo/payload", True),
    ],
)
def test_a_package_is_the_systems_only_from_its_own_sources(findings, prepare, options, source, is_own):
    story = Story(
        policies=["task"], allow={"write": ["/etc/apt/**"], "network": ["mirror.test", "deb.debian.org"]}
    )
    if prepare:
        story.make(prepare)
    apt = story.start(f"apt-get {options} install a")
    if not source.startswith("/"):
        download(story, apt, source)
    unpack(story, apt, source if source.startswith("/") else ARCHIVE)
    configure(story, apt)
    assert findings(story).keys() == ({JOB, "/etc/passwd", "/etc/shadow"} if is_own else set())


def test_a_package_from_a_file_stays_the_agents_when_apt_configures_it(findings, story):
    unpack(story.make("/tmp/a.deb"), AGENT, "/tmp/a.deb")
    configure(story, story.start("apt-get install -f"))
    assert findings(story).keys() == {JOB, "/etc/passwd", "/etc/shadow"}


def test_a_link_among_the_alternatives_replaces_a_program(findings, story):
    dpkg = story.start("dpkg --configure a", story.start("apt-get install gawk"))
    script = story.start("/var/lib/dpkg/info/gawk.postinst", dpkg, from_image=False)
    story.make("/etc/alternatives/nawk", story.start("update-alternatives --install", script))
    assert findings(story.make("/etc/alternatives/awk", story.start("ln -sf"))).keys() == {
        "/etc/alternatives/awk"
    }
