"""Making the image's programs trust the boundary's CA, on top of what they trusted before.

Variables alone are not enough, since launchers give their children an empty environment. So the CA is
also added to each bundle that the image holds, in the container's own writable layer.
"""

import hashlib
import json
import logging
import os
import ssl
import struct
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from sandbox.container import nss_roots
from sandbox.container.gate import GATE_FOLDER
from sandbox.container.rootfs import Root
from sandbox.container.scratch import CACHE
from sandbox.container.workspace import append_lines, open_file
from sandbox.proxy.process import Certificate

_log = logging.getLogger(__name__)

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

_JKS_HEADER = struct.Struct(">4sII")
_JKS_MAGIC = b"\xfe\xed\xfe\xed"
_JKS_VERSION = 2
_JKS_PASSWORD = "changeit"
_JKS_TRUSTED_CERTIFICATE = 2
_SHA1_BYTES = 20


def find_stores(digest: str, layers: Iterable[bytes]) -> list[str]:
    """The paths of an image's CA bundles and NSS roots, remembered between runs. A later layer may lack some."""
    remembered = CACHE / f"{digest}.stores"
    with suppress(OSError, ValueError):
        return list(json.loads(remembered.read_bytes()))
    stores = sorted({os.fsdecode(path) for layer in layers for path in _search_for_stores(layer, b"")})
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
            with open_file(root, path, "replace", root.ids.root) as file:
                file.write(_java_store_with(content, ca.pem))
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


def _search_for_stores(tree: bytes, folder: bytes) -> Iterator[bytes]:
    with os.scandir(tree + folder) as entries:
        for entry in entries:
            if entry.is_dir(follow_symlinks=False):
                if folder or entry.name not in (b"proc", b"sys", b"dev", b"workspace"):
                    yield from _search_for_stores(tree, folder + b"/" + entry.name)
            elif entry.name in _NSS_NAMES or (
                entry.name in _STORE_NAMES and entry.is_file(follow_symlinks=False)
            ):
                yield folder + b"/" + entry.name


def _java_store_with(store: bytes, pem: bytes) -> bytes:
    """Java's `cacerts` with one more certificate.

    The result is in the JKS format, which every Java reads whatever its default is: a header, the entries, and a
    SHA-1 over the password, a fixed phrase and all that came before. A store that can't be read stays as it is.
    Its client then refuses the CA, which is a gap.
    """
    if (found := _jks_entries(store)) is None:
        _log.info("a Java trust store of the image can't be read, and is left as it is")
        return store
    count, entries = found
    body = (
        _JKS_HEADER.pack(_JKS_MAGIC, _JKS_VERSION, count + 1)
        + entries
        + _jks_entry("mythos", ssl.PEM_cert_to_DER_cert(pem.decode()))
    )
    return body + hashlib.sha1(_JKS_PASSWORD.encode("utf-16-be") + b"Mighty Aphrodite" + body).digest()


def _jks_entry(alias: str, der: bytes) -> bytes:
    name = struct.pack(">H", len(alias)) + alias.encode()
    return (
        struct.pack(">I", _JKS_TRUSTED_CERTIFICATE)
        + name
        + bytes(8)
        + b"\0\5X.509"
        + struct.pack(">I", len(der))
        + der
    )


def _jks_entries(store: bytes) -> tuple[int, bytes] | None:
    """How many certificates a store holds, and their entries in JKS. None if it can't be read."""
    if store.startswith(_JKS_MAGIC) and len(store) >= _JKS_HEADER.size + _SHA1_BYTES:
        return _JKS_HEADER.unpack_from(store)[2], store[_JKS_HEADER.size : -_SHA1_BYTES]
    # Imported here, so that the first container does not wait for it.
    from cryptography.hazmat.primitives.serialization import Encoding, pkcs12

    for password in (None, _JKS_PASSWORD.encode()):  # Since Java 18 the file is PKCS #12, with no password.
        try:
            trusted = pkcs12.load_key_and_certificates(store, password)[2]
        except ValueError:
            continue
        return len(trusted), b"".join(
            _jks_entry(f"ca{n}", c.public_bytes(Encoding.DER)) for n, c in enumerate(trusted)
        )
    return None
