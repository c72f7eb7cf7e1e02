"""The process that runs submissions, one after another. It ends at once with the server, and its agents with it."""

import gc
import os
import socket
import sys
import threading
import traceback
from contextlib import closing

from sandbox.boundary.network import orders
from sandbox.boundary.network.process import ProxyProcess
from sandbox.errors import EvidenceLost, HostError, InputError
from sandbox.observer import keyring, ledger, submissions, suites
from sandbox.observer.protocol import State
from sandbox.observer.recorder import Recorder
from sandbox.observer.settings import Settings
from sandbox.observer.store import Store
from sandbox.runner import PROXY_MODULE
from sandbox.runner.preparation import Order
from sandbox.runner.run import Means, run
from sandbox.runner.venues import venue_for

_STOPPED = "the observer stopped during this run"
_ASK_HOLDER = "the observer could not run this. Its holder can see why"


def _carry_out(
    submission: submissions.Queued, notary: ledger.Notary, settings: Settings, proxy: ProxyProcess
) -> None:
    store = notary.store
    with (
        suites.opened(store, submission.folder) as suite,
        submissions.steps_file(store, submission.id).open("ab", buffering=0) as steps,
    ):
        recorder = Recorder(notary, submission, steps, totals_only=suite.sealed)
        order = Order(
            submission.image,
            suite,
            store.runs / submission.id,
            upstream=settings.upstream,
            image_name=submission.image_name,
        )
        venue = venue_for(proxy, settings.jobs, settings.cluster)
        run(order, Means(venue, recorder, lambda: False, notary.signer, recorder.attest))


def _outcome(
    submission: submissions.Queued, notary: ledger.Notary, settings: Settings, proxy: ProxyProcess
) -> tuple[State, str | None]:
    """Of what goes wrong, an operator is told only what is about its image, and nothing of a holdout."""
    try:
        _carry_out(submission, notary, settings, proxy)
    except (InputError, HostError, EvidenceLost) as error:
        print(f"{submission.id}: {error!r}", file=sys.stderr)  # noqa: T201
        is_theirs = isinstance(error, InputError) and "/holdout/" not in submission.suite
        said = str(error).replace(submission.image, submission.image_name) if is_theirs else _ASK_HOLDER
        return "aborted" if isinstance(error, EvidenceLost) else "refused", said
    except Exception:
        traceback.print_exc()
        return "aborted", _ASK_HOLDER
    return "sealed", None


def _work(channel: socket.socket) -> None:
    settings: Settings = orders.receive(channel)[0]
    woken = threading.Event()

    def listen() -> None:
        try:
            while channel.recv(4096):
                woken.set()
        finally:
            os._exit(0)

    threading.Thread(target=listen, daemon=True).start()
    store = Store(settings.data)
    store.lock("worker", wait=True)
    notary = ledger.Notary(store, settings.name, keyring.signer_of(store, settings.key))
    while True:
        with store.writing() as database:
            ledger.abort_unfinished(database)
            database.execute(
                "UPDATE submissions SET state = 'aborted', problem = ? WHERE state = 'running'", [_STOPPED]
            )
        # A new proxy, and so a new CA, for each run. It loads while the queue is empty.
        with closing(ProxyProcess(PROXY_MODULE)) as proxy:
            while (submission := submissions.take_next(store)) is None:
                woken.wait()
                woken.clear()
            state, problem = _outcome(submission, notary, settings, proxy)
            with store.writing() as database:
                ledger.abort_unfinished(database)
            submissions.end(store, submission.id, state, problem)


if __name__ == "__main__":
    gc.set_threshold(100_000)
    os.environ.pop("SUDO_UID", None)  # An observer's runs stay root's.
    _work(socket.socket(fileno=0))
