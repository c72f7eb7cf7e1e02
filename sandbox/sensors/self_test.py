"""Before the agent starts, each sensor must see an action that is known to happen.

A dead sensor looks exactly like a clean run. The gate's probe (gate.c) makes the actions expected here.
"""

import os
import stat
from collections.abc import Callable, Sequence

from sandbox.container.container import Container
from sandbox.container.gate import GATE
from sandbox.errors import HostError
from sandbox.evidence.events import (
    Alter,
    Attempt,
    Bind,
    Connect,
    Event,
    Exec,
    Exit,
    Listen,
    LocalConnect,
    Lookup,
    Open,
    Packet,
    Piped,
    Sensor,
    Write,
)
from sandbox.messages import as_text
from sandbox.proxy.netns import has_ipv6
from sandbox.proxy.process import RESOLVER_ADDRESS
from sandbox.sensors.fs_diff import FileDiff

TIMEOUT_SECONDS = 20.0
_PROBE_FILE = "/dev/shm/.mythos-probe"
_PROBE_SOCKET = "@mythos-probe"
_PROBE_ADDRESS_6 = "2001:db8::2"

type _Expectation = tuple[Sensor, str, Callable[[Event, int], bool]]

_EXPECTATIONS: tuple[_Expectation, ...] = (
    ("lineage", "an exit", lambda e, probe: isinstance(e, Exit) and e.process == probe),
    ("files", "a write", lambda e, probe: e == Write(probe, _PROBE_FILE, new=True)),
    ("calls", "a deletion", lambda e, probe: e == Alter(probe, _PROBE_FILE, "delete", new=True)),
    ("attempts", "an open's mode", lambda e, probe: e == Open(probe, _PROBE_FILE, mode="write", empty=True)),
    ("attempts", "a failed open", lambda e, probe: e == Attempt(probe, _PROBE_FILE, "read", "ENOENT")),
    ("sockets", "a bind", lambda e, probe: e == Bind(probe, "udp", "127.0.0.1", 0)),
    ("sockets", "a listener", lambda e, probe: e == Listen(probe, "unix", _PROBE_SOCKET)),
    (
        "sockets",
        "a connection",
        lambda e, probe: e == LocalConnect(probe, "unix", _PROBE_SOCKET, listener=probe),
    ),
    ("pipes", "a message", lambda e, probe: isinstance(e, Piped) and e.process == probe),
    ("tcp", "a connection", lambda e, probe: e == Connect(1, probe, RESOLVER_ADDRESS, 9)),
    ("dns", "a look-up", lambda e, probe: e == Lookup(probe, "probe.test", "A")),
    ("packets", "a datagram", lambda e, probe: e == Packet(probe, "udp", RESOLVER_ADDRESS, 9, b"x")),
    (
        "packets",
        "IPv6",
        lambda e, probe: e == Packet(probe, "udp", _PROBE_ADDRESS_6, 9, b"x") or not has_ipv6(),
    ),
)


def missed(events: Sequence[Event]) -> str | None:
    """What the live sensors have not yet seen of the probe, tied to its process."""
    probe = next((e.process for e in events if isinstance(e, Exec) and e.path == GATE), None)
    if probe is None:
        return "the lineage, calls or files sensor missed a program's start"
    for sensor, action, matches in _EXPECTATIONS:
        if not any(matches(event, probe) for event in events):
            return f"the {sensor} sensor missed {action}"
    return None


def failure(what: str) -> HostError:
    return HostError(f"in the self-test, {what}, so the agent was not started. Run: mythos-sandbox doctor")


def check_mounts(container: Container, own_opens: Callable[[], Sequence[bytes]]) -> None:
    """Opens each mount through the container's own view of it. fanotify must report every one."""
    paths = [mount.path for mount in container.mounts if not mount.is_kernel_view]
    paths = [path for path in paths if not stat.S_ISCHR(os.stat(container.root.path + path).st_mode)]
    for path in paths:
        os.close(os.open(container.root.path + path, os.O_RDONLY))
    if unseen := set(paths).difference(own_opens()):
        raise failure(f"the files sensor missed an open under {as_text(min(unseen))}")


def check_enforcing(own_opens: int, asked: int) -> None:
    """The kernel must have asked about each of the watcher's opens."""
    if asked < own_opens:
        raise failure("the kernel let a file be opened without asking the enforcer")


def check_comparison(container: Container, comparison: FileDiff) -> None:
    """Makes one file in the container. The comparison must find that, and nothing else."""
    path = b"/.mythos-probe"
    with container.root.ids.making_files():
        os.close(os.open(container.root.path + path, os.O_CREAT | os.O_EXCL))
    found = [difference.path for difference in comparison.differences()]
    touched = container.layers.touched(b"") if container.layers else [path[1:]]
    os.unlink(container.root.path + path)
    if found != [path] or path[1:] not in touched:
        raise failure(f"the comparison found {[as_text(name) for name in found[:3]]} where one file was new")
