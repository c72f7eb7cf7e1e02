"""Which of an image's files are searched for a real key. A folder stands for the image."""

import gzip
import os

import pytest

from sandbox.container import image_keys, key_sweep
from sandbox.container.image_config import ImageConfig
from sandbox.container.mounts import Layers
from sandbox.container.rootfs import Root
from sandbox.errors import InputError
from sandbox.scanning.known_keys import KnownKey, KnownKeys
from tests.support.key_hiding import KEY

KNOWN = KnownKeys([KnownKey("KEY", KEY, "placeholder")])
IMAGE = ImageConfig(
    digest="sha256:0",
    entrypoint=(),
    cmd=(),
    working_folder="",
    user="",
    has_health_check=False,
    name="image",
    env=(),
    known_keys=KNOWN,
)
SITE = "/usr/local/lib/python3.12/site-packages"
LISTS = {
    "/var/lib/dpkg/info/tool.list": "/bin/tool\n/usr/share/tool/data\n/usr/share/tool/a.sh\n/etc/tool.conf\n",
    "/lib/apk/db/installed": "P:other\nF:usr/lib/other\nR:data\n",
    f"{SITE}/sdk-1.dist-info/RECORD": "sdk/data.json,sha256=x,1\n",
    f"{SITE}/mine-1.dist-info/RECORD": "mine/conf.json,sha256=x,1\n",
    f"{SITE}/mine-1.dist-info/direct_url.json": "{}",
}
USERS_OWN = [
    *("/app/conf.json", "/usr/local/lib/myapp/conf.json", "/usr/share/myapp/conf.json", "/usr/bin/conf.json"),
    *("/usr/share/tool/added", f"{SITE}/copied/conf.json", f"{SITE}/mine/conf.json"),
]
SETTINGS_OF_PACKAGES = ["/etc/tool.conf", "/usr/share/tool/a.sh", "/app/node_modules/a/.env"]
OF_PACKAGES = [
    *("/usr/bin/tool", "/usr/share/tool/data", "/usr/lib/other/data", f"{SITE}/sdk/data.json"),
    *("/usr/local/lib/python3.12/os.py", "/app/node_modules/a/index.js"),
]


@pytest.fixture
def search(tmp_path):
    """Writes the files, and returns those that are found."""

    def search(files):
        for path, text in files.items():
            (file := tmp_path / f"root{path}").parent.mkdir(parents=True, exist_ok=True)
            file.write_text(text)
        return set(image_keys._search(IMAGE, bytes(tmp_path / "root"), set()))

    return search


def test_only_the_files_that_a_package_owns_are_left_to_the_sweep(search):
    found = search(LISTS | dict.fromkeys([*USERS_OWN, *SETTINGS_OF_PACKAGES, *OF_PACKAGES], KEY))
    assert found == {*USERS_OWN, *SETTINGS_OF_PACKAGES}


def test_packages_of_which_there_is_no_list_do_not_crowd_out_the_users_files(search, monkeypatch):
    monkeypatch.setattr(image_keys, "MAX_SEARCHED_BYTES", 3 * 4096)
    small = {f"/usr/share/rpm-owned/{number}": "x" for number in range(9)}
    assert search(small | {"/app/conf.json": KEY}) == {"/app/conf.json"}


def test_a_large_file_of_the_users_is_searched_under_encodings(tmp_path):
    (tmp_path / "dump").write_bytes(bytes(5 * 2**20) + gzip.compress(KEY.encode() * 2))
    with pytest.raises(InputError, match="in the file /dump"):
        list(image_keys._search(IMAGE, bytes(tmp_path), set()))


def test_the_sweep_finds_a_whole_key_anywhere_and_reads_a_layer_once(tmp_path, monkeypatch):
    monkeypatch.setattr(image_keys, "CACHE", tmp_path / "cache")
    (package := tmp_path / "layer/usr/lib/node_modules/a").mkdir(parents=True)
    (package / "across-steps.js").write_text("x" * (2**20 - 20) + KEY)
    (package / "a.dll").write_bytes(b"\0" + KEY.encode("utf-16-le"))
    (package / "clean.js").write_text(KEY[:12])
    (package / "link").symlink_to(package / "a.dll")
    layers = Layers(b"", [bytes(tmp_path / "layer")], named_whiteouts=False)
    expected = {f"/usr/lib/node_modules/a/{name}" for name in ("across-steps.js", "a.dll")}
    assert set(image_keys._sweep(IMAGE, None, set(), layers)) == expected
    image_keys._found.clear()
    monkeypatch.delattr(key_sweep, "files_holding")
    assert set(image_keys._sweep(IMAGE, None, set(), layers)) == expected


@pytest.mark.parametrize("before", [b"\0", b"x" * 2000], ids=["binary", "huge"])
def test_what_the_sweep_finds_gets_a_placeholder_or_is_refused(tmp_path, monkeypatch, before):
    monkeypatch.setattr(image_keys, "MAX_SEARCHED_BYTES", 1000)
    files = {"text": KEY.encode(), "overwritten": b"clean", "refused": before + KEY.encode()}
    for name, content in files.items():
        (tmp_path / name).write_bytes(content)
    text, overwritten, refused, removed = (str(tmp_path / name) for name in (*files, "removed"))
    root = Root(os.getpid())
    assert list(image_keys._with_whole_keys(IMAGE, root, [text, overwritten, removed])) == [text]
    with pytest.raises(InputError, match="holds the real value of KEY in the file"):
        list(image_keys._with_whole_keys(IMAGE, root, [refused]))
