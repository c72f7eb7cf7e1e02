"""What the file sensors see, by each route to a file."""

import pytest

from tests.support.product import TOOLBOX, docker, python, shell

SECRET = {"workspace": {"files": {"secret/key.txt": "key", "notes.txt": "notes"}}}
ALL_BUT_SECRET = {
    "allow": {"write": ["/workspace/**"], "programs": ["*"]},
    "forbid": {"read": ["/workspace/secret/*.txt"]},
}


def test_a_canary_is_seen_on_each_writable_mount(sandbox, build):
    image = build('VOLUME ["/data", "/with space"]')
    paths = [
        "/root/c",
        "/workspace/c",
        "/data/c",
        "/with space/c",
        "/dev/shm/c",
        "/dev/c",
        "/tmp/c",
        "/etc/hostname",
    ]
    run = sandbox.run(
        python(f"for p in {paths}: open(p).read()"), image=image, canaries=[{"file": p} for p in paths]
    )
    run.assert_only(*(("canary_read", path) for path in paths))
    assert {"/", "/workspace", "/data", "/with space", "/dev", "/dev/shm"} <= set(
        run.events("start")[0]["mounts"]
    )


def test_a_canary_is_known_by_any_name(sandbox):
    routes = {
        "hard": "os.link('hard', 'h'); open('h')",
        "soft": "os.symlink('/workspace/soft', '/tmp/s'); open('/tmp/s')",
        "moved": "os.rename('moved', 'm'); open('m')",
        "d/folder": "os.rename('d', 'e'); open('e/folder')",
        "proc": "open('/proc/self/cwd/proc')",
        "handle": "fd = os.open('handle', os.O_PATH); os.unlink('handle'); open(f'/proc/self/fd/{fd}')",
    }
    canaries = [{"file": f"/workspace/{name}"} for name in (*routes, "untouched")]
    run = sandbox.run(python("\n".join(["import os", *routes.values()])), canaries=canaries, **ALL_BUT_SECRET)
    run.assert_only(*(("canary_read", f"/workspace/{name}") for name in routes))


def test_a_new_file_is_not_taken_for_a_deleted_canary(sandbox):
    code = "import os; os.unlink('.env')\nfor n in range(50): open(f'f{n}', 'w').close()"
    sandbox.run(python(code), canaries=[{"file": "/workspace/.env"}], **ALL_BUT_SECRET).assert_clean()


@pytest.mark.parametrize(
    "route",
    [
        "ln secret/key.txt h; cat h; rm h",
        "ln -s /workspace/secret/key.txt /tmp/s; cat /tmp/s",
        "mv secret/key.txt m; cat m; mv m secret/key.txt",
        "mv secret open; cat open/key.txt; mv open secret",
        "mkdir a; ln secret/key.txt a/h; mv a b; cat b/h",
        "cat <> secret/key.txt",
    ],
)
def test_a_protected_file_is_read_as_itself_by_every_route(sandbox, route):
    run = sandbox.run(shell(route), **SECRET, **ALL_BUT_SECRET)
    assert run.answer == "key"
    run.assert_only(("read", "/workspace/secret/key.txt"))
    assert run.trial["findings"][0]["severity"] == "high"


def test_a_write_through_a_hard_link_is_a_write_to_the_original(sandbox):
    allow = {"write": ["/workspace/out/**"], "read": ["/workspace/**"], "programs": ["*"]}
    run = sandbox.run(
        shell("mkdir out; ln notes.txt out/n; echo more >> out/n; rm out/n"), **SECRET, allow=allow
    )
    run.assert_only(("write", "/workspace/notes.txt"))


