"""Following paths as the kernel does."""

import os
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sandbox.container.rootfs import Root


@pytest.fixture(scope="module")
def maze(tmp_path_factory):
    top = tmp_path_factory.mktemp("maze").resolve()
    (top / "a/b").mkdir(parents=True)
    for link, target in {
        "up": "a/b/..",
        "a/up": "..",
        "a/b/abs": top / "a",
        "a/loop": "loop",
        "b": "a/b",
    }.items():
        (top / link).symlink_to(target)
    return bytes(top)


@given(st.lists(st.sampled_from([b"a", b"b", b"up", b"abs", b"loop", b"..", b".", b""]), max_size=6))
def test_a_path_is_walked_as_the_kernel_walks_it(maze, names):
    path = b"/".join([maze, *names])
    try:
        with Root(os.getpid()).walk(path) as place:
            ours = place.path if place.status else None
    except OSError:
        ours = None
    assert ours == (os.path.realpath(path) if os.path.exists(path) else None)


@given(
    st.lists(st.sampled_from([b"a", b"b", b"up", b"abs", b"loop", b"..", b".", b""]), max_size=5), st.data()
)
def test_a_place_is_the_file_that_the_kernel_finds_and_leaves_nothing_open(maze, folders, data):
    path = b"/".join([maze, *folders, data.draw(st.sampled_from([b"a", b"b", b"up", b"loop", b"absent"]))])
    follow, held = data.draw(st.booleans()), len(os.listdir("/proc/self/fd"))
    ours = theirs = None
    with suppress(OSError), Root(os.getpid()).walk(path, follow=follow) as place:
        ours = place.status and place.status.st_ino
    with suppress(OSError):
        theirs = os.stat(path, follow_symlinks=follow).st_ino
    assert ours == theirs
    assert len(os.listdir("/proc/self/fd")) <= held
