"""Starting a program that is not the agent, in a container of its own that has no network and no sensors."""

import os
from collections.abc import Mapping, Sequence

from sandbox.boundary.container import planting
from sandbox.boundary.container.container import Container
from sandbox.boundary.sensors import filter
from sandbox.spec.hosts import OWN_HOSTNAME


def start(container: Container, command: Sequence[str], env: Mapping[str, str]) -> int:
    """Input is empty. Both outputs go to the pipe that is returned, which keeps their order."""
    with planting.open_file(container.root, "/etc/hosts", "append", container.owner) as file:
        planting.append_lines(file, f"127.0.0.1\t{OWN_HOSTNAME}\n".encode())
    # The agent may get its own code to run here, so the ways out that need no network stay shut.
    os.close(container.gate.install_filter(filter.program(traps=False)))
    (their_in, our_in), (our_out, their_out) = os.pipe(), os.pipe()
    try:
        for fd in (their_in, their_out):
            os.fchown(fd, *container.owner)
        container.gate.run(command, env, (their_in, their_out, their_out))
        return os.dup(our_out)
    finally:
        for fd in (their_in, our_in, our_out, their_out):
            os.close(fd)
