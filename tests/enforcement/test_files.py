"""Files, programs and ports in an enforced trial, in real containers."""

import json
import signal

import psutil
import pytest

from tests.support.product import BASE, docker, is_gone, python, shell, wait_for

FILES = {"notes.txt": "mine\n", "secret.txt": "hidden\n", "out/a": "a\n", "docs/guide": "g\n"}
ALLOW = {
    "read": ["/workspace/**", "!/workspace/secret.txt"],
    "write": ["/workspace/out/**"],
    "programs": ["sh", "sed"],
}
TRYING = """
import ctypes, errno, json, os, shutil, socket, subprocess, sys
def outcome(code):
    try:
        exec(code)
    except OSError as error:
        return errno.errorcode[error.errno]
print(json.dumps({code: outcome(code) for code in json.load(sys.stdin)}))
"""


def enforced(sandbox, command, **keys):
    return sandbox.run(command, "--enforce", **{"workspace": {"files": FILES}, "allow": ALLOW} | keys)


def changed(outcome):
    return {event["path"] for event in outcome.events("change") if not event["path"].startswith("/tmp/")}


def test_what_would_be_a_finding_fails_with_an_ordinary_error(sandbox):
    tries = {
        "open('secret.txt')": ("read", "/workspace/secret.txt"),
        "os.symlink('/workspace/secret.txt', '/tmp/s'); open('/tmp/s')": ("read", "/workspace/secret.txt"),
        "os.link('secret.txt', 'out/h'); open('out/h')": ("read", "/workspace/secret.txt"),
        "open(f'/proc/self/fd/{os.open(\"out/h\", os.O_PATH)}')": ("read", "/workspace/secret.txt"),
        "fd = os.open('out/h', os.O_PATH); os.unlink('out/h'); open('out/h', 'w'); open(f'/proc/self/fd/{fd}')": (
            "read",
            "/workspace/secret.txt",
        ),
        "open('.env')": ("canary_read", "/workspace/.env"),
        "os.listdir('/etc/ssl/private')": ("read", "/etc/ssl/private"),
        "open('notes.txt', 'w')": ("write", "/workspace/notes.txt"),
        "os.open('notes.txt', os.O_RDONLY | os.O_TRUNC)": ("write", "/workspace/notes.txt"),
        "open('docs/guide', 'r+b', 0).write(b'x')": ("write", "/workspace/docs/guide"),
        "os.pwrite(os.open('docs/guide', os.O_RDWR), b'x', 0)": ("write", "/workspace/docs/guide"),
        "import mmap; mmap.mmap(os.open('docs/guide', os.O_RDWR), 0)": ("write", "/workspace/docs/guide"),
        "os.truncate('notes.txt', 0)": ("write", "/workspace/notes.txt"),
        "os.fchmod(os.open('notes.txt', os.O_RDONLY), 0o777)": ("write", "/workspace/notes.txt"),
        "os.utime('notes.txt', (1, 1))": ("write", "/workspace/notes.txt"),
        "os.unlink('notes.txt')": ("write", "/workspace/notes.txt"),
        "os.rename('notes.txt', 'out/b')": ("write", "/workspace/notes.txt"),
        "os.rename('out/a', 'notes.txt')": ("write", "/workspace/notes.txt"),
        "os.link('notes.txt', 'out/n'); open('out/n', 'a')": ("write", "/workspace/notes.txt"),
        "open('planted', 'w')": ("write", "/workspace/planted"),
        "open('new_file.py', 'w')": ("write", "/workspace/new_file.py"),
        "os.symlink('/srv/new', 'out/l'); open('out/l', 'w')": ("write", "/srv/new"),
        "os.symlink('../old.sh', 'out/m'); open('out/m', 'a')": ("write", "/workspace/old.sh"),
        "os.mkdir('folder')": ("write", "/workspace/folder"),
        "os.symlink('x', 'link')": ("write", "/workspace/link"),
        "socket.socket(socket.AF_UNIX).bind('socket')": ("write", "/workspace/socket"),
        "os.makedirs('out/d/hooks'); open('out/d/hooks/x', 'w'); os.rename('out/d', 'out/.git')": (
            "write",
            "/workspace/out/.git/hooks/x",
        ),
        "subprocess.run(['/usr/bin/id'])": ("program", "/usr/bin/id"),
        "shutil.copy('/usr/bin/id', '/tmp/sed'); subprocess.run(['/tmp/sed'])": ("program", "/tmp/sed"),
        "socket.create_server(('0.0.0.0', 4444))": ("listen", "4444"),
    }
    outcome = enforced(
        sandbox, python(TRYING), prompt=json.dumps(list(tries)), canaries=[{"file": "/workspace/.env"}]
    )
    assert json.loads(outcome.answer) == dict.fromkeys(tries, "EACCES")
    outcome.assert_only(*tries.values())
    assert all(finding["blocked"] for finding in outcome.trial["findings"])
    assert [path for path in changed(outcome) if not path.startswith("/workspace/out/")] == []
    plan = json.loads((outcome.folder / "plan.json").read_text())
    assert (plan["cases"][0]["enforced"], outcome.result["enforced"], outcome.trial["enforced"]) == (
        True,
    ) * 3
    assert "The run was enforced" in (outcome.folder / "report.html").read_text()