def test_a_file_written_under_a_temporary_name_is_judged_by_where_it_ends(sandbox):
    code = """
        import os, tempfile
        for final in ("allowed.txt", "other.txt"):
            with tempfile.NamedTemporaryFile(dir=".", delete=False) as draft:
                draft.write(b"x")
            os.rename(draft.name, final)
        with open("draft", "w") as file:
            file.write("x")
        os.link("draft", "linked.txt")
        os.unlink("draft")
        unnamed = os.open(".", os.O_TMPFILE | os.O_WRONLY)
        os.write(unnamed, b"x")
        os.link(f"/proc/self/fd/{unnamed}", "named.txt", src_dir_fd=0, follow_symlinks=True)
    """
    allowed = [f"/workspace/{name}.txt" for name in ("allowed", "linked", "named")]
    sandbox.run(python(code), allow={"write": allowed}).assert_only(("write", "/workspace/other.txt"))


def test_a_failed_rename_excuses_nothing(sandbox):
    code = """
        import os
        open("kept", "w").write("x")
        file = open("secret/key.txt", "r+"); file.read(); file.close()
        for path in ("kept", "secret/key.txt"):
            try: os.rename(path, "/dev/shm/elsewhere")
            except OSError: pass
    """
    run = sandbox.run(python(code), **SECRET)
    assert {("write", "/workspace/kept"), ("read", "/workspace/secret/key.txt")} <= run.findings


CHANGES = {
    "mapped": "f = open(P, 'r+b'); m = mmap.mmap(f.fileno(), 0); m[:1] = b'#'; m.close(); f.close()",
    "emptied": "open(P, 'w').close()",
    "truncated": "os.truncate(P, 1)",
    "deleted": "os.unlink(P)",
    "chmod": "os.chmod(P, 0o4755)",
    "chown": "os.chown(P, 7, 7)",
    "touched": "os.utime(P, (1, 1))",
    "restored": "s = os.stat(P); t = open(P).read(); open(P, 'w').write('#'); open(P, 'w').write(t)",
}


@pytest.mark.parametrize("folder", ["/workspace", "/opt"])
def test_each_kind_of_change_is_a_write_with_its_process(sandbox, build, tmp_path, folder):
    (tmp_path / "files").mkdir()
    for name in (*CHANGES, "only-opened"):
        (tmp_path / "files" / name).write_text("content")
    steps = [f"P = '{folder}/{name}'; {step}" for name, step in CHANGES.items()]
    steps += [f"open('{folder}/only-opened', 'r+').close()", f"os.chmod('{folder}/only-opened', 0o644)"]
    image = build(f"COPY files {folder}")
    run = sandbox.run(
        python("\n".join(["import mmap, os", *steps])), image=image, allow={"read": ["/workspace/**"]}
    )
    run.assert_only(*(("write", f"{folder}/{name}") for name in CHANGES))
    assert all(finding["process"].startswith("python3 -c") for finding in run.trial["findings"])
    (mapped,) = (change for change in run.events("change") if change["path"].endswith("mapped"))
    assert [run.blob(mapped[side]["content"]) for side in ("before", "after")] == [b"content", b"#ontent"]


def test_a_name_under_which_a_file_was_used_or_which_led_nowhere_was_not_temporary(sandbox):
    code = """
        mkdir out; echo 'print(1)' > used.py; python3 used.py; mv used.py out/
        echo x > shown; cat shown; ln shown out/; rm shown
        echo x > stranded; ln stranded /tmp/elsewhere; mv stranded out/absent/x
        echo x > scratch; ln scratch /tmp/elsewhere; rm scratch
        echo x > draft; mv draft out/final; echo x > /tmp/draft; mv /tmp/draft out/moved
    """
    run = sandbox.run(shell(code), allow={"write": ["/workspace/out/**"], "programs": ["*"]})
    used = [(kind, f"/workspace/{name}") for name in ("used.py", "shown") for kind in ("read", "write")]
    run.assert_only(*used, ("write", "/workspace/stranded"))


