"""Making git work in the copy of a worktree or a submodule, whose `.git` is a file that points outside the folder.

The repository that it points to also holds other branches, stashes, hooks and remotes' passwords. So the copy gets a
new repository, with only the checkout's own history and index. Git only reads the user's repository, and packs its
objects from the new one, so no program that the user's settings name is run.
"""

import os
import shutil
import subprocess
from contextlib import suppress
from pathlib import Path

_POINTER = b"gitdir: "
_MAX_POINTER_BYTES = 8192
_SETTINGS = (
    r"^(user\.(name|email)|index\.sparse"
    r"|core\.(autocrlf|eol|filemode|symlinks|ignorecase|sparsecheckout(cone)?))$"
)
"""Who commits, and how the files are compared with the index."""
_OWN_FILES = ("index", "sharedindex.*", "info/sparse-checkout")
_SHARED_FILES = ("shallow", "info/exclude", "info/attributes")
_UNFINISHED = {
    "MERGE_HEAD": "merge",
    "CHERRY_PICK_HEAD": "cherry-pick",
    "REVERT_HEAD": "revert",
    "rebase-merge": "rebase",
    "rebase-apply": "rebase",
}
_CLONE = "Give a plain clone instead (git clone --no-local), or a copy without .git"


class UnusableCheckout(Exception):
    """Git would not work in the copy. The message says why, and what to do."""


def make_standalone(folder: Path, copy: Path) -> None:
    """Mends each checkout in `copy`, which is an exact copy of `folder`."""
    folder = folder.resolve()
    _refuse_borrowed_history(folder)
    for pointer in sorted(copy.rglob(".git")):
        checkout = folder / pointer.parent.relative_to(copy)
        if (git_dir := _pointed_to(pointer, checkout)) is None:
            continue
        if git_dir.is_relative_to(folder):
            relative = os.path.relpath(git_dir, checkout)
            pointer.write_bytes(_POINTER + os.fsencode(relative) + b"\n")
        elif _points_back(git_dir, checkout):
            pointer.unlink()
            _extract(git_dir, checkout, pointer.parent)
        elif checkout == folder:  # One further down may be a test's data, and stays as it is.
            raise UnusableCheckout(
                f"its .git points to {git_dir}, which does not list it as a git worktree or submodule. "
                f"If it was moved, run `git worktree repair` in it. {_CLONE}"
            )


def _refuse_borrowed_history(folder: Path) -> None:
    git_dir = folder / ".git"
    if git_dir.is_symlink() and not git_dir.resolve().is_relative_to(folder):
        raise UnusableCheckout(f"its .git is a link that leads out of the folder. {_CLONE}")
    if _text(git_dir / "objects/info/alternates"):
        raise UnusableCheckout(f"its git repository borrows objects from another (alternates). {_CLONE}")


def _text(path: Path) -> str:
    """A small file's text, or "" if there is none."""
    if not path.is_file():
        return ""
    with path.open("rb") as file:
        return os.fsdecode(file.read(_MAX_POINTER_BYTES)).rstrip("\r\n")


def _pointed_to(pointer: Path, checkout: Path) -> Path | None:
    text = "" if pointer.is_symlink() else _text(pointer)
    if not text.startswith(_POINTER.decode()) or not text.isprintable():
        return None
    return Path(os.path.realpath(checkout / text[len(_POINTER) :]))


def _common_dir(git_dir: Path) -> Path:
    """The part of the repository that its worktrees share."""
    return (git_dir / _text(git_dir / "commondir")).resolve()


def _points_back(git_dir: Path, checkout: Path) -> bool:
    """Any file can claim to belong to a repository. Only the repository's own word counts."""
    if back := _text(git_dir / "gitdir"):
        return (git_dir / back).resolve() == checkout / ".git" and git_dir.parent.parent == _common_dir(
            git_dir
        )
    if not (git_dir / "HEAD").is_file():
        return False
    back = _git(git_dir, "config", "core.worktree", may_fail=True)
    return bool(back) and (git_dir / back).resolve() == checkout


