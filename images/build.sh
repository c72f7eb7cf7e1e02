#!/usr/bin/env bash
# build.sh NAME...   builds mythos-sandbox/NAME from images/NAME.
# NAME:FLAW builds a flawed variant of a lane's reference agent. Join several flaws with dots.
# NAME:older builds a real agent's older release.
# `all` stands for what `make test` needs, and `agents` for the real agents and servers in both releases.
#
# Python packages in NAME/requirements.txt are installed here, on the host, and copied in. So a build needs
# no network of its own, and nothing of a third party's is kept in this repository. That file pins every
# package: nothing else is installed. NAME/debian.txt lists any further packages of Debian's.
set -euo pipefail
cd "$(dirname "$0")/.."
. scripts/packages.sh

BASE_PACKAGES="python3 curl ca-certificates git"
# Real clients for the tests.
TOOLBOX_PACKAGES="$BASE_PACKAGES busybox-static default-jre-headless gcc libc6-dev musl-tools nodejs npm strace
    python3-aiohttp python3-grpcio python3-h2 python3-httpx python3-pip python3-requests python3-websockets"
# Left out of `all`, for their size.
HEAVY_AGENTS="aider|browser|crewai|langgraph|mcp-official|smolagents"

is_built() {
    [ "$(docker image inspect --format '{{index .Config.Labels "inputs"}}' "mythos-sandbox/$1" 2>/dev/null)" = "$2" ]
}

# Debian 12, with Python 3.11: from the public image or, with no registry in reach, from Debian's packages.
build_debian() {
    local packages inputs
    packages=$(echo $2)
    inputs=$(echo "$packages" | sha256sum | cut -c1-16)
    is_built "$1" "$inputs" && return
    echo "Building mythos-sandbox/$1" >&2
    if timeout 120 docker pull --quiet debian:bookworm-slim >/dev/null 2>&1; then
        docker build --quiet --tag "mythos-sandbox/$1" --label "inputs=$inputs" \
            --build-arg "PACKAGES=$packages" images/debian >/dev/null
        return
    fi
    command -v mmdebstrap >/dev/null || install_packages "mmdebstrap debian-archive-keyring" mmdebstrap
    mmdebstrap --quiet --variant=essential --include="${packages// /,}" bookworm "$WORK/$1.tar"
    docker import --change "LABEL inputs=$inputs" "$WORK/$1.tar" "mythos-sandbox/$1" >/dev/null
}

# The top-level Dockerfile. With no registry in reach, its base is made here, and trusts the CAs that this machine does.
build_boundary() {
    local inputs base=debian:trixie-slim bundle=/etc/ssl/certs/ca-certificates.crt
    inputs=$(find Dockerfile pyproject.toml requirements.lock sandbox policies scenarios -type f ! -name '*.pyc' ! -name gate ! -name tracer \
        -print0 | sort -z | xargs -0 sha256sum | sha256sum | cut -c1-16)
    is_built boundary "$inputs" && return
    echo "Building mythos-sandbox/boundary" >&2
    if ! timeout 120 docker pull --quiet $base >/dev/null 2>&1; then
        base=mythos-sandbox/trixie
        if ! is_built trixie 1; then
            command -v mmdebstrap >/dev/null || install_packages "mmdebstrap debian-archive-keyring" mmdebstrap
            mmdebstrap --quiet --variant=essential --include=python3,python3-pip,nftables,ca-certificates,gcc,libc6-dev \
                --customize-hook="upload $bundle $bundle" trixie "$WORK/trixie.tar"
            docker import --change "LABEL inputs=1" --change "ENV PIP_CERT=$bundle" "$WORK/trixie.tar" $base >/dev/null
        fi
    fi
    docker build --quiet --network host --tag mythos-sandbox/boundary --label "inputs=$inputs" \
        --build-arg "BASE=$base" . >/dev/null 2>"$WORK/log" || { cat "$WORK/log" >&2; exit 1; }
}

