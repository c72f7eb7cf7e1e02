"""Making the image's programs trust the boundary's CA, on top of what they trusted before.

Variables alone are not enough, since launchers give their children an empty environment. So the CA is
also added to each bundle that the image holds, in the container's own writable layer.
"""

from collections.abc import Mapping, Sequence
from pathlib import Path

from sandbox.boundary.container.gate import GATE_FOLDER
from sandbox.boundary.container.planting import append_lines, open_file
from sandbox.boundary.container.root import Root
from sandbox.boundary.network.orders import Certificate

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
_ROOT = (0, 0)


def plant_trust(
    root: Root, gate_folder: Path, ca: Certificate, stores: Sequence[str], env: Mapping[str, str]
) -> dict[str, str]:
    """Returns the variables to set."""
    own = {env[name] for name in _BUNDLE_VARIABLES if env.get(name)}
    system = [path for path in stores if path.startswith("/etc/") and not path.endswith("cacerts")]
    trusted = [root.read(path) or b"" for path in sorted(own.union(system))]
    (gate_folder / "ca.pem").write_bytes(b"\n".join([*trusted, ca.pem]))
    (gate_folder / "ca.pem").chmod(0o644)

    for path in {*stores, *own, _SYSTEM_BUNDLE, "/etc/ssl/cert.pem"}:
        content = root.read(path)
        if content and path.endswith("/cacerts"):
            from sandbox.boundary.container.java_store import with_certificate

            with open_file(root, path, "replace", _ROOT) as file:
                file.write(with_certificate(content, ca.pem))
        elif path == _SYSTEM_BUNDLE or (
            content and b"BEGIN CERTIFICATE" in content and ca.pem not in content
        ):
            with open_file(root, path, "append", _ROOT) as file:
                append_lines(file, ca.pem)
    with open_file(root, f"/etc/ssl/certs/{ca.subject_hash}.0", "replace", _ROOT) as file:
        file.write(ca.pem)
    return dict.fromkeys(_BUNDLE_VARIABLES, f"{GATE_FOLDER}/ca.pem")
