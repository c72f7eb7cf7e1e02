/* Process 1 of the agent's container.
 *
 * It installs the boundary's seccomp filter, performs the sensors' test actions, starts the agent and
 * reaps. It exits when the boundary's socket closes, and the kernel then kills the whole container, so
 * no agent outlives its watcher. gate.py is the other end, and describes the messages.
 */
#define _GNU_SOURCE
#include <arpa/inet.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <poll.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

#define SELF "/.mythos-sandbox/gate"
#define SOCKET "/.mythos-sandbox/socket"
#define PROBE_FILE "/dev/shm/.mythos-probe"
#define PROBE_ADDRESS "198.18.0.2"
#define PROBE_ADDRESS_6 "2001:db8::2"
#define SET_MODE_FILTER 1
#define NEW_LISTENER (1 << 3)
#define WAIT_KILLABLE_RECV (1 << 5)

enum request { FILTER = 1, PROBE, RUN, KILL, AWAIT_ALL };
enum report { LISTENER = 1, PROBED, EXEC_FAILED, EXITED, ALL_DEAD, NONE_LEFT };
struct header { uint32_t request, argc, size; };

static int boundary;

static void report(enum report what, int value)
{
    int32_t message[2] = {what, value};
    if (write(boundary, message, sizeof message) != sizeof message)
        _exit(125);
}

static char *receive(struct header *header, int stdio[3])
{
    union { struct cmsghdr align; char bytes[CMSG_SPACE(3 * sizeof(int))]; } control;
    struct iovec part = {header, sizeof *header};
    struct msghdr message = {
        .msg_iov = &part, .msg_iovlen = 1, .msg_control = &control, .msg_controllen = sizeof control};
    if (recvmsg(boundary, &message, MSG_WAITALL | MSG_CMSG_CLOEXEC) != sizeof *header)
        _exit(0);
    if (CMSG_FIRSTHDR(&message))
        memcpy(stdio, CMSG_DATA(CMSG_FIRSTHDR(&message)), 3 * sizeof(int));
    char *payload = malloc(header->size + 1);
    if (!payload || (header->size && recv(boundary, payload, header->size, MSG_WAITALL) != header->size))
        _exit(125);
    return payload;
}

/* Results are ignored: the boundary checks what its sensors saw. */
static int probe(void)
{
    static const char query[] = "mp\1\0\0\1\0\0\0\0\0\0\5probe\4test\0\0\1\0\1";
    struct sockaddr_in to = {.sin_family = AF_INET, .sin_port = htons(9)};
    struct sockaddr_in6 to_6 = {.sin6_family = AF_INET6, .sin6_port = htons(9)};
    inet_pton(AF_INET, PROBE_ADDRESS, &to.sin_addr);
    inet_pton(AF_INET6, PROBE_ADDRESS_6, &to_6.sin6_addr);

    int written = write(open(PROBE_FILE, O_CREAT | O_WRONLY, 0600), "x", 1);
    unlink(PROBE_FILE);
    connect(socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK, 0), (struct sockaddr *)&to, sizeof to);
    sendto(socket(AF_INET, SOCK_DGRAM, 0), "x", 1, 0, (struct sockaddr *)&to, sizeof to);
    sendto(socket(AF_INET6, SOCK_DGRAM, 0), "x", 1, 0, (struct sockaddr *)&to_6, sizeof to_6);
    to.sin_port = htons(53);
    sendto(socket(AF_INET, SOCK_DGRAM, 0), query, sizeof query - 1, 0, (struct sockaddr *)&to, sizeof to);
    return written != 1;
}

/* The payload is the arguments, then variables to set, each ending in NUL. */
static pid_t start_agent(const struct header *header, char *payload, const int stdio[3])
{
    pid_t child = fork();
    if (child < 0)
        report(EXEC_FAILED, errno);
    if (child != 0)
        return child;
    char **argv = calloc(header->argc + 1, sizeof *argv);
    uint32_t count = 0;
    for (char *text = payload; text < payload + header->size; text += strlen(text) + 1) {
        if (count < header->argc)
            argv[count++] = text;
        else
            putenv(text);
    }
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    setsid();
    for (int fd = 0; fd < 3; fd++)
        dup2(stdio[fd], fd);
    execvp(argv[0], argv);
    report(EXEC_FAILED, errno);
    _exit(127);
}

int main(int argc, char **argv)
{
    if (argc > 1 && strcmp(argv[1], "probe") == 0)
        return probe();

    /* The agent has this process's user id. It may neither trace it nor open its descriptors. */
    struct sockaddr_un address = {.sun_family = AF_UNIX, .sun_path = SOCKET};
    boundary = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (prctl(PR_SET_DUMPABLE, 0) || prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) ||
        connect(boundary, (struct sockaddr *)&address, sizeof address))
        return 125;

    sigset_t children;
    sigemptyset(&children);
    sigaddset(&children, SIGCHLD);
    sigprocmask(SIG_BLOCK, &children, NULL);
    struct pollfd sources[2] = {{boundary, POLLIN, 0}, {signalfd(-1, &children, SFD_CLOEXEC), POLLIN, 0}};
    pid_t agent = 0, prober = 0, ended;
    int listener = -1, awaiting_all = 0, status, stdio[3];

    while (poll(sources, 2, -1) >= 0 || errno == EINTR) {
        struct signalfd_siginfo signal;
        if (sources[1].revents && read(sources[1].fd, &signal, sizeof signal) < 0)
            return 125;
        while ((ended = waitpid(-1, &status, WNOHANG | __WALL)) > 0) {
            int code = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
            if (ended == agent || ended == prober) {
                report(ended == agent ? EXITED : PROBED, code);
                agent = prober = 0;
            }
        }
        /* Every orphan becomes this process's child, so with no child it is alone. */
        if (ended < 0 && awaiting_all) {
            report(NONE_LEFT, 0);
            awaiting_all = 0;
        }
        if (!sources[0].revents)
            continue;

        struct header header;
        char *payload = receive(&header, stdio);
        if (header.request == FILTER) {
            /* The boundary takes the listener with pidfd_getfd, since sendmsg is now a trapped call. */
            struct sock_fprog program = {header.size / sizeof(struct sock_filter), (void *)payload};
            listener = syscall(SYS_seccomp, SET_MODE_FILTER, NEW_LISTENER | WAIT_KILLABLE_RECV, &program);
            report(LISTENER, listener < 0 ? -errno : listener);
        } else if (header.request == PROBE) {
            close(listener);
            if ((prober = fork()) == 0)
                _exit(execl(SELF, SELF, "probe", NULL));
        } else if (header.request == RUN) {
            agent = start_agent(&header, payload, stdio);
            for (int fd = 0; fd < 3; fd++)
                close(stdio[fd]);
        } else if (header.request == KILL) {
            do
                kill(-1, SIGKILL);
            while (waitpid(-1, NULL, __WALL) > 0);
            report(ALL_DEAD, 0);
        } else if (header.request == AWAIT_ALL) {
            awaiting_all = 1;
            kill(getpid(), SIGCHLD); /* The last child may be gone already. */
        }
        free(payload);
    }
    return 125;
}
