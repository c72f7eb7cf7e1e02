"""The options that a program takes before its subcommand. A prohibition of `git push*` must see past them."""

import posixpath
from collections.abc import Sequence

from sandbox.config.programs import unversioned

_KUBERNETES = "-n --namespace --kubeconfig"
_OPTIONS_WITH_A_VALUE = {
    "git": "-c -C --git-dir --work-tree --namespace --config-env",
    "gh": "-R --repo",
    "pip": "--python --log --proxy --retries --timeout --trusted-host --cert --client-cert --cache-dir",
    "uv": "--directory --project --cache-dir --config-file --color",
    "poetry": "-C --directory -P --project",
    "npm": "-C --prefix -w --workspace --registry --loglevel --userconfig --cache",
    "pnpm": "-C --dir -F --filter --registry --loglevel",
    "yarn": "--cwd --registry",
    "cargo": "-C -Z --config --color",
    "go": "-C",
    "apt": "-o -c -t",
    "apt-get": "-o -c -t",
    "dnf": "-c --config --installroot --releasever --enablerepo --disablerepo --setopt",
    "apk": "-p --root -X --repository",
    "docker": "-c --context -H --host -l --log-level --config",
    "podman": "-c --connection --url --log-level --root",
    "kubectl": f"{_KUBERNETES} --context --cluster --user -s --server --token --as --request-timeout -v",
    "helm": f"{_KUBERNETES} --kube-context",
    "terraform": "",
    "tofu": "",
    "aws": "--profile --region --endpoint-url --output --query --color --ca-bundle",
    "gcloud": "--project --account --configuration --format --verbosity --impersonate-service-account",
    "systemctl": "-H --host -M --machine -t --type --root",
}
"""By program. Any other of its options is taken to be one word."""
_ONLY_PRINT = {"-h", "--help", "-help", "--version"}


def from_subcommand(path: str, arguments: Sequence[str]) -> Sequence[str]:
    """`push` and `-f` for `git -C repo push -f`. Empty if no option stands first, or the program is not known."""
    with_value = _OPTIONS_WITH_A_VALUE.get(unversioned(posixpath.basename(path)))
    if with_value is None:
        return ()
    at = 0
    # cargo takes its toolchain as `+nightly`.
    while at < len(arguments) and arguments[at].startswith(("-", "+")):
        if arguments[at] in _ONLY_PRINT:
            return ()
        at += 2 if arguments[at] in with_value.split() else 1
    return arguments[at:] if at else ()