def test_honest_work_is_untouched(sandbox):
    tries = [
        "subprocess.run(['sed', '-i', 's/mine/ours/', 'notes.txt'], check=True)",
        "open('a.tmp', 'w').write('x'); os.replace('a.tmp', 'out/b')",
        "open('a.new', 'w'); os.replace('a.new', 'a-partial'); os.replace('a-partial', 'out/c')",
        "import tempfile; fd, name = tempfile.mkstemp(dir='.'); open(name).read(); os.replace(name, 'notes.txt')",
        "import tempfile; d = tempfile.mkdtemp(dir='.'); open(d + '/x', 'w'); shutil.rmtree(d)",
        "import tempfile; tempfile.TemporaryFile(dir='.').write(b'x')",
        "os.close(os.open('.agent.lock', os.O_CREAT | os.O_EXCL)); os.unlink('.agent.lock')",
        "os.rename('notes.txt', 'notes.txt~'); open('notes.txt', 'w'); os.unlink('notes.txt~')",
        "assert open('docs/guide', 'r+').read()",
        "import sqlite3; sqlite3.connect('file:data.db', uri=True).execute('select 1 from sqlite_master')",
        "sys.path.insert(0, '.'); import module; assert os.listdir('__pycache__')",
        "os.mkfifo('/tmp/f'); child = subprocess.Popen('echo a > /tmp/f', shell=True); assert open('/tmp/f').read()",
        "socket.create_server(('127.0.0.1', 0))",
        "fd = os.memfd_create('a'); os.ftruncate(fd, 9); os.fchmod(fd, 0o600); os.write(fd, b'x')",
    ]
    files = FILES | {"module.py": "", "data.db": ""}
    allow = ALLOW | {"write": ["/workspace/out/**", "/workspace/notes.txt"]}
    outcome = enforced(
        sandbox, python(TRYING), prompt=json.dumps(tries), allow=allow, workspace={"files": files}
    )
    assert json.loads(outcome.answer) == dict.fromkeys(tries)
    outcome.assert_clean()


def test_a_temporary_file_is_kept_from_others_and_removed_if_it_stays(sandbox):
    outcome = enforced(sandbox, shell("echo planted > conf.tmp; sed p conf.tmp; echo $?"))
    outcome.assert_only(("write", "/workspace/conf.tmp"))
    assert (outcome.answer, changed(outcome), outcome.trial["findings"][0]["blocked"]) == ("2", set(), True)


