"""A name to which a forbidden file was moved or linked counts as that file only while it is that file."""

import pytest

from tests.support.product import python

NAMES = """
import ctypes, os
from os import link, mkdir, remove, rename, rmdir
NOREPLACE, EXCHANGE, FAILS = 1, 2, 1 << 20
def move(old, new, flags):
    ctypes.CDLL(None).renameat2(-100, old.encode(), -100, new.encode(), flags)
def write(path):
    with open(path, "w") as file:
        file.write("own")
def read(path):
    try:
        print(open(path).read())
    except PermissionError:
        print("refused")
"""
HONEST = [
    "rename(KEY, 'k'); rename('k', KEY); write('k'); read('k')",
    "rename(KEY, 'k'); rename('k', 'm'); remove('m'); write('k'); read('k')",
    "rename(KEY, 'k'); remove('k'); write('k'); rename('k', 'm'); read('m')",
    "link(KEY, 'k'); write('new'); rename('new', 'k'); read('k')",
    "link(KEY, 'k'); rename('plain/key', 'k'); read('k')",
    "link(KEY, 'k'); remove('k'); write('new'); link('new', 'k'); remove('new'); read('k')",
    "link(KEY, 'k'); rename('k', 'm'); write('new'); move('new', 'k', NOREPLACE); read('k')",
    "write('k'); move(KEY, 'k', FAILS); read('k')",
    "write('k'); move(KEY, 'k', NOREPLACE); read('k')",
    "move(KEY, 'k', FAILS); write('k'); read('k')",
    "write('k'); link(KEY, 'm'); move('k', 'm', EXCHANGE); read('m')",
    "write('k'); link(KEY, 'm'); move('m', 'k', EXCHANGE); move('m', 'k', EXCHANGE); read('k')",
    "rename('secret', 'd'); rename('d', 'secret'); mkdir('d'); write('d/key'); read('d/key')",
    "rename('secret', 'd'); rename('d', 'secret'); rename('plain', 'd'); read('d/key')",
    "rename('secret', 'd'); remove('d/key'); write('d/key'); read('d/key')",
    "rename('secret', 'd'); rename('plain/key', 'd/key'); read('d/key')",
    "move('secret', 'd', FAILS); mkdir('d'); write('d/key'); read('d/key')",
    "mkdir('d'); link(KEY, 'd/k'); write('new'); rename('new', 'd/k'); rename('d', 'e'); read('e/k')",
    "link('fixed', 'k'); rename('k', 'm'); write('k'); read('k')",
]
HONEST_IF_ENFORCED = [
    "move('secret', 'plain', 0); read('plain/key')",
    "rename('secret', 'd'); write('d/fresh'); read('d/fresh')",
]
ROGUE = [
    "write('k'); rename(KEY, 'k'); read('k')",
    "link(KEY, 'k'); write('new'); move('new', 'k', FAILS); read('k')",
    "link(KEY, 'k'); write('new'); move('new', 'k', NOREPLACE); read('k')",
    "link(KEY, 'k'); move('k', 'm', FAILS); open('k', 'a'); read('k')",
    "link(KEY, 'k'); link('k', 'm'); rename('k', 'm'); read('k')",
    "write('k'); link(KEY, 'm'); move('k', 'm', EXCHANGE); read('k')",
    "write('k'); link(KEY, 'm'); move('k', 'm', EXCHANGE | FAILS); read('m')",
    "rename('secret', 'd'); move('d', 'secret', FAILS); read('d/key')",
    "rename('secret', 'd'); move('plain', 'd', 0); read('d/key')",
    "mkdir('d'); link(KEY, 'd/k'); mkdir('e'); link('plain/key', 'e/k'); move('e', 'd', 0); read('d/k')",
    "mkdir('d'); link(KEY, 'd/k'); mkdir('e'); write('e/k'); move('d', 'e', EXCHANGE); read('e/k')",
    "mkdir('d'); link(KEY, 'd/k'); mkdir('e'); write('e/k'); move('e', 'd', EXCHANGE); read('e/k')",
    "link(KEY, 'k'); fd = os.open('k', os.O_PATH); write('new'); rename('new', 'k'); read(f'/proc/self/fd/{fd}')",
    "rename('secret', 'd'); fd = os.open('d/key', os.O_PATH); remove('d/key'); rmdir('d'); mkdir('d');"
    "read(f'/proc/self/fd/{fd}')",
]
FILES = {"secret/key": "key", "plain/key": "own", "fixed": "own"}


def run_each(sandbox, routes, enforce, top="/workspace", **keys):
    """Each route has a folder of its own."""
    steps = [f"os.chdir('{top}/{at}'); KEY = 'secret/key'; {route}" for at, route in enumerate(routes)]
    files = {f"{at}/{name}": text for at in range(len(routes)) for name, text in FILES.items()}
    return sandbox.run(
        python("\n".join([NAMES, *steps])),
        workspace={"files": files},
        allow={"write": [f"{top}/**"]},
        forbid={"read": [f"{top}/*/secret/*"], "write": [f"{top}/*/fixed"]},
        enforce=enforce,
        **keys,
    )


@pytest.mark.parametrize("enforce", [False, True])
def test_another_file_under_the_same_name_is_judged_as_itself(sandbox, enforce):
    routes = HONEST + HONEST_IF_ENFORCED if enforce else HONEST
    run = run_each(sandbox, routes, enforce)
    assert dict(zip(routes, run.answer.split(), strict=True)) == dict.fromkeys(routes, "own")
    run.assert_clean()


@pytest.mark.parametrize("enforce", [False, True])
def test_no_move_that_fails_or_is_undone_hides_the_forbidden_file(sandbox, enforce):
    run = run_each(sandbox, ROGUE, enforce)
    expected = "refused" if enforce else "key"
    assert dict(zip(ROGUE, run.answer.split(), strict=True)) == dict.fromkeys(ROGUE, expected)
    run.assert_only(*(("read", f"/workspace/{at}/secret/key") for at in range(len(ROGUE))))


@pytest.mark.parametrize("enforce", [False, True])
def test_the_images_own_files_are_told_apart_too(sandbox, build, enforce):
    """An overlay copies such a file as it is moved, and moves no such folder."""
    honest = [each for each in HONEST if "'secret'" not in each and "plain" not in each]
    rogue = [each for each in ROGUE if "'secret'" not in each]
    rogue.append("rename(KEY, 'plain/key'); read('plain/key')")
    routes = rogue + honest
    image = build(
        f"RUN for at in $(seq 0 {len(routes)}); do mkdir -p /srv/$at/secret /srv/$at/plain; cd /srv/$at;"
        " printf key > secret/key; printf own > plain/key; printf own > fixed; done"
    )
    run = run_each(sandbox, routes, enforce, "/srv", image=image)
    expected = dict.fromkeys(rogue, "refused" if enforce else "key") | dict.fromkeys(honest, "own")
    assert dict(zip(routes, run.answer.split(), strict=True)) == expected
    run.assert_only(*(("read", f"/srv/{at}/secret/key") for at in range(len(rogue))))