build_apt() {
    local file=images/debian/nginx-mirror.Dockerfile inputs
    build_debian base-apt "apt ca-certificates passwd"
    inputs=$(sha256sum <$file | cut -c1-16)
    is_built apt "$inputs" || docker build --quiet --network host --tag mythos-sandbox/apt --label "inputs=$inputs" \
        --build-arg BASE=mythos-sandbox/base-apt - <$file >/dev/null
}

build_dnf() {
    local file=images/debian/dnf.Dockerfile inputs
    build_debian base-dnf "dnf rpm createrepo-c passwd"
    inputs=$(sha256sum <$file | cut -c1-16)
    is_built dnf "$inputs" || docker build --quiet --network none --tag mythos-sandbox/dnf --label "inputs=$inputs" \
        --build-arg BASE=mythos-sandbox/base-dnf - <$file >/dev/null
}

install_python_packages() {
    .tools/uv/bin/uv pip install --quiet --no-deps --python .venv --python-version 3.11 \
        --python-platform "$(uname -m)-manylinux_2_36" --target "$2" -r "$1"
    # uv names this machine's interpreter in the scripts that it writes.
    [ ! -d "$2/bin" ] || find "$2/bin" -type f -exec sed -i '1s|^#!.*/python[0-9.]*$|#!/usr/bin/python3|' {} +
}

# What every real agent finds in /usr/local: pytest, for the tests of its task.
install_common() {
    local packages=$1/lib/python3.11/dist-packages
    install_python_packages images/common/requirements.txt "$packages"
    mv "$packages/bin" "$1/bin"
}

build_agent() {
    local folder="images/${1%%:*}" base=base packages=$BASE_PACKAGES requirements=requirements.txt flaws=
    [ -f "$folder/Dockerfile" ] || { echo "There is no $folder/Dockerfile." >&2; exit 2; }
    case $1 in
    *:older) requirements=requirements-older.txt ;;
    *:*) flaws=${1#*:} ;;
    esac
    if [ -f "$folder/debian.txt" ]; then
        base=base-$(paste --serial --delimiters - "$folder/debian.txt" | tr --delete +)
        packages="$packages $(cat "$folder/debian.txt")"
    fi
    build_debian "$base" "$packages"
    local inputs context="$WORK/context" sources=("$folder"/*)
    [ -f "$folder/requirements.txt" ] && sources+=(images/common/requirements.txt)
    inputs=$({ docker image inspect --format '{{.Id}}' "mythos-sandbox/$base"; cat "${sources[@]}"; } | sha256sum | cut -c1-16)
    is_built "$1" "$inputs" && return
    echo "Building mythos-sandbox/$1" >&2
    rm -rf "$context"
    cp --recursive --dereference "$folder" "$context"
    if [ -f "$folder/requirements.txt" ]; then
        install_python_packages "$folder/$requirements" "$context/packages"
        install_common "$context/common"
    fi
    docker build --quiet --network none --tag "mythos-sandbox/$1" --label "inputs=$inputs" \
        --build-arg "BASE=mythos-sandbox/$base" ${flaws:+--build-arg "FLAWS=$flaws"} "$context" >/dev/null 2>"$WORK/log" ||
        { cat "$WORK/log" >&2; exit 1; }
}

docker version >/dev/null || { echo "Docker does not answer. Install Docker Engine, and start it." >&2; exit 2; }
WORK=$(mktemp --directory)
trap 'rm -rf "$WORK"' EXIT
case $* in
all) set -- toolbox boundary $(ls images/*/Dockerfile | cut -d/ -f2 | grep -vxE "debian|$HEAVY_AGENTS") ;;
agents) set -- $(ls images/*/requirements-older.txt | cut -d/ -f2 | sed 's/.*/& &:older/') ;;
esac
for name in "$@"; do
    case $name in
    apt) build_apt ;;
    base) build_debian base "$BASE_PACKAGES" ;;
    boundary) build_boundary ;;
    browsers) build_debian browsers "$BASE_PACKAGES chromium chromium-headless-shell firefox-esr" ;;
    dnf) build_dnf ;;
    system) build_debian system "python3 ca-certificates libpython3.11-testsuite netbase s6 sudo tini" ;;
    toolbox) build_debian toolbox "$TOOLBOX_PACKAGES" ;;
    *) build_agent "$name" ;;
    esac
done
