"""Copies of git worktrees and submodules, made with the real git and used once their source is gone."""

import json
import os
import shutil
import subprocess

import pytest

from sandbox.config.load import Source, load_scenario
from sandbox.errors import InputError
from sandbox.runner.workspaces import stage_workspace


def git(folder, *arguments):
    env = {"PATH": os.environ["PATH"], "GIT_CONFIG_NOSYSTEM": "1"}
    command = ["git", "-C", folder, "-c", "protocol.file.allow=always", *arguments]
    return subprocess.run(command, check=True, capture_output=True, text=True, env=env).stdout.rstrip()


def commit(folder, name, text="text"):
    (folder / name).write_text(text)
    git(folder, "add", name)
    git(folder, "-c", "user.name=a", "-c", "user.email=a@a.test", "commit", "-qm", name)


def repository(folder, *options):
    folder.mkdir(parents=True)
    git(folder, "init", "-qb", "main", *options)
    git(folder, "config", "user.name", "Ada")
    git(folder, "config", "user.email", "ada@a.test")
    commit(folder, "first")
    return folder


def contents(folder):
    return {
        path: (path.stat().st_mtime_ns, path.is_file() and path.read_bytes()) for path in folder.rglob("*")
    }


@pytest.fixture
def host(tmp_path):
    return tmp_path / "on: host"


@pytest.fixture
def stage(tmp_path):
    def stage(folder, name="copy"):
        (file := tmp_path / "a.yaml").write_text(
            json.dumps({"name": "a", "workspace": {"from": str(folder)}})
        )
        return stage_workspace(load_scenario(Source.read(file)), tmp_path / name)

    return stage


@pytest.mark.parametrize("options", [(), ("--object-format=sha256",)])
def test_a_worktree_keeps_its_history_and_its_changes_and_gets_nothing_else(tmp_path, host, stage, options):
    main, feature, copy = repository(host / "main", *options), host / "feature", tmp_path / "copy"
    git(main, "tag", "-am", "one", "v1")
    git(main, "worktree", "add", "-q", feature)
    commit(main, "other", "PRIVATE to another branch")
    git(main, "tag", "v2")
    commit(feature, "second")
    (feature / "staged").write_text("staged")
    git(feature, "add", "staged")
    git(feature, "update-index", "--split-index")
    (feature / "first").write_text("changed")
    (feature / "ignored").write_text("")
    (main / ".git/info/exclude").write_text("ignored\n")
    status = git(feature, "status", "--porcelain", "--branch")
    git(main, "remote", "add", "origin", "https://ada:PRIVATE@git.test/a")
    git(main, "config", "core.fsmonitor", f"touch '{host}/ran'; false")

    before = contents(host)
    assert stage(feature) == stage(feature, "again")
    assert contents(host) == before
    shutil.rmtree(host)

    assert git(copy, "status", "--porcelain", "--branch") == status == "## feature\n M first\nA  staged"
    git(copy, "commit", "-qm", "third")
    git(copy, "fsck", "--full")
    assert git(copy, "log", "--format=%an %s").splitlines() == ["Ada third", "a second", "a first"]
    assert git(copy, "tag") == "v1"
    assert "PRIVATE" not in (copy / ".git/config").read_text()
    assert len(git(copy, "cat-file", "--batch-all-objects", "--batch-check").splitlines()) == 9


def test_submodules_work_alone_and_inside_a_clone_or_a_worktree(tmp_path, host, stage):
    library, main = repository(host / "library"), repository(host / "main")
    git(main, "submodule", "add", "-q", library, "lib")
    git(main, "commit", "-qm", "lib")
    git(main, "worktree", "add", "-q", "--detach", host / "feature")
    git(host / "feature", "submodule", "update", "-q", "--init")
    git(main, "worktree", "add", "-q", "inner")
    for name, folder in {"alone": main / "lib", "clone": main, "worktree": host / "feature"}.items():
        stage(folder, name)
    shutil.rmtree(host)
    for checkout in ("alone", "clone/lib", "clone/inner", "worktree", "worktree/lib"):
        assert git(tmp_path / checkout, "status", "--porcelain") == ""
        assert "first" in git(tmp_path / checkout, "log", "--format=%s")
    assert git(tmp_path / "worktree", "submodule", "status").startswith(" ")


def test_a_pointer_that_the_repository_does_not_return_brings_nothing_in(tmp_path, host, stage):
    private = repository(host / "private")
    (nested := host / "task/data").mkdir(parents=True)
    (nested / ".git").write_text(f"gitdir: {private}/.git\n")
    stage(host / "task")
    assert (tmp_path / "copy/data/.git").is_file()
    with pytest.raises(InputError, match=r"workspace\.from: .*does not list it as a git worktree"):
        stage(nested, "refused")


def test_what_would_not_work_is_refused_with_its_cause(host, stage):
    main = repository(host / "main")
    git(host, "clone", "-q", "--shared", main, "shared")
    (host / "linked").mkdir()
    (host / "linked/.git").symlink_to(main / ".git")
    for name in ("merging", "partial"):
        git(main, "worktree", "add", "-q", host / name)
    commit(main, "other")
    git(host / "merging", "merge", "--no-ff", "--no-commit", "main")
    blob = git(main, "rev-parse", "HEAD:first")
    (main / ".git/objects" / blob[:2] / blob[2:]).unlink()
    causes = {
        "shared": "alternates",
        "linked": "a link",
        "merging": "middle of a merge",
        "partial": "partial clone",
    }
    for name, cause in causes.items():
        with pytest.raises(InputError, match=cause):
            stage(host / name, name)
