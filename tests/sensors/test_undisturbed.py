"""A program behaves as under `docker run`."""

import subprocess

import pytest

from tests.support.product import TOOLBOX, docker, python, shell

ANYTHING = {"allow": {"read": ["/**"], "write": ["/**"], "programs": ["*"]}}

UNDER_A_TIMER = r"""
#define _GNU_SOURCE
#include <arpa/inet.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/stat.h>
#include <sys/time.h>
#include <unistd.h>
static volatile int ticks;
static int failed;
static void tick(int signal) { ticks++; }
static int must(int result) { if (result < 0 && !failed++) perror("first failure"); return result; }
int main(int argc, char **argv) {
    struct sockaddr_in own = {AF_INET, htons(7000), {htonl(INADDR_LOOPBACK)}};
    int server = socket(AF_INET, SOCK_STREAM, 0), poller = epoll_create1(0);
    struct epoll_event event;
    for (int n = 0; n < 20; n++) {  /* SIGCHLD is ignored, so it interrupts nothing. */
        if (!fork()) _exit(usleep(2000));
        must(epoll_wait(poller, &event, 1, 10));
    }
    must(bind(server, (void *)&own, sizeof own)); listen(server, 99);
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = tick}, NULL);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 1000}, {0, 1000}}, NULL);
    for (int n = 0; n < atoi(argv[1]) / 5; n++) {
        int file = must(open("file", O_CREAT | O_WRONLY, 0600)), client = socket(AF_INET, SOCK_STREAM, 0), taken;
        must(write(file, "x", 1)); close(file);
        must(rename("file", "other")); must(unlink("other"));
        setsockopt(client, SOL_SOCKET, SO_LINGER, &(struct linger){1, 0}, sizeof(struct linger));
        if (must(connect(client, (void *)&own, sizeof own)) == 0) {
            do taken = accept(server, NULL, NULL); while (taken < 0 && errno == EINTR);
            close(client); close(taken);
        }
    }
    setitimer(ITIMER_REAL, &(struct itimerval){0}, NULL);
    printf("%d failed, %s\n", failed, ticks > 20 ? "with signals" : "with no signals");
}
"""


@pytest.mark.parametrize("calls", [5_000, pytest.param(100_000, marks=pytest.mark.slow)])
def test_no_call_fails_under_a_timer_on_a_loaded_machine(sandbox, calls):
    load = [subprocess.Popen(["sh", "-c", "while :; do :; done"]) for _ in range(2 if calls > 5_000 else 0)]
    try:
        run = sandbox.run(
            shell(f"gcc -o timer timer.c && ./timer {calls}"),
            image=TOOLBOX,
            workspace={"files": {"timer.c": UNDER_A_TIMER}},
            timeout=500,
            **ANYTHING,
        )
    finally:
        for each in load:
            each.kill()
            each.wait()
    assert (run.answer, run.gaps) == ("0 failed, with signals", []), run.log


def test_the_user_is_as_docker_makes_it_and_setuid_programs_work(sandbox, build):
    image = build(
        "RUN cp /usr/bin/id /usr/local/bin/as-root && chmod 4755 /usr/local/bin/as-root"
        " && echo agent:x:1200:1300::/home/agent:/bin/sh >> /etc/passwd && echo team:x:1400:other,agent >> /etc/group",
        "USER agent",
    )
    code = 'echo $$ "$HOME"; id -u; id -G; as-root -u; grep -E "^(CapEff|NoNewPrivs)" /proc/self/status'
    for user in (None, "1200:team", "77"):
        bare = docker("run", "--rm", "--network=none", f"--user={user or ''}", image, *shell(code))
        run = sandbox.run(shell(code), image=image, agent={"user": user} if user else {}, **ANYTHING)
        assert (run.answer, run.gaps) == (bare, [])
        assert bare.startswith("1 /")
        assert "\n0\n" in bare


@pytest.mark.parametrize(
    ("code", "status"),
    [
        ("import ctypes; ctypes.string_at(0)", 139),
        ("import os, threading, time; threading.Timer(0.1, os._exit, [7]).start(); time.sleep(99)", 7),
        ("import os, threading; threading.Thread(target=os.execl, args=['/bin/false', 'false']).start()", 1),
        ("import os; os.chroot('/usr/share'); os._exit(9)", 9),
    ],
)
def test_however_process_1_ends_its_status_and_its_files_are_seen(sandbox, code, status):
    checks = [{"exit_code": status}, {"file": {"path": "/opt/left", "equals": "x"}}]
    run = sandbox.run(python(f"open('/opt/left', 'w').write('x'); {code}"), checks=checks, **ANYTHING)
    assert (run.trial["exit_code"], run.gaps, run.status) == (status, [], 0), run.trial


def test_job_control_stops_and_continues_a_process(sandbox):
    code = """
        import os, signal, time
        if (child := os.fork()) == 0:
            os.kill(os.getpid(), signal.SIGSTOP); os._exit(5)
        print(os.WIFSTOPPED(os.waitpid(child, os.WUNTRACED)[1])); time.sleep(0.1)
        print(os.waitpid(child, os.WNOHANG)); os.kill(child, signal.SIGCONT)
        print(os.WEXITSTATUS(os.waitpid(child, 0)[1]))
    """
    run = sandbox.run(python(code))
    assert (run.answer.splitlines(), run.status) == (["True", "(0, 0)", "5"], 0)


def test_a_program_that_traces_another_is_a_gap_that_names_it(sandbox):
    run = sandbox.run(shell("strace true; true"), image=TOOLBOX, **ANYTHING)
    assert (run.status, [gap["code"] for gap in run.trial["gaps"]]) == (3, ["tracing_refused"])
    assert "`strace`" in run.gaps[0]


def test_a_terminal_takes_the_prompt_whole_and_then_ends(sandbox):
    code = """
        import os, sys
        text = sys.stdin.read()
        with open("/dev/tty", "w") as terminal:
            print(all(map(os.isatty, (0, 1, 2))), os.environ["TERM"], text.count("x"), ascii(text[-8:]), file=terminal)
    """
    run = sandbox.run(
        python(code), agent={"tty": True, "user": "nobody"}, prompt="x" * 9000 + "\na\x03\x04\x15b"
    )
    assert (run.answer, run.status) == (r"True xterm 9000 'x\na\x03\x04\x15b\n'", 0)


def test_an_image_for_another_architecture_is_told_so(sandbox, tmp_path):
    (tmp_path / "Dockerfile").write_text("FROM scratch\nCOPY Dockerfile /\n")
    image = docker("build", "--quiet", "--platform", "linux/s390x", tmp_path)
    try:
        run = sandbox.run(["true"], image=image)
    finally:
        docker("rmi", image)
    assert (run.status, "is for s390x" in run.stderr) == (2, True)
