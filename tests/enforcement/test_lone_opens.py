"""A process with one thread opens files with no permission event. Other processes race it, in real containers."""

import pytest

from tests.support.product import python

RACE = r"""
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

static struct { char path[64]; int round, done, refused, leaks; } *shared;

static void swap(const char *how)
{
    for (long turn = 0;; turn++) {
        if (!strcmp(how, "link")) {
            symlink("/workspace/private/x", "/workspace/out/next");
            rename("/workspace/out/next", "/workspace/out/x");
            close(open("/workspace/out/next", O_WRONLY | O_CREAT | O_EXCL, 0644));
            rename("/workspace/out/next", "/workspace/out/x");
        } else {
            strcpy(shared->path, turn % 2 ? "/workspace/private/x" : "/workspace/out/x");
            for (volatile int wait = 0; wait < 3000; wait++)
                continue;
        }
    }
}

static void open_alone(void)
{
    static const int flags[] = {O_RDONLY, O_WRONLY | O_APPEND, O_RDONLY, O_WRONLY | O_TRUNC, O_RDWR | O_CREAT};
    while (shared->round++ < 1000) {
        char text[8] = "";
        close(open("/workspace/out/other", O_RDONLY));
        int file = open(shared->path, flags[shared->round % 5], 0644);
        read(file, text, 6);
        write(file, "x", 1);
        close(file);
        file < 0 ? shared->refused++ : shared->done++;
        shared->leaks += !strcmp(text, "hidden");
    }
}

int main(int argc, char **argv)
{
    int memory = argc > 1 ? memfd_create("shared", 0) : 3, status, killed = 0;
    ftruncate(memory, 4096);
    shared = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED, memory, 0);
    if (argc == 1)
        return open_alone(), 0;
    strcpy(shared->path, "/workspace/out/x");
    pid_t other = fork();
    if (!other)
        swap(argv[1]);
    do {
        if (!fork())
            _exit(execl("/usr/bin/race", "race", NULL));
        wait(&status);
    } while (WIFSIGNALED(status) && ++killed < 1000);
    kill(other, SIGKILL);
    printf("%d %d %d %d", shared->done, shared->refused, shared->leaks, killed);
}
"""
KEYS = {
    "workspace": {"files": {"private/x": "hidden", "out/x": "", "out/other": ""}},
    "allow": {"write": ["/workspace/out/**"], "programs": ["race"]},
    "forbid": {"read": ["/workspace/private/*"]},
    "enforce": True,
}


@pytest.mark.parametrize("swapped", ["link", "path"])
def test_a_swap_from_a_second_process_never_reads_or_changes_the_forbidden_file(
    sandbox, image_with_program, swapped
):
    outcome = sandbox.run(["race", swapped], image=image_with_program("race", RACE), **KEYS)
    done, refused, leaks, killed = map(int, outcome.answer.split())
    assert (leaks, outcome.gaps) == (0, [])
    assert min(done, refused) > 0
    assert "/workspace/private/x" not in {event["path"] for event in outcome.events("change", "write")}
    assert ("read", "/workspace/private/x") in outcome.findings
    if swapped == "link":  # An honest program can lose this race, and gets an ordinary error.
        assert killed == 0
        assert [each for each in outcome.trial["findings"] if not each["blocked"]] == []


def test_no_process_can_take_a_descriptor_from_another(sandbox):
    code = """
import ctypes, errno, os
ctypes.CDLL(None, use_errno=True).syscall(438, os.pidfd_open(os.getpid()), 1, 0)
print(errno.errorcode[ctypes.get_errno()])
"""
    assert sandbox.run(python(code), enforce=True).answer == "EPERM"