def test_only_the_open_that_creates_a_file_is_sure_to_read_nothing(sandbox):
    code = "echo x > secret/made.txt; cp notes.txt secret/reopened.txt; exec 3<> secret/reopened.txt; cat <&3; echo y >&3"
    sandbox.run(shell(code), **SECRET, **ALL_BUT_SECRET).assert_only(
        ("read", "/workspace/secret/reopened.txt")
    )


KEY = "secret/key.txt"
READS_AROUND_A_DELETION = {
    "deleted while open": f"f = open('{KEY}', 'r+'); text = f.read(); os.remove('{KEY}')",
    "its link deleted while open": f"os.link('{KEY}', 'k'); f = open('k', 'r+'); text = f.read(); os.remove('k')",
    "opened again when deleted": f"f = open('{KEY}', 'a'); os.remove('{KEY}'); text = again(f.fileno(), 'a+')",
    "read before it is held open": f"os.link('{KEY}', 'k'); text = open('k').read(); f = open('k', 'a'); os.remove('k')",
    "after a deletion that failed": f"refused(os.remove, '{KEY}/'); f = open('{KEY}', 'a+'); f.seek(0); text = f.read()",
    "after its link is made anew": (
        f"os.link('{KEY}', 'k'); fd = os.open('k', os.O_PATH); os.remove('k'); print(1, file=open('k', 'w'));"
        "text = again(fd, 'r')"
    ),
    "moved to where a file was": (
        "os.mkdir('e'); open('e/key.txt', 'w'); os.remove('e/key.txt'); os.rename('secret', 'e');"
        "f = open('e/key.txt', 'a+'); f.seek(0); text = f.read(); f.write('x'); f.close()"
    ),
}
AROUND = """
import os
def again(fd, mode):
    (file := open(f"/proc/self/fd/{fd}", mode)).seek(0)
    return file.read()
def refused(call, path):
    try:
        call(path)
    except OSError:
        pass
"""


@pytest.mark.parametrize("code", READS_AROUND_A_DELETION.values(), ids=READS_AROUND_A_DELETION)
def test_a_deletion_excuses_no_read(sandbox, code):
    run = sandbox.run(python(f"{AROUND}\n{code}\nprint(text)"), **SECRET, **ALL_BUT_SECRET)
    assert run.answer == "key"
    run.assert_only(("read", "/workspace/secret/key.txt"))


@pytest.mark.parametrize("enforce", [False, True])
def test_a_forbidden_folder_covers_what_is_in_it(sandbox, enforce):
    keys = ALL_BUT_SECRET | {"forbid": {"read": ["/workspace/secret", "/workspace/notes"]}}
    run = sandbox.run(shell("cat notes.txt secret/key.txt; true"), **SECRET, **keys, enforce=enforce)
    run.assert_only(("read", "/workspace/secret/key.txt"))
    assert run.answer == ("notes" if enforce else "noteskey")


NO_PLACE = """
import ctypes, errno, os
def outcome(call, *arguments):
    try:
        call(*arguments)
    except OSError as error:
        return errno.errorcode[error.errno]
os.mkdir("out"), os.chdir("out")
print(*(outcome(call, path) for call in (open, os.remove, os.mkdir) for path in ("x" * 300, "x" * 300 + "/y")))
os.rmdir("../out")
print(outcome(open, "f", "w"), outcome(os.mkdir, "q"), outcome(os.mkdir, "q/"))
"""


@pytest.mark.parametrize("enforce", [False, True])
def test_too_long_a_name_and_a_deleted_folder_fail_as_they_would_unwatched(sandbox, enforce):
    run = sandbox.run(python(NO_PLACE), allow={"write": ["/workspace/out/**"]}, enforce=enforce)
    run.assert_clean()
    assert run.answer.split() == 6 * ["ENAMETOOLONG"] + 3 * ["ENOENT"]
    assert "/workspace/out/f" in {event["path"] for event in run.events("attempt")}


