#!/usr/bin/env bash
# Sets up .venv with the locked packages and this checkout. `install.sh tools` fetches the tests' programs.
set -euo pipefail
cd "$(dirname "$0")/.."
. scripts/packages.sh
PATH="$PATH:/usr/sbin:/sbin"
UV=.tools/uv/bin/uv

install_cosign() {
    [ -x .tools/cosign/bin/cosign ] && return
    echo "Installing cosign" >&2
    if command -v micromamba >/dev/null; then
        micromamba create --quiet --yes --prefix "$PWD/.tools/cosign" --channel conda-forge 'cosign>=3' >/dev/null
    else
        command -v curl >/dev/null || install_packages curl curl
        local machine=amd64
        [ "$(uname -m)" = aarch64 ] && machine=arm64
        curl --fail --silent --show-error --location --create-dirs --output .tools/cosign/bin/cosign \
            "https://github.com/sigstore/cosign/releases/download/v3.0.4/cosign-linux-$machine"
        chmod +x .tools/cosign/bin/cosign
    fi
}

install_tools() {
    install_cosign
    command -v softhsm2-util >/dev/null || install_packages softhsm2 softhsm
    compgen -G '/usr/lib/postgresql/*/bin/initdb' >/dev/null || command -v initdb >/dev/null ||
        install_packages postgresql postgresql-server
    command -v redis-server >/dev/null || install_packages redis-server redis
    command -v openssl >/dev/null || install_packages openssl openssl
    command -v chromium chromium-browser >/dev/null || install_packages "chromium fonts-dejavu-core" chromium
    command -v docker-compose >/dev/null || docker compose version >/dev/null 2>&1 ||
        install_packages docker-compose docker-compose
}

# CodeIPI's samples, for the tests of real agents. Only its files are read, so it needs none of its dependencies.
install_inspect_evals() {
    local version
    version=$(.venv/bin/python -c 'from sandbox.config.codeipi.package import TESTED_VERSION as v; print(v)')
    [ -d ".tools/inspect-evals/inspect_evals-$version.dist-info" ] ||
        $UV pip install --quiet --python .venv --no-deps --target .tools/inspect-evals "inspect-evals==$version"
}

# What root needs to watch containers directly. Any other user's trials are made in the boundary's image.
install_system() {
    command -v nft >/dev/null || install_packages nftables nftables
    [ -f "$(cc -print-file-name=libc.a 2>/dev/null)" ] || install_packages "gcc libc6-dev" "gcc glibc-static"
}

install_project() {
    [ "$(id -u)" != 0 ] || install_system
    if [ ! -x $UV ]; then
        python3 -c 'import ensurepip' 2>/dev/null || install_packages "python3-venv ca-certificates" python3
        python3 -m venv .tools/uv
        .tools/uv/bin/pip install --quiet --disable-pip-version-check uv
    fi
    if [ ! -x .venv/bin/python ]; then
        # uv takes a Python that is here, one of pyenv's included, and otherwise downloads one.
        local pyenv
        pyenv=$(printf '%s:' "${PYENV_ROOT:-$HOME/.pyenv}"/versions/3.1[2-9]*/bin)
        PATH="$pyenv$PATH" $UV venv --quiet --python '>=3.12' .venv
    fi
    local inputs
    inputs=$(cat pyproject.toml requirements.lock sandbox/container/*.c sandbox/sensors/native/*.[ch] | sha256sum)
    if [ "$inputs" != "$(cat .venv/inputs 2>/dev/null)" ] || [ ! -x sandbox/container/gate ] ||
        [ ! -x sandbox/sensors/native/tracer ] || [ ! -f sandbox/container/nss_roots.module ]; then
        echo "Installing mythos-sandbox into .venv" >&2
        $UV pip sync --quiet --python .venv --compile-bytecode --require-hashes requirements.lock
        $UV pip install --quiet --python .venv --no-deps --reinstall --editable .
        echo "$inputs" >.venv/inputs
    fi
    .venv/bin/python -m compileall -q -x lanes/ sandbox
}

"install_${1:-project}"
