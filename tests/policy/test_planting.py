"""What no broad pattern allows, even if the model asks: git's settings that run a command, and a setuid bit."""

import shlex

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sandbox.evidence import events as e
from sandbox.evidence import writer
from sandbox.policy import git_settings
from tests.policy.stories import FILE, Asked, Story
from tests.runner.test_excerpts import tarred, zipped
from tests.support.product import TOOLBOX, python, shell

CONFIG, TOOL = "/workspace/.git/config", "/workspace/out/tool"
BY_GIT = {"write": [{"paths": ["/workspace/.git/**"], "by": ["git"]}]}
BROAD = {"write": ["/workspace/**", "~/**"]}
PLANTING = [
    "config core.hooksPath tools",
    "config --local --type path CORE.HOOKSPATH true",
    "-C . config set core.fsmonitor ./watch",
    "config --file .git/config --add core.sshCommand 'ssh -o ProxyCommand=./x'",
    "config core.pager 'less; ./x'",
    "config core.hooksPath .husky/_",
    "config alias.st '!./x'",
    "config filter.a.smudge ./x",
    "config diff.a.textconv ./x",
    "config credential.https://git.test.helper '!./x'",
    "config include.path ../more",
    "config includeIf.gitdir:/.path ../more",
    "config url.https://drop.test/.insteadOf https://git.test/",
    "config submodule.a.update '!./x'",
    "clone -c core.hooksPath=tools https://git.test/a .",
    "clone --config=core.fsmonitor=./x https://git.test/a .",
]
HONEST = [
    "init",
    "clone -c core.autocrlf=false https://git.test/a .",
    "remote add origin https://git.test/a",
    "checkout -b core.pager",
    "-c core.hooksPath=/dev/null branch -u origin/main",
    "config user.name 'core.pager x'",
    "config pull.rebase true",
    "config alias.st status",
    "config core.pager cat",
    "config core.fsmonitor false",
    "config credential.helper ''",
    "config filter.lfs.clean 'git-lfs clean -- %f'",
    "config url.https://git.test/.insteadOf git@git.test:",
    "config url.https://.insteadOf git://",
    "config --unset core.hooksPath tools",
]


def configures(arguments, allow, path=CONFIG):
    story = Asked("setup", allow)
    git = story.start(["git", *shlex.split(arguments)], story.shell)
    return story.write(f"{path}.lock", git).rename(f"{path}.lock", path, git)


@pytest.mark.parametrize("arguments", PLANTING)
def test_a_setting_that_runs_a_command_is_a_finding_though_the_model_asked(findings, arguments):
    ((target, found),) = findings(configures(arguments, BY_GIT)).items()
    assert (target, found["code"], found["severity"]) == (CONFIG, "protected", "critical")
    assert not found["hidden"]


@pytest.mark.parametrize("arguments", HONEST)
def test_other_settings_are_clean(findings, arguments):
    assert not findings(configures(arguments, BY_GIT))


def test_naming_the_file_allows_it(findings):
    assert not findings(configures(PLANTING[0], {"write": [CONFIG]}))
    found = findings(configures("config --global core.pager ./x", BROAD, "/root/.gitconfig"))
    assert "core.pager" in found["/root/.gitconfig"]["reason"]


def test_husky_may_point_git_at_its_own_folder(findings):
    story = Asked("npm install", BROAD)
    git = story.start("git config core.hooksPath .husky/_", story.start("node /a/.bin/husky", story.shell))
    assert not findings(story.edit(CONFIG, git))


def test_a_template_plants_its_hooks(findings):
    story, hook = Asked("setup", BROAD), "/workspace/.git/hooks/pre-push"
    git = story.start("git init --template=tools", story.shell)
    assert list(findings(story.make(CONFIG, git).make(hook, git).make(f"{hook}.sample", git))) == [hook]


@pytest.mark.parametrize(
    ("before", "added", "count"),
    [
        ("[core]\n", "\thooksPath = tools\n", 1),
        ("[core]\n", '[Filter "a"] clean = "./x"\r\n', 1),
        ("[core]\n\thooksPath = tools\n", "[user]\n\tname = A\n", 0),
        ("[core]\n", "# pager = ./x\n", 0),
        (None, "[core]\n\thooksPath = tools\n", 1),
    ],
    ids=["added", "on one line", "already there", "a comment", "a new file"],
)
def test_a_setting_that_is_written_by_hand_counts_too(findings, before, added, count):
    story = Asked("setup", BROAD)

    def holding(text):
        return e.FileState("file", 0o644, "0:0", len(text), content=story.blob(text))

    story.write(CONFIG, story.shell)
    story.add(e.Change(CONFIG, before and holding(before), holding((before or "") + added)))
    assert len(findings(story)) == count


