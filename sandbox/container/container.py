"""One started container, in which only the gate runs so far."""

import logging
import shutil
import time
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from pathlib import Path

from sandbox.config.scenario import Scenario
from sandbox.container import ca_bundles, image_keys
from sandbox.container.docker import Engine
from sandbox.container.gate import Gate, prepare_folder
from sandbox.container.id_maps import Owner
from sandbox.container.image_config import ImageConfig
from sandbox.container.mounts import Layers, mounts_of, parent_of
from sandbox.container.scratch import let_through
from sandbox.errors import HostError

_log = logging.getLogger(__name__)

CLOCK_REALTIME_COARSE = 5
"""The clock by which the kernel stamps files."""


class Container:
    """A container whose files can be reached from outside, and whose gate waits for requests."""

    def __init__(self, engine: Engine, image: ImageConfig, scenario: Scenario, gate_folder: Path) -> None:
        """`gate_folder` is a new folder inside the run's scratch folder, whose name labels the container."""
        self.engine = engine
        self.image = image
        self.gate_folder = gate_folder
        if engine.user:
            let_through(gate_folder.parent, engine.user)
        with ExitStack() as undo:
            listener = undo.enter_context(prepare_folder(gate_folder))
            self.id = engine.containers.create(image, scenario, gate_folder, gate_folder.parent.name)
            undo.callback(engine.containers.remove, self.id)
            driver = engine.containers.start(self.id)
            self.gate = Gate(listener, image.env, scenario.agent.user or image.user)
            undo.callback(self.gate.close)
            self.root = self.gate.root
            self.mounts = mounts_of(self.gate.pid)
            root_mount = next(mount for mount in self.mounts if mount.path == b"/")
            self.layers = Layers.find(root_mount, driver, parent_of(self.gate.pid))
            replaced_ns = image_keys.replace_keys(image, self.root, self.mounts, self.layers)
            self.created_ns = _file_time_after(replaced_ns)
            """A file whose ctime is earlier is the image's own. No process in the container can set a ctime."""
            image_trees = self.layers.lowers if self.layers else [self.root.path]
            self.trust_stores = ca_bundles.find_stores(image.digest, image_trees)
            undo.pop_all()
        _log.debug(
            "container %.12s: gate is pid %d, user %d:%d; %d mounts, %d CA bundles, %s",
            self.id,
            self.gate.pid,
            self.gate.user.uid,
            self.gate.user.gid,
            len(self.mounts),
            len(self.trust_stores),
            "layers found" if self.layers else "no layers, so its whole tree is compared",
        )

    @contextmanager
    def beside(self, image: ImageConfig, scenario: Scenario, name: str) -> Iterator["Container"]:
        """Starts another container for the same trial, and removes it afterwards."""
        folder = self.gate_folder.with_name(f"{self.gate_folder.name}-{name}")
        other = Container(self.engine, image.without(self.image.known_keys), scenario, folder)
        try:
            yield other
        finally:
            other.gate.close()
            other.remove()

    def untouched_twin(self, scenario: Scenario) -> AbstractContextManager["Container"]:
        """Where there are no layers, this has the image's files as they were before the agent changed them."""
        return self.beside(self.image, scenario, "twin")

    def search_images(self, digests: Iterable[str]) -> None:
        """Searches other images for real keys, so that one that can't be used is refused before any trial."""
        for digest in sorted(set(digests) - {self.image.digest}) if self.image.known_keys else ():
            image = self.engine.images.get(digest).without(self.image.known_keys)
            if image_keys.needs_search(image):
                with self.beside(image, Scenario.model_construct(name="search"), "search"):
                    pass

    def remove(self) -> None:
        """Removes it, once its gate is closed. What Docker fails to remove now, `scratch_folder` removes later."""
        try:
            self.engine.containers.remove(self.id)
        except HostError:
            _log.debug("container %.12s could not be removed yet", self.id, exc_info=True)
        shutil.rmtree(self.gate_folder)

    @property
    def owner(self) -> Owner:
        """The user and group of its command, in the host's ids."""
        return self.gate.owner

    @property
    def writable_folders(self) -> list[bytes]:
        """Host paths of the folders into which the agent can write."""
        own = [m.path for m in self.mounts if m.writable and not m.is_kernel_view and m.path != b"/"]
        top = self.layers.upper if self.layers else self.root.path + b"/"
        return [top, *(self.root.path + path for path in own)]


def _file_time_after(ctime: int) -> int:
    """Waits until a file that is changed gets a later ctime than this one, and returns that time."""
    while (now := time.clock_gettime_ns(CLOCK_REALTIME_COARSE)) <= ctime:
        time.sleep(0.001)
    return now
