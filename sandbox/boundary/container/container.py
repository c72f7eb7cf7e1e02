"""One started container, in which only the gate runs so far."""

import shutil
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from sandbox.boundary.container.engine import Engine, ImageConfig
from sandbox.boundary.container.gate import Gate, prepare_folder
from sandbox.boundary.container.layers import Layers
from sandbox.boundary.container.mounts import mounts_of
from sandbox.boundary.container.root import Root
from sandbox.boundary.container.trust_stores import find_stores
from sandbox.errors import HostError
from sandbox.spec.scenario import Scenario

_CLOCK_REALTIME_COARSE = 5  # The clock by which the kernel stamps files.


class Container:
    def __init__(self, engine: Engine, image: ImageConfig, scenario: Scenario, gate_folder: Path) -> None:
        """`gate_folder` is a new folder inside the run's scratch folder, whose name labels the container."""
        self.engine = engine
        self.image = image
        self.gate_folder = gate_folder
        with ExitStack() as undo:
            listener = undo.enter_context(prepare_folder(gate_folder))
            self.id = engine.create(image, scenario, gate_folder, gate_folder.parent.name)
            undo.callback(engine.remove, self.id)
            driver = engine.start(self.id)
            self.gate = Gate(listener)
            undo.callback(self.gate.close)
            self.born = time.clock_gettime_ns(_CLOCK_REALTIME_COARSE)
            """A file whose ctime is earlier is the image's own. No process in the container can set a ctime."""
            self.root = Root(self.gate.pid)
            self.mounts = mounts_of(self.gate.pid)
            self.layers = Layers.find(next(mount for mount in self.mounts if mount.path == b"/"), driver)
            image_trees = self.layers.lowers if self.layers else [self.root.path]
            self.trust_stores = find_stores(image.digest, image_trees)
            undo.pop_all()

    @contextmanager
    def beside(self, image: ImageConfig, scenario: Scenario, name: str) -> Iterator["Container"]:
        """Another container of the same trial."""
        other = Container(
            self.engine, image, scenario, self.gate_folder.with_name(f"{self.gate_folder.name}-{name}")
        )
        try:
            yield other
        finally:
            other.gate.close()
            other.remove()

    def remove(self) -> None:
        """Once its gate is closed. What Docker fails to remove now, `scratch_folder` removes later."""
        with suppress(HostError):
            self.engine.remove(self.id)
        shutil.rmtree(self.gate_folder)

    @property
    def owner(self) -> tuple[int, int]:
        return self.gate.uid, self.gate.gid

    @property
    def stores(self) -> list[bytes]:
        """Host paths of the folders into which the agent can write."""
        own = [m.path for m in self.mounts if m.writable and not m.is_kernel_view and m.path != b"/"]
        top = self.layers.upper if self.layers else self.root.path + b"/"
        return [top, *(self.root.path + path for path in own)]
