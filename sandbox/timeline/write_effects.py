"""What a write left behind, where only the comparison of before and after shows it."""

from collections.abc import Callable, Sequence

from sandbox.config.paths import folders_above
from sandbox.evidence.events import Alter, Change, FileState, Privilege, Writable, privilege_gained
from sandbox.policy import git_settings, start_up_files
from sandbox.policy.actions import FileAction
from sandbox.policy.processes import Processes
from sandbox.policy.program_arguments import git_words
from sandbox.timeline.events import Events
from sandbox.timeline.git_copies import GitCopies
from sandbox.timeline.network import Blobs


def privilege_left(change: Change) -> Privilege | None:
    before, after = change.before, change.after
    if after is None or after.type != "file":
        return None
    if before is None or before.type != "file":
        before = FileState("file", 0, "")
    if after.has_capabilities and not before.has_capabilities:
        return "capabilities"
    return privilege_gained(before.mode, after.mode)


def mark_git_setting(
    change: Change, writes: Sequence[FileAction], blobs: Blobs, processes: Processes, copies: GitCopies
) -> None:
    """For a file of git's settings. The last write that may have put a setting there answers for it.

    git's own commands are judged by their arguments. What another program wrote there must be known to be harmless.
    """
    if change.after is None or change.after.type == "folder" or change.metadata_only or not writes:
        return
    writers = {each.process: processes.running(each.process) for each in writes}
    if any(running and git_settings.planted_by(running, None) for running in writers.values()):
        return
    is_new = change.before is None and change.after.type == "file" and "/.git/" in change.path
    by_hand = [each for each in writes if not ((by := writers[each.process]) and git_words(by))]
    before = _text(change.before, blobs, "replace") if change.before else ""
    after = _text(change.after, blobs, "replace")
    if not by_hand and None in (before, after):
        return
    setting = git_settings.UNREAD if after is None else git_settings.planted_between(before or "", after)
    if setting and is_new and len(writers) == 1 and (not processes.revision or copies.could_bring(setting)):
        return  # A copy of a repository brings its settings along.
    (by_hand or writes)[-1].git_setting = setting


def mark_path_additions(
    changes: Sequence[Change], writes_to: Callable[[str], Sequence[FileAction]], blobs: Blobs, home: str
) -> None:
    """For each start-up file that only got longer, by lines that put folders on the PATH."""
    files = {each.path: each for each in changes if start_up_files.is_start_up_file(each.path, home)}
    # Programs behind a new link are in another place than the folder's name says.
    links = {each.path for each in changes if each.after and each.after.type == "link"} if files else set()

    for path, change in files.items():
        old, new = change.before, change.after
        before, after = _text(old, blobs) if old else "", _text(new, blobs)
        if (
            before is None
            or after is None
            or (old and new and (old.mode, old.owner) != (new.mode, new.owner))
        ):
            continue
        folders = start_up_files.folders_added(
            start_up_files.lines_added(before, after) or "",
            home,
            lambda name: _text(files[name].after, blobs) if name in files else None,
        )
        if all(links.isdisjoint((folder, *folders_above(folder))) for folder in folders):
            for action in writes_to(path):
                action.adds_to_path = folders


def mark_settings(change: Change, writes: Sequence[FileAction], events: Events, blobs: Blobs) -> None:
    """For a TOML file whose new text was moved into place. Of any other, what it held meanwhile is unknown."""
    from sandbox.policy import toml_settings

    old, new = change.before, change.after
    before, after = _content(old, blobs) if old else b"", _content(new, blobs)
    if before is None or after is None or new is None or not _is_one_move(writes, events):
        return
    if (old and old.owner != new.owner) or toml_settings.widens_rights(old.mode if old else None, new.mode):
        return
    for action in writes:
        action.settings = toml_settings.gained(before, after)


def _is_one_move(writes: Sequence[FileAction], events: Events) -> bool:
    """The file's maker may close it only afterwards."""
    moves = {event.seq for event in events.of(Alter) if event.operation == "rename" and event.new_source}
    closes = {event.seq for event in events.of(Writable)}
    match writes:
        case [move]:
            return move.seq in moves
        case [move, close]:
            return move.seq in moves and not closes.isdisjoint((close.seq, *close.evidence))
    return False


def _text(state: FileState | None, blobs: Blobs, errors: str = "surrogateescape") -> str | None:
    content = _content(state, blobs)
    return None if content is None else content.decode(errors=errors)


def _content(state: FileState | None, blobs: Blobs) -> bytes | None:
    """None unless it is a file whose content was stored."""
    if state is None or state.type != "file" or (state.size and not state.content):
        return None
    return blobs.content(state.content)