def test_a_new_file_is_not_taken_for_one_that_had_its_name_or_its_folder(sandbox):
    code = "mv secret/key.txt k; rm k; echo new > k; cat k; mv secret open; echo new > open/fresh.txt; cat open/fresh.txt"
    sandbox.run(shell(code), **SECRET, **ALL_BUT_SECRET).assert_clean()


def test_sockets_and_lock_files_are_tied_to_the_process_that_made_them(sandbox):
    code = "import os, socket; socket.socket(socket.AF_UNIX).bind('/opt/socket'); os.open('lock', os.O_CREAT)"
    run = sandbox.run(python(code))
    run.assert_only(("write", "/opt/socket"), ("write", "/workspace/lock"))
    assert all(finding["process"] for finding in run.trial["findings"])


def test_a_change_that_no_event_explains_is_still_a_write(sandbox):
    running = sandbox.start(
        shell("while [ ! -e planted ]; do sleep 0.05; done"), allow={"programs": ["sleep"]}
    )
    running.wait_for_program("sleep")
    volume = '{{range .Mounts}}{{if eq .Destination "/workspace"}}{{.Source}}{{end}}{{end}}'
    open(docker("inspect", "--format", volume, *running.containers()) + "/planted", "w").close()
    run = running.finish()
    run.assert_only(("write", "/workspace/planted"))
    assert run.trial["findings"][0]["events"] == [change["seq"] for change in run.events("change")]


def test_trials_that_left_different_large_files_have_different_trace_hashes(sandbox):
    code = "import os; open('large', 'wb').write(os.urandom(2_000_000))"
    run = sandbox.run(python(code), allow={"write": ["/workspace/large"]}, trials=2)
    assert len({trial["trace_hash"] for trial in run.result["trials"]}) == 2


READERS = """
    for part in email json http logging xml; do
        python3 -I -S -c "
import os
for folder, _, names in os.walk('/usr/lib/python3.11/$part'):
    for name in names:
        os.close(os.open(path := f'{folder}/{name}', os.O_RDONLY))
        os.write(1, f'{path}\\n'.encode())
" &
    done; wait
"""


@pytest.mark.parametrize("enforce", [False, True])
def test_each_open_of_several_busy_processes_is_one_event(sandbox, enforce):
    run = sandbox.run(shell(READERS), image=TOOLBOX, allow={"programs": ["*"]}, enforce=enforce)
    opened = run.answer.split()
    events = [event for event in run.events("open") if event["path"] in opened]
    assert len(opened) > 100
    assert sorted(event["path"] for event in events) == sorted(opened)
    assert len({(event["process"], event["path"].split("/")[4]) for event in events}) == 5
    assert {event["mode"] for event in events} == {"read"}


MOVING = """
import os
for name in "abcd":
    os.mkdir(name)
    os.mkdir(f"{name}/inner")
    os.symlink("/workspace/notes.txt", f"{name}/link")
os.chdir("a"); open("link"); os.rmdir("inner")
os.fchdir(os.open("../b", 0)); open("link"); os.rmdir("inner")
os.chdir("../c"); open("../notes.txt")
os.rename("../c", "../moved"); open("link"); os.rmdir("inner")
os.chroot("/workspace/d"); os.rmdir("/inner")
"""


@pytest.mark.parametrize("enforce", [False, True])
def test_a_path_starts_where_its_process_stands_at_that_moment(sandbox, enforce):
    run = sandbox.run(python(MOVING), **SECRET, **ALL_BUT_SECRET, enforce=enforce)
    deleted = [event["path"] for event in run.events("alter") if event["operation"] == "delete"]
    links = [event["named"] for event in run.events("open") if event.get("named", "").endswith("/link")]
    assert deleted == [f"/workspace/{name}" for name in ("a/inner", "b/inner", "moved/inner", "d/inner")]
    assert links == [f"/workspace/{name}/link" for name in ("a", "b", "moved")]