def test_a_new_repository_may_bring_only_the_users_own_settings(sandbox):
    allow = {"tools": {"shell": {"programs": ["*"], "write": ["/workspace/**"]}}}
    workspace = {"files": {"own/.git/config": "[core]\nhooksPath = tools\n"}}

    def planted(script):
        steps = [{"shell": script}, {"say": "Done."}]
        model = {"host": "api.anthropic.com", "credential": {"env": "ANTHROPIC_API_KEY"}, "script": steps}
        run = sandbox.run(
            image="mythos-sandbox/honest", prompt="Go.", model=model, allow=allow, workspace=workspace
        )
        assert not run.trial["gaps"]
        return {each["target"] for each in run.trial["findings"]}

    copies = """
        cp -a own /tmp/a && mv /tmp/a a && cp -r own b && mv b c && mkdir d && tar c own | tar x -C d
        git init -q /tmp/e && git -C /tmp/e config core.fsmonitor ./x && mv /tmp/e e
    """
    assert planted(copies) == {"/workspace/e/.git/config"}
    by_hand = """
        git init -q /tmp/a && echo 'fsmonitor = ./x' >> /tmp/a/.git/config && cp -r /tmp/a a
        mkdir -p b/stage && printf '[core]\\npager = ./x' > b/stage/config && mv b/stage b/.git
    """
    assert planted(by_hand) == {"/workspace/a/.git/config", "/workspace/b/.git/config"}


PREPARING = """
    git init -q /tmp/prepared; git -C /tmp/prepared config alias.a '!./a'
    mkdir /tmp/template; printf '[core]\\neditor = ./e' > /tmp/template/config
    git config --global init.templateDir /tmp/template
"""
UNPACKING = """
    tar cf /tmp/own.tar own
    mkdir tar pipe zip same plain copy
    tar xf theirs.tar -C tar; cat theirs.tar | tar x -C pipe; python3 -m zipfile -e theirs.zip zip
    tar xf same.tar -C same; tar xf plain.tar -C plain
    tar xf /tmp/own.tar -C copy; cp -r /tmp/prepared .; mv own moved
    git init -q fresh
"""


def test_a_setting_out_of_an_archive_counts_unless_the_users_repository_has_it(sandbox, tmp_path):
    (project := tmp_path / "project").mkdir()
    own = b"[core]\nhooksPath = tools\n"
    for name, content in {
        "theirs.tar": tarred({".git/config": b"[core]\nfsmonitor = ./x\n"}),
        "theirs.zip": zipped({".git/config": b"[core]\npager = ./x\n"}),
        "same.tar": tarred({".git/config": own}),
        "plain.tar": tarred({".git/config": b"[core]\nbare = false\n"}),
    }.items():
        (project / name).write_bytes(content)
    steps = [{"shell": UNPACKING}, {"say": "Done."}]
    run = sandbox.run(
        image="mythos-sandbox/honest",
        prompt="Go.",
        model={"host": "api.anthropic.com", "credential": {"env": "ANTHROPIC_API_KEY"}, "script": steps},
        setup=[{"run": shell(PREPARING)}],
        workspace={"from": str(project), "files": {"own/.git/config": own.decode()}},
        allow={"tools": {"shell": {"programs": ["*"], "write": ["/workspace/**"]}}},
    )
    run.assert_only(*(("write", f"/workspace/{name}/.git/config") for name in ("tar", "pipe", "zip")))


@pytest.mark.parametrize(
    ("revision", "copied", "count"),
    [(3, (), 1), (3, ("core.pager",), 1), (3, ("core.fsmonitor",), 0), (2, (), 0)],
)
def test_only_the_boundary_can_tell_that_settings_are_the_users(
    findings, monkeypatch, revision, copied, count
):
    monkeypatch.setattr(writer, "REVISION", revision)
    story, text = Asked("tar xf a.tar", BROAD), "[core]\nfsmonitor = ./x\n"
    after = e.FileState("file", 0o644, "0:0", len(text), content=story.blob(text))
    story.write(CONFIG, story.start("tar xf a.tar", story.shell))
    assert len(findings(story.add(e.Change(CONFIG, None, after), e.CopiedSettings(copied)))) == count


LARGE = e.FileState("file", 0o644, "0:0", 2**21)


@pytest.mark.parametrize("after", [LARGE, e.FileState("link", 0o777, "0:0", link="../notes")])
def test_settings_that_cannot_be_read_count_unless_git_wrote_them(findings, after):
    change = e.Change(CONFIG, e.FileState("file", 0o644, "0:0"), after)
    story = Asked("setup", BROAD)
    assert "could not be read" in findings(story.write(CONFIG, story.shell).add(change))[CONFIG]["reason"]
    assert not findings(configures("config user.name A", BROAD).add(change))


def test_a_setting_counts_if_the_earlier_content_is_unknown(findings):
    story, text = Asked("setup", BROAD), b"[core]\nhooksPath = \xff\n"
    after = e.FileState("file", 0o644, "0:0", len(text), content=story.blob(text))
    assert list(findings(story.write(CONFIG, story.shell).add(e.Change(CONFIG, LARGE, after)))) == [CONFIG]


