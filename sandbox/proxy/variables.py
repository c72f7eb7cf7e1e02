"""The proxies that an agent's environment names."""

from collections.abc import Mapping
from contextlib import suppress
from urllib.parse import urlsplit

from sandbox.config.urls import normal_name

_DEFAULT_PORTS = {"http": 80, "https": 443}
_SOCKS_PORT = 1080


def named_proxies(env: Mapping[str, str]) -> tuple[tuple[str, int], ...]:
    """The host and port in HTTPS_PROXY, all_proxy, npm_config_proxy and the like."""
    found = set()
    for name, value in env.items():
        if name.lower().endswith("_proxy") and not name.lower().endswith("no_proxy"):
            with suppress(ValueError):
                url = urlsplit(value.strip() if "://" in value else f"http://{value.strip()}")
                if url.hostname:
                    found.add(
                        (normal_name(url.hostname), url.port or _DEFAULT_PORTS.get(url.scheme, _SOCKS_PORT))
                    )
    return tuple(sorted(found))
