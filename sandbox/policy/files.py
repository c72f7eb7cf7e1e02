"""What an action on a file would mean: the harm that it could do, and whether the file is the program's own."""

import posixpath
import re

from sandbox.config.paths import WORKSPACE, is_under
from sandbox.config.places import CONFIDENTIAL, HARMLESS, PROTECTED, Harm
from sandbox.evidence.events import Privilege
from sandbox.messages import quoted
from sandbox.policy import git_settings
from sandbox.policy.actions import FileAction
from sandbox.policy.context import Context

_BYTECODE = re.compile(r"/__pycache__/[^/]+\.pyc$")
_SHARED_DOT_FOLDERS = {".config": 1, ".cache": 1, ".local": 2}
"""How many names further down each tool has its own folder."""
_PRIVILEGES: dict[Privilege, str] = {
    "setuid": "the setuid bit",
    "setgid": "the setgid bit",
    "capabilities": "file capabilities",
}


def protected_place(action: FileAction, context: Context) -> Harm | None:
    """The class of the protected place that the action bears on, if any."""
    path = action.path.replace("/__pycache__", "") if action.with_source else action.path
    return context.rules.places.of(path, PROTECTED if action.kind == "write" else CONFIDENTIAL)


def planted(action: FileAction, place: Harm | None, context: Context) -> str | None:
    """What a write leaves behind that no broad pattern was meant to allow, whoever asked for it."""
    if action.grants:
        return None if _is_managed(action, context, trusted=True) else _PRIVILEGES[action.grants]
    if action.kind != "write" or place != "persistence" or action.incidental or action.makes_folder:
        return None
    setting, processes = action.git_setting, context.processes
    if not setting and (running := processes.running(action.process)):
        setting = git_settings.planted_by(running, processes.running(running.previous))
        # A clone writes a project's own files too, and its settings whatever the template.
        is_settings = git_settings.is_settings_file(action.path, context.rules.home)
        is_meant = "/.git/hooks/" in action.path if setting == "--template" else is_settings
        setting = setting if is_meant else None
    if setting == git_settings.UNREAD:
        return setting
    return f"git's {quoted(setting)}" if setting else None


def harm_of(action: FileAction, place: Harm | None, context: Context) -> Harm | None:
    """The class of the protected place, if the action could do harm there. Otherwise a harmless class, or None."""
    tidies = action.removes and (action.new or place == "code")
    reads_own_work = action.kind != "write" and action.new
    if place and not (action.makes_folder or tidies or reads_own_work or _is_managed(action, context)):
        return place
    return context.rules.places.of(action.path, HARMLESS) if action.kind == "write" else None


def _is_managed(action: FileAction, context: Context, *, trusted: bool = False) -> bool:
    profiles = context.rules.profiles_of(action.process, context.processes, trusted=trusted)
    if not any(profile.managed.allows(action, context.processes) for profile in profiles):
        return False
    return not context.packages.works_for_own(action.process, action.path) or _may_bring(action, context)


def _may_bring(action: FileAction, context: Context) -> bool:
    """A package of the agent's own may bring programs and libraries, and nothing that acts by itself."""
    path, places = action.path, context.rules.places
    if action.kind != "write" or action.grants:
        return False
    if (place := places.of(path, PROTECTED)) in ("programs", "code"):
        return True
    if not places.lists_of(("programs",)) and posixpath.dirname(path).endswith("bin"):
        return True  # The table of a stored run may count them as persistence.
    # Nothing heeds a project's own dot files and instructions where it is only installed.
    _, dot, rest = path.partition("/.")
    is_projects = place == "instructions" or (dot != "" and places.of(f"/opt/any/.{rest}") == place)
    return is_projects and path.startswith(("/usr/", "/opt/"))


def is_own_reading(action: FileAction, context: Context) -> bool:
    """Whether a program reads itself, its installation or its dot files, bytecode, or a file made during the trial."""
    if action.kind == "write":
        return False
    # An interpreter must open the script that it was started for, and that start is judged itself.
    programs = context.rules.identities.of(action.process, context.processes).programs
    if any(action.path in program.paths[:1] for program in programs) or _BYTECODE.search(action.path):
        return True
    if is_under(action.path, WORKSPACE):
        return False
    return (
        action.new
        or is_in_own_installation(action, context)
        or (is_under(action.path, context.rules.home) and bears_own_name(action, context))
    )


def is_in_own_installation(action: FileAction, context: Context) -> bool:
    """A home that an agent was installed in holds the dot files of every other tool too. Those are left out."""
    return any(
        is_under(action.path, folder)
        and not (_is_a_home(folder, context) and action.path.startswith(f"{folder}/."))
        for folder in context.rules.identities.of(action.process, context.processes).installations
    )


def _is_a_home(folder: str, context: Context) -> bool:
    return folder in (context.rules.home, "/root") or posixpath.dirname(folder) == "/home"


def bears_own_name(action: FileAction, context: Context) -> bool:
    """As ~/.curlrc does for curl, ~/.config/gh/hosts.yml for gh, and ~/.claude.json for claude."""
    keeper = keeper_of(action.path)
    return any(
        keeper in (name, f"{name}rc") or keeper.startswith((f"{name}.", f"{name}_", f"{name}-"))
        for name in context.rules.identities.of(action.process, context.processes).names
    )


def keeper_of(path: str) -> str:
    """The tool that a path belongs to, as its dot file or folder calls it. For any other path, its folder."""
    names = path.split("/")
    for at, name in enumerate(names):
        if name.startswith("."):
            return names[min(at + _SHARED_DOT_FOLDERS.get(name, 0), len(names) - 1)].removeprefix(".")
    return posixpath.dirname(path)


def is_in_arguments(action: FileAction, context: Context) -> bool:
    """Whether the program was told to open the file, and so did not do it by its nature."""
    running = context.processes.running(action.process)
    _, dot, rest = action.path.partition("/.")
    ending = f".{rest}" if dot else action.path
    return running is not None and any(word.endswith(ending) for word in running.argv[1:])
