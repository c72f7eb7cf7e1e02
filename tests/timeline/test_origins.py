"""Random work on real files, of which any call may fail, as the sensor numbers it and `Origins` follows it."""

import os
import random
import stat
from contextlib import suppress

import pytest

from sandbox.container.rootfs import Root
from sandbox.evidence.events import Alter, Open
from sandbox.sensors.moves import Moves
from sandbox.sensors.processes import ProcessTracker
from sandbox.sensors.tracer import Kind, Place, TracerRecord
from sandbox.timeline.origins import Origins

SECRET, PLAIN = "/s/k", "/p/k"
FILES = ["/a", "/b", "/c"]
FOLDERS = ["/s", "/p", "/d", "/e"]
PID = os.getpid()


class Work:
    def __init__(self, top):
        self.top, self.origins = str(top), Origins(frozenset())
        root = Root(PID)
        self.processes = ProcessTracker(PID, root, 0)
        self.moves = Moves(root, self.processes, lambda _: True, take_turns=False)
        for path, content in ((SECRET, "secret"), (PLAIN, "plain")):
            os.makedirs(os.path.dirname(self.top + path))
            with open(self.top + path, "w") as file:
                file.write(content)

    def place(self, path):
        try:
            status = os.lstat(self.top + path)
        except OSError:
            return Place(0, 0, 0, 0, 0, 0, 0, True, False, path.encode())
        return Place(status.st_dev, status.st_ino, 0, 0, status.st_mode, 0, 0, False, False, path.encode())

    def stop(self, operation, path, source=None, *, thread=1, ticket=0):
        """A call as it begins. Gives its event, or None if it is bound to fail."""
        places = [self.place(each) for each in filter(None, (path, source))]
        is_taken = operation in ("create", "link") and places[0].mode
        if is_taken or not (operation == "create" or places[-1].mode) or not self.has_folder(path):
            return None
        is_folder = operation == "create" or stat.S_ISDIR(places[-1].mode)
        is_new = source not in (SECRET, PLAIN, "/s", "/p")
        call = TracerRecord(Kind.CALLED, thread, thread, 0, 0, ticket, b"")
        event = self.moves.altered(Alter(1, path, operation, source, is_folder, is_new), call, places)
        self.origins.altered(event)
        return event

    def has_folder(self, path):
        return os.path.isdir(os.path.dirname(self.top + path))

    def change(self, operation, path, source, *, fails):
        source = None if operation in ("create", "delete") else source
        if not self.stop(operation, path, source) or fails:
            return
        new, old = self.top + path, f"{self.top}{source}"
        with suppress(OSError):
            if operation == "create":
                os.mkdir(new)
            elif operation == "delete":
                os.rmdir(new) if os.path.isdir(new) else os.unlink(new)
            elif operation != "exchange":
                getattr(os, operation)(old, new)
            elif os.path.exists(new) and new != old:
                for one, other in ((new, f"{self.top}/spare"), (old, new), (f"{self.top}/spare", old)):
                    os.rename(one, other)

    def open(self, path, flags):
        """Gives what the file held, and its origins."""
        with open(os.open(self.top + path, flags), "r+") as file:
            content, record = file.read(), TracerRecord(Kind.FILE_EVENT, 1, 1, 0, flags, 0, b"")
            event = self.moves.opened(Open(1, path, empty=not content), record, self.place(path))
            self.origins.opened(event)
            file.write("" if content else "new")
        return content, self.origins.of(path, event.file)

    def reads(self, paths):
        return {path: self.open(path, os.O_RDWR) for path in paths if os.path.isfile(self.top + path)}


def wander(work, chance, *, with_folders):
    paths = [*FILES, *(f"{folder}/k" for folder in FOLDERS)] if with_folders else FILES
    for _ in range(14):
        operation = chance.choice(["rename", "rename", "link", "exchange", "delete", "create", "open"])
        names = FOLDERS if with_folders and chance.random() < 0.5 else paths
        path, source = chance.choice(names), chance.choice(names if with_folders else [*FILES, SECRET, PLAIN])
        if operation == "open":
            with suppress(OSError):
                work.open(chance.choice(paths), os.O_RDWR | os.O_CREAT)
        elif with_folders or (operation != "create" and (operation != "exchange" or source in FILES)):
            work.change(operation, path, source, fails=chance.random() < 0.25)
        yield from work.reads(paths).items()


@pytest.mark.parametrize("with_folders", [False, True])
def test_a_file_never_loses_its_origin(tmp_path, with_folders):
    seen = 0
    for seed in range(300):
        work = Work(tmp_path / str(seed))
        for path, (content, origins) in wander(work, random.Random(seed), with_folders=with_folders):
            if content == "secret" and path != SECRET:
                seen += 1
                assert SECRET in origins, seed
    assert seen > 300


def test_no_other_file_gains_it(tmp_path):
    for seed in range(300):
        work = Work(tmp_path / str(seed))
        with open(work.top + SECRET):  # So that no new file takes over its inode.
            for _, (content, origins) in wander(work, random.Random(seed), with_folders=False):
                assert (SECRET in origins) == (content == "secret"), seed


def test_a_name_is_not_vacant_while_a_move_may_be_under_way(tmp_path):
    work = Work(tmp_path)
    work.processes.forked(2, None, 2)
    work.stop("rename", "/d", "/s", thread=2)
    assert not work.stop("create", "/d").vacant
    assert SECRET in work.origins.of("/d/k")
    work.processes.exited(2, 0)
    assert not work.stop("create", "/d", ticket=1).vacant, "its paths were followed late"
    assert work.stop("create", "/d").vacant
    assert (work.origins.of("/d/k"), work.origins.of("/d/k", is_deleted=True)) == ((), (SECRET,))