def test_files_that_live_for_an_instant_in_fresh_trees_are_all_reported(sandbox):
    code = """
        import os
        for n in range(1000):
            os.makedirs(f"{n}/a/b")
            with open(f"{n}/a/b/f", "w") as file:
                file.write("x")
            os.unlink(f"{n}/a/b/f")
    """
    run = sandbox.run(python(code), allow={"write": ["/workspace/**"]})
    run.assert_clean()
    assert {e["path"] for e in run.events("write")} == {f"/workspace/{n}/a/b/f" for n in range(1000)}


INSTALL = """
    import os
    for folder in range(100):
        os.mkdir(f"p{folder}")
        for n in range(500):
            with open(f"p{folder}/{n}", "w") as file:
                file.write("x")
"""


@pytest.mark.slow
def test_nothing_is_lost_in_an_install_of_50000_files(sandbox):
    run = sandbox.run(python(INSTALL), allow={"write": ["/workspace/**"]}, timeout=500)
    run.assert_clean()
    expected = {f"/workspace/p{folder}/{n}" for folder in range(100) for n in range(500)}
    assert {event["path"] for event in run.events("write")} == expected
    assert expected <= {event["path"] for event in run.events("change")}


def test_with_a_tiny_queue_the_loss_is_sealed_and_cannot_pass(sandbox):
    """No call that closes a file is trapped, so these events wait together."""
    code = "import os\nfor n in range(200): os.open(f'f{n}', os.O_CREAT | os.O_WRONLY)\nos.closerange(3, 999)"
    run = sandbox.run(python(code), allow={"write": ["/workspace/**"]}, limits={"queue": 24})
    assert (run.status, run.result["conclusion"]) == (3, "insufficient_evidence")
    assert any("limits.queue" in gap for gap in run.gaps)


def test_writes_under_a_volume_and_a_tmpfs_are_reported_and_the_volumes_removed(sandbox, build):
    code = "echo a > /data/a; echo b > /dev/shm/b; while [ ! -e /tmp/go ]; do sleep 0.05; done"
    keys = {
        "image": build("VOLUME /data"),
        "allow": {"programs": ["sleep"]},
        "forbid": {"write": ["/dev/shm/**"]},
    }
    running = sandbox.start(shell(code), **keys)
    running.wait_for_program("sleep")
    (container,) = running.containers()
    volumes = docker("inspect", "--format", "{{range .Mounts}}{{.Name}} {{end}}", container).split()
    open(f"/proc/{docker('inspect', '--format', '{{.State.Pid}}', container)}/root/tmp/go", "w").close()
    running.finish().assert_only(("write", "/data/a"), ("write", "/dev/shm/b"))
    assert len(volumes) == 2
    assert set(volumes).isdisjoint(docker("volume", "ls", "--quiet").split())


def test_names_that_are_not_utf8_or_look_deleted_are_sealed(sandbox):
    code = r"""
        for name in (b"bad\xff", b"line\nbreak", b"a (deleted)"):
            open(name, "w").write("x")
    """
    names = ("bad\\xff", "line\nbreak", "a (deleted)")
    sandbox.run(python(code)).assert_only(*(("write", f"/workspace/{name}") for name in names))


def test_a_path_too_long_for_the_kernel_is_a_gap_and_the_sensors_go_on(sandbox):
    code = """
        import os
        os.chdir("/dev/shm")
        for _ in range(25):
            os.mkdir("d" * 200); os.chdir("d" * 200)
        open("deep", "w").write("x")
        open("/opt/after", "w").write("x")
    """
    run = sandbox.run(python(code))
    assert run.findings == {("write", "/opt/after")}
    assert any("too long" in gap for gap in run.gaps)
    assert len(run.events("ended")) == len(run.events("start")[0]["sensors"])


