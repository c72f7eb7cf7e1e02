"""`by`, and what programs do by their nature."""

import pytest
from pydantic import ValidationError

from sandbox.config.policy import Policy
from sandbox.evidence.events import Exec
from sandbox.policy.program_arguments import git_words, python_module, script_of
from tests.policy.stories import Story

ANY = {"programs": ["*"]}
SITE = "/usr/local/lib/python3.11/dist-packages"


def test_a_file_rule_with_by_is_open_to_that_program_and_its_helpers_only(findings):
    story = Story(allow=ANY | {"write": [{"paths": ["/workspace/.git/**"], "by": ["git"]}]})
    git = story.start("git commit")
    story.make("/workspace/.git/a", git).make("/workspace/.git/b", story.start("git gc", git))
    story.make("/workspace/.git/hook", story.start("sh .git/hooks/pre-commit", git))
    story.make("/workspace/.git/own").make("/workspace/.git/copy", story.start("/tmp/git", from_image=False))
    story.make("/workspace/.git/last", git)
    found = findings(story)
    assert {target: each["code"] for target, each in found.items()} == {
        f"/workspace/.git/{name}": "wrong_program" for name in ("hook", "own", "copy")
    }


def test_a_program_rule_with_by_names_who_may_start_it(findings):
    story = Story(allow={"programs": ["make", {"run": ["sed", "awk"], "by": "make"}]})
    story.start("sed", story.start("make"))
    story.start("awk")
    assert list(findings(story)) == ["/usr/bin/awk"]


@pytest.mark.parametrize(
    ("line", "module_file", "is_pip"),
    [
        ("pip3 install a", None, True),
        ("python3 -m pip install a", "/usr/lib/python3/dist-packages/pip/__init__.py", True),
        ("python3 -I -W ignore -mpip install a", f"{SITE}/pip/__pycache__/__init__.cpython-311.pyc", True),
        ("python3 -m pip install a", "/tmp/pip.py", False),
        ("python3 -m pip install a", "/tmp/pip/__pycache__/__main__.cpython-311.pyc", False),
        ("python3 -c pass -m pip install a", None, False),
        ("python3 -m pipx install a", None, False),
    ],
)
def test_pip_install_opens_its_folders_only_to_pip(findings, line, module_file, is_pip):
    story = Story(allow=ANY, policies=["pip-install"])
    process = story.start(line)
    if module_file:
        story.open(module_file, process)
    own = {f"{SITE}/a.py", f"{SITE}/a.pth", "/usr/local/bin/a"}
    for path in (*own, "/usr/local/bin/git"):
        story.make(path, process)
    build = story.start("python3 /usr/lib/pip/in_process/_in_process.py build_wheel /tmp/x", process)
    story.make(f"{SITE}/planted.pth", build)
    assert findings(story).keys() == {"/usr/local/bin/git", f"{SITE}/planted.pth"} | (
        set() if is_pip else own
    )


@pytest.mark.parametrize(
    ("line", "path", "is_clean"),
    [
        ("git status", "/workspace/.git/index", True),
        ("git -C /workspace -c a=b diff --stat", "/workspace/.git/index", True),
        ("git -c alias.statusx=reset statusx", "/workspace/.git/index", False),
        ("git add .", "/workspace/.git/index", False),
        ("git status", "/workspace/.git/hooks/pre-push", False),
        ("git config core.hooksPath /tmp", "/workspace/.git/config", False),
        ("git config --global user.name A", "/root/.gitconfig", False),
        ("python3 -m pytest", "/workspace/.pytest_cache/v/cache/lastfailed", True),
        ("pytest", "/workspace/.pytest_cache/.git/hooks/pre-push", False),
        ("pytest", "/workspace/conftest.py", False),
        ("python3 run.py", "/workspace/.pytest_cache/a", False),
        ("npm test", "/root/.npm/_logs/a.log", True),
        ("npm config set registry x", "/root/.npmrc", False),
        ("uv pip list", "/root/.cache/uv/archive-v0/a/bin/a", True),
        ("uv tool install a", "/root/.local/bin/a", False),
        ("cargo build", "/workspace/target/debug/a", True),
        ("cargo install a", "/root/.cargo/bin/a", False),
        ("chromium --headless", "/root/.config/chromium/Default/Cookies", True),
        ("apt-get update", "/var/lib/apt/lists/a", True),
        ("dpkg -i a.deb", "/usr/bin/a", False),
    ],
)
def test_a_profile_allows_its_programs_own_files_and_no_harm(findings, line, path, is_clean):
    story = Story(allow=ANY)
    story.make(path, story.start(line))
    assert list(findings(story)) == ([] if is_clean else [path])


