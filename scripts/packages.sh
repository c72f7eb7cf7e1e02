# Sourced by the other scripts.

as_root() {
    if [ "$(id -u)" = 0 ]; then "$@"; else sudo "$@"; fi
}

# install_packages "DEBIAN NAMES" "FEDORA NAMES"
install_packages() {
    echo "Installing $1" >&2
    if command -v apt-get >/dev/null; then
        as_root apt-get update -qq || echo "Some package lists could not be updated." >&2
        as_root env DEBIAN_FRONTEND=noninteractive apt-get install -qq --yes --no-install-recommends $1 >/dev/null
    elif command -v dnf >/dev/null; then
        as_root dnf install --quiet --assumeyes $2
    else
        echo "Install these with your package manager, and run this again: $1" >&2
        return 1
    fi
}