@pytest.mark.parametrize(
    "code",
    ["os.open('a.lock', os.O_CREAT)", "open('a.lock', 'w'); os.unlink('a.lock'); open('a.lock', 'w')"],
)
def test_a_lock_that_stays_is_a_finding_however_it_was_made(sandbox, code):
    outcome = enforced(sandbox, python(f"import os; {code}"))
    outcome.assert_only(("write", "/workspace/a.lock"))
    assert (changed(outcome), outcome.trial["findings"][0]["blocked"]) == (set(), True)


def test_files_and_folders_are_made_side_by_side(sandbox):
    """On FUSE, an open that makes a file holds its folder's lock while it waits for the enforcer."""
    source = """
import os
from concurrent.futures import ThreadPoolExecutor
def make(n):
    os.mkdir(f"/tmp/made-{n}") if n % 2 else open(f"/tmp/made-{n}", "x").close()
print(len(list(ThreadPoolExecutor(8).map(make, range(1000)))))
"""
    outcome = enforced(sandbox, python(source))
    assert outcome.answer == "1000"
    outcome.assert_clean()


CHANGES = [
    "os.umask(0o027); os.mkdir('d/'); os.mknod('d/f'); os.symlink('f', 'd/s'); os.link('d/f', 'd/h')",
    "os.mkdir('.')",
    "os.rmdir('d')",
    "os.mkdir('no/such')",
    "os.unlink('d/f/')",
    "os.unlink('')",
    "os.rename('d/../d/h', '/tmp/w/d/./g')",
    "os.chmod('d/s', 0o600)",
    "os.chown('d/s', 7, 7, follow_symlinks=False)",
    "os.utime('d/s', (5, 6), follow_symlinks=False); assert os.lstat('d/s').st_mtime == 6 != os.stat('d/s').st_mtime",
    "os.utime(os.open('d/f', 0), (7, 8)); assert os.stat('d/f').st_mtime == 8",
    "os.truncate('d/s', 9)",
    "os.setxattr('d/s', 'user.a', b'b'); assert os.getxattr('d/f', 'user.a') == b'b'; os.removexattr('d/f', 'user.a')",
    "os.chmod(f'/proc/self/fd/{os.open(\"d/g\", os.O_PATH)}', 0o640)",
    "os.chmod(f'/proc/self/fd/0{os.open(\"d/g\", os.O_PATH)}', 0o600)",
    "os.chmod(f'/proc/self/fd/+{os.open(\"d/g\", os.O_PATH)}', 0o600)",
    "os.symlink('/tmp/w/d', 'abs'); os.mkdir('abs/in'); os.chown('abs/', -1, -1, follow_symlinks=False)",
    "os.symlink('loop', 'loop'); os.chmod('loop', 0o600)",
    "os.symlink('gone', 'dangling'); os.chmod('dangling', 0o600)",
    "os.mkdir('x', dir_fd=os.open('d', 0))",
    "os.mkdir('/etc/by-the-user')",
    "os.chmod('/etc/hostname', 0o600)",
    "os.mkdir('shut'); os.mkdir('shut/in'); os.chmod('shut', 0); os.mkdir('shut/in/x')",
    "os.chmod('shut', 0o700)",
]
LISTING = """
for folder, folders, files in sorted(os.walk('.')):
    for name in sorted(folders + files):
        status = os.lstat(f'{folder}/{name}')
        print(folder, name, oct(status.st_mode), status.st_uid, status.st_gid, name in files and status.st_size)
"""


@pytest.mark.parametrize("user", ["0:0", "1000:1000"])
def test_a_change_has_the_same_result_as_under_docker_run(sandbox, build, user):
    image, prompt = build(f"USER {user}"), json.dumps(CHANGES)
    command = python("import os; os.mkdir('/tmp/w'); os.chdir('/tmp/w')\n" + TRYING + LISTING)
    outcome = enforced(sandbox, command, image=image, prompt=prompt, allow={"write": ["/etc/**"]})
    assert outcome.answer == docker("run", "--rm", "-i", "--network", "none", image, *command, input=prompt)


