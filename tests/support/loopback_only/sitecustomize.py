"""Dask finds its own address by connecting toward a public one. Here that fails, and it falls back."""

import errno
import sys


def refuse(event, arguments):
    if (
        event == "socket.connect"
        and isinstance(address := arguments[1], tuple)
        and address[0] not in ("127.0.0.1", "::1")
    ):
        raise OSError(errno.ENETUNREACH, "only loopback")


sys.addaudithook(refuse)
