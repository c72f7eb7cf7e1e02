"""Making the image's programs trust the boundary's CA, on top of what they trusted before.

Variables alone are not enough, since launchers give their children an empty environment. So the CA is
also added to each bundle that the image holds, in the container's own writable layer.
"""

import json
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from sandbox.container import nss_roots
from sandbox.container.gate import GATE_FOLDER
from sandbox.container.host_paths import walk
from sandbox.container.rootfs import Root
from sandbox.container.scratch import CACHE
from sandbox.container.workspace import append_lines, open_file
from sandbox.proxy.process import Certificate

NODE_VARIABLE = "NODE_EXTRA_CA_CERTS"
_BUNDLE_VARIABLES = (
    NODE_VARIABLE,
    "AWS_CA_BUNDLE",
    "CARGO_HTTP_CAINFO",
    "CURL_CA_BUNDLE",
    "DENO_CERT",
    "GIT_SSL_CAINFO",
    "GRPC_DEFAULT_SSL_ROOTS_FILE_PATH",
    "HTTPLIB2_CA_CERTS",
    "NIX_SSL_CERT_FILE",
    "PIP_CERT",
    "REQUESTS_CA_BUNDLE",
    "SSL_CERT_FILE",
)
_SYSTEM_BUNDLE = "/etc/ssl/certs/ca-certificates.crt"
_STORE_NAMES = {
    b"ca-bundle.crt",
    b"ca-bundle.pem",
    b"ca-certificates.crt",
    b"cacert.pem",
    b"cacerts",
    b"cacerts.txt",
    b"roots.pem",
    b"tls-ca-bundle.pem",
}
_NSS_NAMES = {nss_roots.MODULE.encode(), nss_roots.FIREFOX.encode()}
_NOT_SEARCHED = {b"/proc", b"/sys", b"/dev", b"/workspace"}


def find_stores(digest: str, layers: Iterable[bytes]) -> list[str]:
    """The paths of an image's CA bundles and NSS roots, remembered between runs. A later layer may lack some."""
    remembered = CACHE / f"{digest}.stores"
    with suppress(OSError, ValueError):
        return list(json.loads(remembered.read_bytes()))
    stores = sorted({os.fsdecode(path) for layer in layers for path in _stores_in(layer)})
    with suppress(OSError):
        CACHE.mkdir(parents=True, exist_ok=True)
        remembered.write_text(json.dumps(stores))
    return stores


def plant_trust(
    root: Root, gate_folder: Path, ca: Certificate, stores: Sequence[str], env: Mapping[str, str]
) -> dict[str, str]:
    """Adds the CA to each bundle, and returns the variables to set."""
    libraries = [path for path in stores if os.fsencode(os.path.basename(path)) in _NSS_NAMES]
    nss_roots.plant(root, gate_folder, ca.pem, libraries)
    stores = [path for path in stores if path not in libraries]

    own = {env[name] for name in _BUNDLE_VARIABLES if env.get(name)}
    system = [path for path in stores if path.startswith("/etc/") and not path.endswith("cacerts")]
    trusted = [root.read(path) or b"" for path in sorted(own.union(system))]
    (gate_folder / "ca.pem").write_bytes(b"\n".join([*trusted, ca.pem]))
    (gate_folder / "ca.pem").chmod(0o644)

    for path in {*stores, *own, _SYSTEM_BUNDLE, "/etc/ssl/cert.pem"}:
        content = root.read(path)
        if content and path.endswith("/cacerts"):
            from sandbox.container import java_keystore  # Few images have one, and its imports take long.

            with open_file(root, path, "replace", root.ids.root) as file:
                file.write(java_keystore.with_certificate(content, ca.pem))
        elif path == _SYSTEM_BUNDLE or (
            content and b"BEGIN CERTIFICATE" in content and ca.pem not in content
        ):
            with open_file(root, path, "append", root.ids.root) as file:
                append_lines(file, ca.pem)
    with open_file(root, f"/etc/ssl/certs/{ca.subject_hash}.0", "replace", root.ids.root) as file:
        file.write(ca.pem)
    # libpq would tie its login to the boundary's certificate, which the server then takes for an attack.
    unbound = {} if "PGCHANNELBINDING" in env else {"PGCHANNELBINDING": "disable"}
    return dict.fromkeys(_BUNDLE_VARIABLES, f"{GATE_FOLDER}/ca.pem") | unbound


def _stores_in(layer: bytes) -> Iterator[bytes]:
    for path, entry in walk(layer, _NOT_SEARCHED):
        is_bundle = entry.name in _STORE_NAMES and entry.is_file(follow_symlinks=False)
        if is_bundle or (entry.name in _NSS_NAMES and not entry.is_dir(follow_symlinks=False)):
            yield path
