"""A Dask cluster as the place of a run's trials."""

import logging
import tarfile
import tempfile
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path

from distributed import Client, Security

from sandbox.boundary.container.engine import Engine, ImageConfig
from sandbox.errors import HostError, InputError
from sandbox.runner.cluster.remote import Remote, RemoteStation
from sandbox.runner.cluster.site import CHUNK, Site
from sandbox.runner.stations import Brief, Station
from sandbox.spec.scenario import Scenario

_SETTINGS = "DASK_DISTRIBUTED__COMM__TLS__CA_FILE, …__TLS__CLIENT__CERT and …__TLS__CLIENT__KEY"
_PATIENCE = 15


class Cluster:
    def __init__(self, address: str, jobs: int | None) -> None:
        self._address, self._jobs = address, jobs

    def check(self) -> None:
        """Whoever can submit to a cluster is root on its workers, so nothing but mutual TLS will do."""
        if not self._address.startswith("tls://"):
            raise InputError(
                f"--cluster {self._address}: a cluster must use mutual TLS. Write it like tls://HOST:8786"
            )
        self._security = Security(require_encryption=True)
        settings = self._security.get_tls_config_for_role("client")
        if not (settings["ca_file"] and settings["cert"]):
            raise InputError(f"--cluster needs a CA and a certificate. Set {_SETTINGS}")

    def open(
        self, run_id: str, engine: Engine, image: ImageConfig, first: Scenario, stack: ExitStack
    ) -> Path:
        self._engine = engine
        logging.getLogger("distributed").setLevel(logging.CRITICAL)
        try:
            self._client = stack.enter_context(
                Client(self._address, security=self._security, timeout=_PATIENCE)
            )
        except (OSError, RuntimeError, ValueError) as error:
            raise HostError(
                f"the cluster at {self._address} can't be used ({error}). Check it, and {_SETTINGS}"
            ) from None
        return Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="mythos-sandbox-")))

    def stations(self, brief: Brief, trials: int, stack: ExitStack, *, sealed: bool) -> Sequence[Station]:
        """One for each of a worker's threads, spread over as many workers as can be."""
        threads: dict[str, int] = self._client.nthreads()
        if not threads:
            raise HostError(
                f"the cluster at {self._address} has no worker. Start one, as root, with `dask worker`"
            )
        slots = sorted((slot, address) for address, count in threads.items() for slot in range(count))
        slots = slots[: min(trials, self._jobs or trials)]
        remotes = {
            address: stack.enter_context(closing(Remote(self._client, address)))
            for slot, address in slots
            if not slot
        }
        with ThreadPoolExecutor(8) as pool:
            list(pool.map(partial(self._equip, brief, sealed), remotes.values()))
        return [
            RemoteStation(remotes[address], slot, brief.run, brief.plan_digest) for slot, address in slots
        ]

    def _equip(self, brief: Brief, sealed: bool, remote: Remote) -> None:
        remote.open(sealed=sealed)
        images = {name for each in brief.assignments for name in each.case.scenario.other_images}
        for digest in (brief.image.digest, *images):
            if remote.ask(Site.lacks_image, digest):
                remote.ask(Site.load_image, remote.upload(self._engine.saved_image(digest, CHUNK)), digest)
        with tempfile.TemporaryFile(dir=brief.run) as spool:
            with tarfile.open(fileobj=spool, mode="w") as archive:
                for workspace in filter(None, (each.workspace for each in brief.assignments)):
                    archive.add(workspace, workspace.name)
            spool.seek(0)
            remote.ask(Site.begin, brief, remote.upload(iter(partial(spool.read, CHUNK), b"")))