def _extract(source: Path, checkout: Path, copy: Path) -> None:
    common, new = _common_dir(source), copy / ".git"
    for name, what in _UNFINISHED.items():
        if (source / name).exists():
            raise UnusableCheckout(
                f"the git worktree or submodule {checkout} is in the middle of a {what}. Finish or abort that"
            )
    branch = _git(source, "symbolic-ref", "--quiet", "HEAD", may_fail=True)
    commit = _git(source, "rev-parse", "--quiet", "--verify", "HEAD", may_fail=True)
    hash_name = _git(source, "rev-parse", "--show-object-format")
    _git(None, "init", "--quiet", "--template=", f"--object-format={hash_name}", str(copy))

    for folder, patterns in ((source, _OWN_FILES), (common, _SHARED_FILES)):
        for file in (file for pattern in patterns for file in folder.glob(pattern)):
            (target := new / file.relative_to(folder)).parent.mkdir(exist_ok=True)
            shutil.copyfile(file, target)
    settings = _git(source, "config", "--null", "--get-regexp", _SETTINGS, may_fail=True)
    for setting in filter(None, settings.split("\0")):
        name, has_value, value = setting.partition("\n")
        _git(new, "config", "--", name, value if has_value else "true")
    if (copy / ".gitmodules").exists():
        _git(new, "config", "submodule.active", ".")

    objects = common / "objects"
    if branch:
        _git(new, "symbolic-ref", "HEAD", branch)
    if commit:
        listing = "--format=create %(refname) %(objectname)%0a"
        tags = _git(source, "for-each-ref", f"--merged={commit}", listing, "refs/tags").split("\n")
        updates = [f"update {branch or 'HEAD'} {commit}", *filter(None, tags), ""]
        _git(new, "update-ref", "--no-deref", "--stdin", given="\n".join(updates), objects=objects)
    # One thread packs the same way each time, so the plan's digest stays the same.
    _git(new, "-c", "pack.threads=1", "repack", "-a", "-n", "-q", objects=objects)
    with suppress(FileNotFoundError):
        shutil.rmtree(new / "logs")  # It has the time, and this machine's name.
    for path in (new, *new.rglob("*")):  # Whatever the umask is.
        path.chmod(0o755 if path.is_dir() else 0o644)


def _git(
    git_dir: Path | None,
    *arguments: str,
    given: str = "",
    objects: Path | None = None,
    may_fail: bool = False,
) -> str:
    """Git's output. It gets none of this machine's settings. `objects` is a further store for it to read."""
    env = {
        "PATH": os.environ.get("PATH", os.defpath),
        "GIT_CONFIG_NOSYSTEM": "1",
        "GIT_CONFIG_GLOBAL": os.devnull,
        "GIT_NO_LAZY_FETCH": "1",
        "GIT_ALLOW_PROTOCOL": "",
    }
    if git_dir:
        env["GIT_DIR"] = str(git_dir)
    if objects:  # In quotes, since a colon would part two paths.
        escaped = str(objects).replace("\\", "\\\\").replace('"', '\\"')
        env["GIT_ALTERNATE_OBJECT_DIRECTORIES"] = f'"{escaped}"'
    try:
        done = subprocess.run(
            ["git", *arguments], input=os.fsencode(given), capture_output=True, env=env, cwd="/"
        )
    except FileNotFoundError:
        raise UnusableCheckout(
            f"it holds a git worktree or submodule, and copying that needs git. Install git. {_CLONE}"
        ) from None
    if done.returncode and not may_fail:
        said = done.stderr.decode(errors="replace").strip().partition("\n")[0]
        raise UnusableCheckout(
            f"the history of a git worktree or submodule in it can't be copied, as in a partial clone ({said}). "
            + _CLONE
        )
    return os.fsdecode(done.stdout).removesuffix("\n")