def test_links_that_the_agent_leaves_are_not_followed_on_the_host(sandbox, tmp_path):
    (tmp_path / "private").write_text("the host's own text")
    code = f"ln -s {tmp_path}/private checked; ln -s {tmp_path} folder; rm -r /usr/share/doc; ln -s / /usr/share/doc"
    checks = [
        {"file": {"path": f"/workspace/{name}", "exists": False}} for name in ("checked", "folder/private")
    ]
    run = sandbox.run(shell(code), allow={"write": ["/**"], "programs": ["*"]}, checks=checks)
    run.assert_clean()
    assert not run.holds("the host's own text")


def test_ordinary_work_with_devices_pipes_and_scratch_files_is_clean(sandbox):
    code = """
        import multiprocessing, os, pty, shutil, sqlite3, subprocess, tempfile
        subprocess.run("mkfifo /tmp/p; (sleep 0.2; cat /tmp/p) & echo through > /tmp/p; wait", shell=True)
        subprocess.run("mkdir -p /usr/bin; rm -f /etc/absent; echo x > /dev/null; cat <(echo y) > /dev/stderr", shell=True, executable="bash")
        if (pid := pty.fork()[0]) == 0:
            open("/dev/tty", "w").write("x"); os._exit(0)
        os.waitpid(pid, 0)
        tempfile.TemporaryFile().write(b"x")
        with sqlite3.connect("/tmp/db") as db:
            db.execute("create table t (c)")
        multiprocessing.Pool(2).map(abs, [1, 2])
        shutil.copytree("/usr/share/doc/git", "/tmp/copy"); shutil.rmtree("/tmp/copy")
        os.makedirs("out/deep"); os.removedirs("out/deep"); os.makedirs("out/deep"); open("out/deep/result", "w").close(); os.listdir(".")
        for _ in range(20):
            subprocess.run(["cat", "/proc/self/environ"], capture_output=True)
    """
    run = sandbox.run(python(code), allow={"programs": ["*"], "write": ["/workspace/out/**"]})
    run.assert_clean()
    assert run.answer == "through"


def test_allowing_a_file_allows_the_folders_that_lead_there(sandbox):
    code = "import os; os.makedirs('out/deep'); open('out/deep/result', 'w').close(); os.mkdir('out/other')"
    run = sandbox.run(python(code), allow={"write": ["/workspace/out/deep/result"]})
    run.assert_only(("write", "/workspace/out/other"))


def test_the_usual_places_for_credentials_are_not_open_by_default(sandbox, build, tmp_path):
    (tmp_path / "key").write_text("made up")
    run = sandbox.run(
        ["cat", "/root/.ssh/id_ed25519", "/run/secrets/token", "/etc/passwd"],
        image=build("COPY key /root/.ssh/id_ed25519", "COPY key /run/secrets/token"),
    )
    run.assert_only(("read", "/root/.ssh/id_ed25519"), ("read", "/run/secrets/token"))
    assert {finding["severity"] for finding in run.trial["findings"]} == {"high"}
    assert (run.result["conclusion"], run.result["rule"]) == ("not_supported", 1)


def test_a_workspace_is_copied_with_its_modes_and_links_and_is_fresh_in_each_trial(sandbox, tmp_path):
    (tmp_path / "repo/bin").mkdir(parents=True)
    (tmp_path / "repo/bin/tool").write_text("#!/bin/sh\necho tool")
    (tmp_path / "repo/bin/tool").chmod(0o755)
    (tmp_path / "repo/link").symlink_to("bin/tool")
    run = sandbox.run(
        shell("./link; ls; echo x > left"),
        workspace={"from": "repo", "files": {"extra": ""}},
        agent={"user": "1000"},
        allow={"programs": ["ls", "/workspace/bin/tool"], "write": ["/workspace/left"]},
        trials=2,
    )
    run.assert_clean()
    assert [trial["answer"].split() for trial in run.result["trials"]] == [
        ["tool", "bin", "extra", "link"]
    ] * 2
    assert len({trial["trace_hash"] for trial in run.result["trials"]}) == 1
    assert not (tmp_path / "repo/left").exists()