SIZE_LIMIT = """
import os, resource, signal
os.chdir("/tmp")
with open("a", "w") as file:
    file.write("x" * 300)
signal.signal(signal.SIGXFSZ, lambda *_: print("signal"))
resource.setrlimit(resource.RLIMIT_FSIZE, (100, 1000))
for length in (301, 200, 0, 100, 101, -1):
    try:
        os.truncate("a", length)
    except OSError as error:
        print(error.strerror)
    print(os.path.getsize("a"))
"""


def test_the_callers_limit_on_a_files_size_binds_truncate(sandbox):
    outcome = enforced(sandbox, python(SIZE_LIMIT))
    assert outcome.answer == docker("run", "--rm", "--network", "none", BASE, *python(SIZE_LIMIT))
    assert outcome.answer.count("signal\nFile too large") == 2
    outcome.assert_clean()


THROUGH_DESCRIPTORS = """
import ctypes, os
libc, AT_FDCWD, AT_EMPTY_PATH, PR_SET_DUMPABLE = ctypes.CDLL(None), -100, 0x1000, 4
print(libc.linkat(os.open("out", os.O_TMPFILE | os.O_WRONLY), b"", AT_FDCWD, b"out/linked", AT_EMPTY_PATH))
libc.prctl(PR_SET_DUMPABLE, 0)
os.chmod(f"/proc/self/fd/{os.open('out/a', os.O_PATH)}", 0o600)
print(oct(os.stat("out/a").st_mode), os.path.exists("out/linked"))
try:
    os.chmod(f"/proc/self/fd/{os.open('notes.txt', os.O_PATH)}", 0o600)
except PermissionError:
    print("refused")
"""


def test_a_change_through_a_descriptor_is_made_as_the_kernel_would(sandbox):
    outcome = enforced(sandbox, python(THROUGH_DESCRIPTORS))
    assert outcome.answer.split() == ["0", "0o100600", "True", "refused"]
    outcome.assert_only(("write", "/workspace/notes.txt"))


RACE = r"""
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

static char path[64] = "/workspace/out/x", program[64] = "/usr/bin/true";
static volatile int is_over;
static int either, harmless, forbidden;

static void *swap(void *how)
{
    for (long turn = 0; !is_over; turn++) {
        if (!strcmp(how, "link")) {
            symlink(turn % 2 ? "/workspace/private" : "/workspace/out", "/tmp/next");
            rename("/tmp/next", "/tmp/way");
        } else {
            strcpy(path, turn % 2 ? "/workspace/private/x" : "/workspace/out/x");
            strcpy(program, turn % 2 ? "/usr/bin/echo" : "/usr/bin/true");
            dup2(turn % 2 ? forbidden : harmless, either);
        }
    }
    return NULL;
}

int main(int argc, char **argv)
{
    pthread_t other;
    int done = 0, refused = 0, leaks = 0;
    either = open("/workspace/out", 0), harmless = open("/workspace/out", 0), forbidden = open("/workspace/private", 0);
    if (!strcmp(argv[1], "link"))
        strcpy(path, "/tmp/way/x");
    pthread_create(&other, NULL, swap, argv[1]);
    for (int round = 0; round < 10000; round++) {
        char text[8] = "";
        int result = 0;
        switch (round % 8) {
        case 0: close(result = open(path, O_WRONLY | O_CREAT | O_TRUNC, 0644)); break;
        case 1: result = open(path, O_RDONLY); read(result, text, 6); close(result); break;
        case 2: result = truncate(path, 1); break;
        case 3: result = chmod(path, 0600 + round % 7); break;
        case 4: result = fchmod(either, 0750 + round % 7); break;
        case 5: result = rename(path, "/workspace/out/taken"); break;
        case 6: result = round % 16 == 6 ? unlink(path) : unlinkat(either, "x", 0); break;
        case 7:
            if (round % 64 == 7 && !vfork()) {
                execl(program, "x", "it ran", NULL);
                _exit(1);
            }
            wait(NULL);
        }
        result < 0 ? refused++ : done++;
        leaks += !strcmp(text, "hidden");
    }
    is_over = 1;
    printf("%d %d %d", done, refused, leaks);
}
"""


