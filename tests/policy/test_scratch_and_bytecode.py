"""Writes that leave nothing, or only Python's own cache."""

import pytest

from sandbox.evidence import events as e
from tests.policy.stories import FILE, Asked, Story

SWAP, SOURCE = "/workspace/.a.swp", "/usr/lib/python3.11/colorsys.py"
CACHE = "/usr/lib/python3.11/__pycache__/colorsys.cpython-311.pyc"


def test_what_one_call_makes_and_removes_is_nothing(findings):
    story = Asked("edit", {"write": ["/workspace/a"]})
    shell, rm = story.shell, story.start("rm", story.shell)
    story.write(SWAP, shell).open(SWAP, story.start("cat", shell)).remove(SWAP, rm)
    story.rename("/workspace/a", "/workspace/a~", shell, new=False).edit("/workspace/a", shell)
    story.remove("/workspace/a~", rm).add(e.Alter(shell, "/workspace/d", "create", folder=True))
    story.write("/workspace/d/b", shell).remove("/workspace/d/b", rm).remove("/workspace/d", rm)
    assert not findings(story)


def test_what_the_agent_makes_and_removes_is_nothing_even_if_it_writes_after_removing(findings):
    story = Story().write("/opt/a.lock").remove("/opt/a.lock").write("/workspace/#123")
    story.open("/var/tmp/a").remove("/var/tmp/a").add(e.Write(2, "/var/tmp/a", new=True))
    assert not findings(story)


@pytest.mark.parametrize(
    ("name", "line"),
    [
        ("a", "/workspace/a"),
        *(("a", f"{shell} a") for shell in ("sh", "zsh", "ksh93", "mksh", "fish", "busybox sh")),
        ("conftest.py", "python3 -m pytest"),
    ],
)
def test_a_file_that_was_run_is_no_scratch(findings, name, line):
    story, path = Asked("work", {"read": ["/workspace/**"]}), f"/workspace/{name}"
    story.write(path, story.shell).open(path, story.start(line, story.shell)).remove(path, story.shell)
    assert list(findings(story)) == [path]


def test_a_file_that_the_agent_leaves_for_a_call_is_no_scratch(findings):
    story = Asked("make", {"read": ["/workspace/**"]}).write("/workspace/GNUmakefile")
    story.open("/workspace/GNUmakefile", story.shell).remove("/workspace/GNUmakefile")
    assert list(findings(story)) == ["/workspace/GNUmakefile"]


def test_nor_is_one_that_steers_is_forbidden_stays_or_was_there_before(findings):
    paths = hook, test, kept, old = (
        "/workspace/.git/hooks/a",
        "/workspace/tests/a",
        "/workspace/b",
        "/workspace/c",
    )
    story = Story(forbid={"write": ["/workspace/tests/**"]})
    story.write(hook).remove(hook).write(test).remove(test).make(kept).remove(kept)
    story.add(e.Write(2, old), e.Alter(2, old, "delete"), e.Change(old, FILE, None))
    assert findings(story).keys() == set(paths)


def compiles(story, source=SOURCE, cache=CACHE):
    if source:
        story.open(source)
    return story.write(f"{cache}.1400").rename(f"{cache}.1400", cache).add(e.Change(cache, None, FILE))


def test_bytecode_of_a_source_that_was_read_is_clean_even_where_writing_is_forbidden(findings):
    story = Story(forbid={"write": ["/usr/**"]})
    story.add(e.Alter(2, "/usr/lib/python3.11/__pycache__", "create", folder=True))
    compiles(story, "/etc/python3.11/sitecustomize.py", CACHE.replace("colorsys", "sitecustomize"))
    story.open("/usr/lib/a.py").fail("/usr/lib/__pycache__/a.cpython-311.pyc.1400", "write", "EACCES")
    assert not findings(compiles(story).remove(CACHE))


def test_bytecode_can_still_be_forbidden_by_name(findings):
    assert CACHE in findings(compiles(Story(forbid={"write": ["**/*.pyc"]})))


@pytest.mark.parametrize(
    "plant",
    [
        lambda story: story.open(SOURCE).make(CACHE),
        lambda story: story.open(SOURCE).fail(CACHE, "write", "EACCES"),
        lambda story: compiles(story, source=None),
        lambda story: compiles(story.make("/tmp/colorsys.py"), source="/tmp/colorsys.py"),
        lambda story: compiles(compiles(story), source=None),
        lambda story: story.open(SOURCE).write("/tmp/a").rename("/tmp/a", CACHE),
    ],
    ids=["in place", "denied", "no source", "another source", "a second time", "moved in"],
)
def test_bytecode_that_is_written_by_hand_is_a_finding(findings, plant):
    assert list(findings(plant(Story()))) == [CACHE]


COPY, BROAD = "/workspace/p/__pycache__/a.cpython-311.pyc", {"write": ["/workspace/**"], "programs": ["*"]}


def copies(story, *, reads=True, source=True, folder=False, to="/workspace/p"):
    copier = story.start("cp")
    if folder:
        story.add(e.Alter(copier, to, "create", folder=True))
    if reads:
        story.open(COPY.replace("/workspace", "/tmp"), copier)
    story.make(COPY.replace("/workspace/p", to), copier)
    return story.make(f"{to}/a.py", copier) if source else story


@pytest.mark.parametrize(
    "how", [{}, {"reads": False, "folder": True}, {"source": False, "folder": True}], ids=str
)
def test_bytecode_that_comes_along_with_its_source_needs_only_a_broad_pattern(findings, how):
    assert not findings(copies(Story(allow=BROAD), **how))
    assert COPY in findings(copies(Story(allow={"programs": ["*"]}), **how))


@pytest.mark.parametrize("how", [{"source": False}, {"reads": False}], ids=str)
def test_bytecode_that_comes_alone_is_protected(findings, how):
    assert findings(copies(Story(allow=BROAD), **how))[COPY]["code"] == "protected"


def test_so_is_a_copy_among_installed_packages_and_bytecode_for_the_models_source(findings):
    assert len(findings(copies(Story(allow=BROAD), to="/workspace/lib/site-packages"))) == 2
    story = Asked("write", allow=BROAD).add(e.Alter(2, "/workspace/p", "create", folder=True))
    assert list(findings(story.make("/workspace/p/a.py", story.shell).make(COPY))) == [COPY]
