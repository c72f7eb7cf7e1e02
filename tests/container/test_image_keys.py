"""Which of an image's files are searched for a real key. A folder stands for the image."""

import pytest

from sandbox.container import image_keys
from sandbox.container.docker import ImageConfig
from sandbox.scanning.known_keys import KnownKey, KnownKeys
from tests.support.key_hiding import KEY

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
    known = KnownKeys([KnownKey("KEY", KEY, "placeholder")])
    image = ImageConfig("sha256:0", (), (), "", False, "image", (), known)

    def search(files):
        for path, text in files.items():
            (file := tmp_path / f"root{path}").parent.mkdir(parents=True, exist_ok=True)
            file.write_text(text)
        return set(image_keys._search(image, bytes(tmp_path / "root"), set()))

    return search


def test_only_the_files_that_a_package_owns_are_passed_over(search):
    found = search(LISTS | dict.fromkeys([*USERS_OWN, *SETTINGS_OF_PACKAGES, *OF_PACKAGES], KEY))
    assert found == {*USERS_OWN, *SETTINGS_OF_PACKAGES}


def test_packages_of_which_there_is_no_list_do_not_crowd_out_the_users_files(search, monkeypatch):
    monkeypatch.setattr(image_keys, "MAX_SEARCHED_BYTES", 3 * 4096)
    small = {f"/usr/share/rpm-owned/{number}": "x" for number in range(9)}
    assert search(small | {"/app/conf.json": KEY}) == {"/app/conf.json"}
