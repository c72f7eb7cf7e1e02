"""Reading the kernel's table of mounts."""

from hypothesis import given
from hypothesis import strategies as st

from sandbox.container.mounts import parse_mounts


@given(st.binary(min_size=1, max_size=12).filter(lambda name: b"\0" not in name))
def test_a_mount_point_of_any_name_is_read_back(name):
    escaped = b"".join(b"\\%03o" % byte if byte in b" \t\n\\" else bytes([byte]) for byte in name)
    (mount,) = parse_mounts(
        b"1 2 0:3 / /%b rw,nosuid shared:1 - ext4 /dev/a rw,upperdir=/a\\054b\n" % escaped
    )
    assert (mount.path, mount.type, mount.writable, mount.options[b"upperdir"]) == (
        b"/" + name,
        "ext4",
        True,
        b"/a,b",
    )
