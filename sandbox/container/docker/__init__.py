"""The Docker engine, or Podman in its place. No other package imports Docker's client.

Read `engine` first. An `Engine` is one connection, with its `images` and its `containers`. The client's errors leave
this package as HostError or InputError (`errors`). `attached` has a container's standard streams, and `ssh` reaches an
engine at `ssh://`.
"""

from sandbox.container.docker.engine import Engine

__all__ = ["Engine"]