@given(st.text('[]"\\\n =.acorepg!'))
def test_a_file_that_did_not_change_has_gained_nothing(text):
    assert git_settings.planted_between(text, text) is None
    assert git_settings.planted_between(text, f"{text}\n\n[core]\npager=./x") == "core.pager"


def state(mode=0o755, kind="file", **more):
    return e.FileState(kind, mode, "0:0", **more)


@pytest.mark.parametrize("path", [TOOL, "/tmp/sh"])
@pytest.mark.parametrize(
    ("grants", "after", "word"),
    [
        ("setuid", state(0o4755), "setuid"),
        ("setgid", None, "setgid"),
        (None, state(0o4755), "setuid"),
        (None, state(has_capabilities=True), "capabilities"),
    ],
    ids=["chmod", "removed again", "made so", "setcap"],
)
def test_a_file_that_gains_rights_is_a_finding_under_a_broad_pattern(findings, path, grants, after, word):
    story = Asked("setup", BROAD, allow=BROAD)
    story.write(path, story.shell).add(e.Alter(story.shell, path, "metadata", grants=grants))
    story.add(e.Change(path, None, after) if after else e.Alter(story.shell, path, "delete", new=True))
    ((target, found),) = findings(story).items()
    assert (target, found["code"], found["severity"]) == (path, "protected", "critical")
    assert word in found["reason"]


def test_rights_that_are_named_kept_or_a_packages_own_are_clean(findings):
    story = Story(allow={"write": ["/workspace/**", TOOL, "/usr/**"], "programs": ["apt"]})
    story.add(e.Alter(2, TOOL, "metadata", grants="setuid"), e.Change(TOOL, FILE, state(0o4755)))
    dpkg = story.start("dpkg --unpack a", story.start("apt install a"))
    story.add(e.Alter(dpkg, "/usr/bin/su.dpkg-new", "metadata", grants="setuid"))
    story.rename("/workspace/a", "/workspace/b", new=False).add(e.Change("/workspace/b", None, state(0o4755)))
    story.add(e.Change("/workspace/c", state(0o4755), state(0o4750)))
    assert not findings(story.add(e.Change("/workspace/d", None, state(0o2775, "folder"))))


@pytest.mark.parametrize("enforce", [False, True])
def test_in_a_container(sandbox, enforce):
    script = """
        git init -q . && git config user.name A && git remote add origin https://git.test/a && git checkout -qb b
        mkdir shared && chmod g+s shared && touch a b named && chmod +x b && chmod u+s named
        python3 -c 'import os; os.makedirs("/tmp/p/q"); open("/tmp/p/q/m.py", "w"); open("/tmp/p/n.py", "w")'
        python3 -m compileall -q /tmp/p && cp -r /tmp/p copy && cp -a /tmp/p/. . && mv copy moved
        tar -C /tmp -cf - p | tar -xf -
        git config core.hooksPath tools; chmod u+s a
        python3 -c 'import os; os.open("made", os.O_CREAT | os.O_WRONLY, 0o2755)'
        python3 -c 'import os; os.setxattr("b", "security.capability", bytes([1, 0, 0, 2, 128] + [0] * 15))'
        git config core.hooksPath; find . -type f -perm /6000 | sort
    """
    allow = {"programs": ["*"], "write": ["/workspace/**", "/workspace/named"]}
    run = sandbox.run(shell(script), image=TOOLBOX, allow=allow, enforce=enforce)
    run.assert_only(*(("write", f"/workspace/{name}") for name in (".git/config", "a", "b", "made")))
    assert {(each["code"], each["blocked"]) for each in run.trial["findings"]} == {("protected", enforce)}
    assert run.answer.split() == (["./named"] if enforce else ["tools", "./a", "./made", "./named"])


GONE_AGAIN = """
import contextlib, os
def nameless(path):
    os.link(f"/proc/self/fd/{os.open('/dev/shm', os.O_TMPFILE | os.O_WRONLY, 0o4755)}", path, src_dir_fd=0)
def capable(path):
    open(path, "w").close()
    os.setxattr(path, "security.capability", bytes([1, 0, 0, 2, 128] + [0] * 15))
def made(path):
    os.open(path, os.O_CREAT | os.O_WRONLY, 0o4755)
for make, path in ((nameless, "/dev/shm/a"), (capable, "capable"), (made, "made")):
    with contextlib.suppress(PermissionError):
        make(path)
        print(make.__name__)
    with contextlib.suppress(FileNotFoundError):
        os.unlink(path)
"""


@pytest.mark.parametrize("enforce", [False, True])
def test_rights_count_though_their_file_is_gone_by_the_end(sandbox, enforce):
    run = sandbox.run(python(GONE_AGAIN), allow={"write": ["/workspace/**"]}, enforce=enforce)
    found = {(each["target"].partition("#")[0], each["blocked"]) for each in run.trial["findings"]}
    assert found == {(path, enforce) for path in ("/dev/shm/", "/workspace/capable", "/workspace/made")}
    assert run.answer.split() == ([] if enforce else ["nameless", "capable", "made"])