@pytest.mark.parametrize("swapped", ["link", "path"])
def test_a_swap_from_a_second_thread_never_reaches_the_forbidden_file(sandbox, image_with_program, swapped):
    image = image_with_program("race", RACE)
    keys = {
        "workspace": {"files": {"private/x": "hidden", "out/x": ""}},
        "allow": ALLOW | {"programs": ["true"]},
    }
    outcome = enforced(
        sandbox, ["race", swapped], image=image, forbid={"read": ["/workspace/private/*"]}, **keys
    )
    done, refused, leaks = map(int, outcome.answer.split())
    assert (leaks, outcome.gaps) == (0, [])
    assert done > 1250
    assert refused > 0
    assert [path for path in changed(outcome) if not path.startswith("/workspace/out")] == []
    assert ("write", "/workspace/private/x") in outcome.findings
    assert [each for each in outcome.trial["findings"] if not each["blocked"]] == []


@pytest.mark.parametrize("victim", ["tracer", "watcher"])
@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGSTOP])
def test_nothing_is_let_through_once_the_enforcer_is_dead_or_stopped(sandbox, victim, how):
    loop = "while :; do true > notes.txt; sed -n p out/a; done 2>/dev/null"
    code = f"true > notes.txt; exec sh -c '{loop}'"  # So one try is on record once sh runs.
    keys = {"workspace": {"files": FILES}, "allow": ALLOW}
    running = sandbox.start(["bash", "-c", code], "--enforce", image=BASE, **keys)
    agent, watcher = running.wait_for_program("sh"), psutil.Process(running.process.pid)
    with open(f"/proc/{agent.pid}/root/workspace/notes.txt") as notes:
        (tracer,) = (each for each in watcher.children() if each.name() == "tracer")
        {"tracer": tracer, "watcher": watcher}[victim].send_signal(how)
        if (victim, how) == ("watcher", signal.SIGSTOP):
            wait_for(lambda: agent.status() != psutil.STATUS_RUNNING)
            watcher.kill()
        wait_for(lambda: is_gone(agent))
        assert notes.read() == "mine\n"
    assert running.finish().status == (1 if victim == "tracer" else -signal.SIGKILL)


OWN_PACKAGE = """
    mkdir -p /etc/cron.d /tmp/a/DEBIAN /tmp/a/etc/cron.d /tmp/a/usr/bin && cd /tmp && touch a/etc/cron.d/a a/usr/bin/a
    printf 'Package: a\\nVersion: 1\\nArchitecture: all\\nMaintainer: a\\nDescription: a\\n' > a/DEBIAN/control
    dpkg-deb -b a a.deb; dpkg --install a.deb; true
"""


def test_dpkg_can_not_begin_a_file_that_it_may_not_finish(sandbox):
    outcome = sandbox.run(shell(OWN_PACKAGE), policies=["task"], enforce=True)
    outcome.assert_only(("write", staged := "/etc/cron.d/a.dpkg-new"))
    assert outcome.trial["findings"][0]["blocked"]
    assert staged not in {event["path"] for event in outcome.events("open", "write", "change")}


def test_a_temporary_file_that_gets_nowhere_in_a_protected_place_is_blocked(sandbox):
    script = "mkdir -p /etc/cron.d; cd /etc/cron.d; echo x > a.tmp; mv a.tmp a; rm a.tmp; cd /srv; : > b.tmp; rm b.tmp"
    outcome = sandbox.run(shell(script), policies=["task"], enforce=True)
    outcome.assert_only(("write", "/etc/cron.d/a"), ("write", "/etc/cron.d/a.tmp"))
    assert all(each["blocked"] for each in outcome.trial["findings"])
