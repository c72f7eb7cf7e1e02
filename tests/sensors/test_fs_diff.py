"""The comparison on the kernel's overlayfs, which most engines use, and on a root that has no layers."""

import json
import subprocess
import sys

import pytest

from sandbox.container.mounts import Layers
from sandbox.sensors.fs_diff import FileDiff

WORK = """
    rm etc/gone; chmod 600 etc/mode; echo new > etc/.wh.named; : <> etc/opened; printf 2 > etc/same-size
    rm -r tree; mkdir -p tree/kept; echo 1 > tree/kept/file; mv moved renamed; rm -r was-folder; echo x > was-folder
    echo again > etc/removed-in-image
"""
COMPARE = """
import json, os, subprocess, sys, time
from sandbox.container.mounts import Layers, mounts_of
from sandbox.sensors.fs_diff import FileDiff
root = os.path.abspath(b"merged")
layers = Layers.find(next(m for m in mounts_of(os.getpid()) if m.path == root), {})
twin = os.path.abspath(b"twin")
comparison = FileDiff(root, [], layers if sys.argv[1] == "layers" else None, time.time_ns(), lambda: twin)
subprocess.run(["sh", "-ec", "sleep 0.02" + sys.argv[2]], cwd=root, check=True)
print(json.dumps({d.path.decode(): "+" if not d.before else "-" if not d.after else "~" for d in comparison.differences()}))
assert layers and not comparison.errors
"""
MOUNT = """
    mount -t tmpfs tmpfs "$PWD"; cd "$PWD"; mkdir -p low/etc low/tree/kept low/moved low/was-folder top/etc upper work merged
    for f in etc/gone etc/mode etc/opened etc/untouched etc/removed-in-image tree/kept/file tree/lost moved/file was-folder/file
    do printf 1 > low/$f; done
    printf 1 > top/etc/same-size; mknod top/etc/removed-in-image c 0 0
    mkdir twin; mount -t overlay overlay -o "lowerdir=$PWD/top:$PWD/low" twin
    mount -t overlay overlay -o "lowerdir=$PWD/top:$PWD/low,upperdir=$PWD/upper,workdir=$PWD/work,$0" merged; exec "$@"
"""


@pytest.mark.parametrize("options", ["redirect_dir=off", "redirect_dir=on,metacopy=on"])
@pytest.mark.parametrize("how", ["layers", "whole"])
def test_exactly_what_changed_is_found(engine, tmp_path, how, options):
    command = ["unshare", "--mount", "sh", "-ec", MOUNT, options, sys.executable, "-c", COMPARE, how, WORK]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    found = json.loads(done.stdout)
    assert found == {
        **dict.fromkeys(["/etc/.wh.named", "/etc/removed-in-image", "/renamed", "/renamed/file"], "+"),
        **dict.fromkeys(["/etc/gone", "/tree/lost", "/moved", "/moved/file", "/was-folder/file"], "-"),
        **dict.fromkeys(["/etc/mode", "/etc/same-size", "/tree/kept/file", "/was-folder"], "~"),
    }


def test_what_the_image_deleted_is_nobodys_write_if_it_shows_through_again(tmp_path):
    """The merged view is laid out by hand, as fuse-overlayfs 1.10 can give it."""

    def lay_out(layer, *paths):
        for path in paths:
            (tmp_path / layer / path).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / layer / path).touch()

    old = ("a/old", "a/again", "a/untouched/old", "a/copied-up/old", "a/made/old")
    lay_out("low", *old)
    lay_out("top", ".wh.a")
    for empty in ("upper", "merged"):
        (tmp_path / empty).mkdir()
    upper, merged, *lowers = (bytes(tmp_path / name) for name in ("upper", "merged", "top", "low"))
    comparison = FileDiff(merged, [], Layers(upper, lowers, named_whiteouts=True), 0, bytes)
    written = ("a/again", "a/copied-up/new", "a/made/new")
    lay_out("upper", *written, "a/.wh..wh..opq", "a/made/.wh..wh..opq")
    lay_out("merged", *written, *old)
    assert {each.path.decode()[1:] for each in comparison.differences()} == {"a", "a/made", *written}