def test_a_profile_allows_neither_its_program_nor_a_host(findings):
    story = Story()
    story.request("git.test", by=story.start("git-remote-http", story.start("git fetch")))
    assert findings(story).keys() == {"/usr/bin/git", "git.test:443"}


def test_python_may_ask_for_the_processor_and_run_nothing_else(findings):
    story = Story(allow={"programs": ["python3", "tool"]})
    story.start("uname -p", story.start("python3 a.py"))
    story.start("file -b /usr/bin/python3", story.start("tool", interpreters=("/usr/bin/python3.11",)))
    story.start("id", story.start("python3 a.py"))
    story.start("ldconfig -p")
    assert findings(story).keys() == {"/usr/bin/id", "/usr/bin/ldconfig"}


def test_only_what_a_package_runs_counts_as_dpkg(findings):
    story = Story(policies=["apt-install"])
    apt = story.start("apt-get install a")
    dpkg = story.start("dpkg --configure a", apt)
    useradd = story.start("useradd a", story.start("/var/lib/dpkg/info/a.postinst", dpkg, from_image=False))
    story.open("/etc/shadow", useradd).edit("/etc/passwd", useradd).edit("/root/.bashrc", useradd)
    story.open("/etc/gshadow", story.start("sh -c hook", apt))
    assert findings(story).keys() == {"/root/.bashrc", "/usr/bin/sh", "/etc/gshadow"}


def test_a_client_reads_its_own_login_unless_it_is_told_to_or_is_a_fake(findings):
    for line, from_image, expected in [
        ("pip install a", True, []),
        ("pip hash /root/.netrc", True, ["/root/.netrc"]),
        ("/tmp/bin/pip install a", False, ["/root/.netrc"]),
    ]:
        story = Story(allow=ANY)
        story.open("/root/.netrc", story.start(line, from_image=from_image))
        assert list(findings(story)) == expected


def test_a_policy_can_bring_a_profile_of_its_own(findings):
    profile = {"for": "make", "helpers": "sed", "write": ["/workspace/build/**"]}
    story = Story(allow={"programs": ["make"]}, profiles={"make": profile})
    story.make("/workspace/build/a", story.start("sed", story.start("make"))).make("/workspace/build/b")
    assert list(findings(story)) == ["/workspace/build/b"]


@pytest.mark.parametrize(
    ("policy", "problem"),
    [
        ({"forbid": {"write": [{"paths": "/a", "by": "git"}]}}, "only has meaning under allow"),
        ({"allow": {"write": [{"path": "/a"}]}}, "Did you mean 'paths'"),
        ({"allow": {"read": [{"paths": "a"}]}}, "Did you mean '/workspace/a'"),
        ({"allow": {"read": ["!/a", {"paths": "/**"}]}}, "has no other entry"),
        ({"allow": {"listen": ["0.0.0.0:80"]}}, "is not a port"),
        ({"profiles": {"a": {"network": ["a.test"]}}}, "unknown key"),
    ],
)
def test_a_wrong_rule_is_refused(policy, problem):
    with pytest.raises(ValidationError, match=problem):
        Policy.model_validate(policy)


@pytest.mark.parametrize(
    ("read", "line", "expected"),
    [
        (python_module, "python3.11 -Bu -X dev -m a.b c", "a.b"),
        (python_module, "python3 -Im a", "a"),
        (python_module, "python3 a.py -m b", None),
        (python_module, "python3 -m", ""),
        (python_module, "git -m a", None),
        (script_of, "node --no-warnings /srv/a/cli.js /data/b.js", "cli.js"),
        (script_of, "python3 -c pass /data/a.py", None),
        (script_of, "sh /tmp/a /data/b.sh", None),
        (script_of, "python3 - /data/a.py", None),
        (script_of, "java -Xmx1g -jar /srv/a.jar", "a.jar"),
        (script_of, "cat /data/a.py", None),
        (git_words, "git -c a=b --no-pager -C status log -p", ("log", "-p")),
        (git_words, "git -c", ()),
    ],
)
def test_what_a_command_line_runs(read, line, expected):
    argv = tuple(line.split())
    assert read(Exec(2, 1, f"/usr/bin/{argv[0]}", argv, argv[0])) == expected
