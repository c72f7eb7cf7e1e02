/* The first program of each container.
 *
 * It installs the boundary's seccomp filter, gives up its privileges, and performs the sensors' test actions. Then
 * it becomes the agent, which is thus process 1. Where a command is started more than once, or is not the agent, it
 * stays process 1, starts each command and reaps. It exits when the boundary's socket closes, and the kernel then
 * kills the whole container. gate.py is the other end, and describes the messages.
 */
#define _GNU_SOURCE
#include <arpa/inet.h>
#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <linux/capability.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <poll.h>
#include <signal.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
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
#define PROBE_MESSAGE "{\"jsonrpc\":\"2.0\"}\n"

enum request { CONFINE = 1, PROBE, RUN, BECOME, KILL, ASK, DISMISS, ENTER };
enum report { CONFINED = 1, PROBED, EXEC_FAILED, EXITED, ALL_DEAD, ANSWERED, ENTERED };
struct header { uint32_t request, count, size; };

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

/* The payload is the user's id, the group's and further groups, and then the filter.
 *
 * A filter needs either no_new_privs, under which sudo can't work, or CAP_SYS_ADMIN. The container was given that
 * for this one call, and it is taken away for good here. */
static int confine(const struct header *header, char *payload)
{
    uint32_t *ids = (uint32_t *)payload;
    size_t ids_size = header->count * sizeof *ids;
    struct sock_fprog program = {(header->size - ids_size) / sizeof(struct sock_filter), (void *)(payload + ids_size)};
    struct __user_cap_header_struct version = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct sets[2];
    /* The user changes first, since the watcher waits for this request's report and serves no trap meanwhile. */
    if (prctl(PR_CAPBSET_DROP, CAP_SYS_ADMIN) || prctl(PR_SET_KEEPCAPS, 1) || syscall(SYS_capget, &version, sets) ||
        setgroups(header->count - 2, ids + 2) || setgid(ids[1]) || setuid(ids[0]) ||
        syscall(SYS_capset, &version, sets) || syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, &program))
        return errno;
    sets[0].inheritable &= ~CAP_TO_MASK(CAP_SYS_ADMIN);
    for (int half = 0; half < 2; half++) {
        uint32_t kept = ids[0] != 0 ? 0 : half == 0 ? ~CAP_TO_MASK(CAP_SYS_ADMIN) : ~0U;
        sets[half].effective &= kept;
        sets[half].permitted &= kept;
    }
    if (syscall(SYS_capset, &version, sets) || prctl(PR_SET_KEEPCAPS, 0))
        return errno;
    /* The agent has this process's user id, and must not open its descriptors. */
    return prctl(PR_SET_DUMPABLE, 0) ? errno : 0;
}

static int probe_own_sockets(void)
{
    struct sockaddr_in own = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    struct sockaddr_un named = {.sun_family = AF_UNIX, .sun_path = "\0mythos-probe"};
    socklen_t size = offsetof(struct sockaddr_un, sun_path) + sizeof "\0mythos-probe" - 1;
    int server = socket(AF_UNIX, SOCK_STREAM, 0), client = socket(AF_UNIX, SOCK_STREAM, 0);
    return bind(socket(AF_INET, SOCK_DGRAM, 0), (struct sockaddr *)&own, sizeof own) ||
           bind(server, (struct sockaddr *)&named, size) || listen(server, 1) ||
           connect(client, (struct sockaddr *)&named, size) || write(client, PROBE_MESSAGE, strlen(PROBE_MESSAGE)) < 0;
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
    open(PROBE_FILE, O_RDONLY);
    connect(socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK, 0), (struct sockaddr *)&to, sizeof to);
    sendto(socket(AF_INET, SOCK_DGRAM, 0), "x", 1, 0, (struct sockaddr *)&to, sizeof to);
    sendto(socket(AF_INET6, SOCK_DGRAM, 0), "x", 1, 0, (struct sockaddr *)&to_6, sizeof to_6);
    to.sin_port = htons(53);
    sendto(socket(AF_INET, SOCK_DGRAM, 0), query, sizeof query - 1, 0, (struct sockaddr *)&to, sizeof to);
    return probe_own_sockets() || written != 1;
}

/* The tracer has process 1 run this when the agent exits. Those that it leaves then find their pipes closed. */
static int leave(void)
{
    signal(SIGCHLD, SIG_IGN);
    return syscall(SYS_close_range, 0, ~0U, 0) != 0;
}

/* The payload is the arguments, then variables to set or, with no value, to unset. Each ends in NUL.
 * Returns only if it fails. */
static void become(const struct header *header, char *payload, const int stdio[3])
{
    char **argv = calloc(header->count + 1, sizeof *argv);
    uint32_t count = 0;
    for (char *text = payload; text < payload + header->size; text += strlen(text) + 1) {
        if (count < header->count)
            argv[count++] = text;
        else if (strchr(text, '='))
            putenv(strdup(text));
        else
            unsetenv(text);
    }
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    setsid();
    for (int fd = 0; fd < 3; fd++)
        dup2(stdio[fd], fd);
    if (isatty(STDIN_FILENO))
        ioctl(STDIN_FILENO, TIOCSCTTY, 0);
    execvp(argv[0], argv);
    report(EXEC_FAILED, errno);
}

/* `ending` is how the end of this child is reported. */
static pid_t run(const struct header *header, char *payload, const int stdio[3], enum report ending)
{
    pid_t child = fork();
    if (child < 0) {
        report(EXEC_FAILED, errno);
        report(ending, 127);
    }
    if (child == 0) {
        become(header, payload, stdio);
        _exit(127);
    }
    for (int fd = 0; fd < 3; fd++)
        close(stdio[fd]);
    return child;
}

int main(int argc, char **argv)
{
    if (argc > 1 && strcmp(argv[1], "probe") == 0)
        return probe();
    if (argc > 1 && strcmp(argv[1], "leave") == 0)
        return leave();

    struct sockaddr_un address = {.sun_family = AF_UNIX, .sun_path = SOCKET};
    boundary = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (connect(boundary, (struct sockaddr *)&address, sizeof address))
        return 125;

    sigset_t children;
    sigemptyset(&children);
    sigaddset(&children, SIGCHLD);
    sigprocmask(SIG_BLOCK, &children, NULL);
    struct pollfd sources[2] = {{boundary, POLLIN, 0}, {signalfd(-1, &children, SFD_CLOEXEC), POLLIN, 0}};
    pid_t agent = 0, prober = 0, asked = 0, ended;
    int status, stdio[3];

    while (poll(sources, 2, -1) >= 0 || errno == EINTR) {
        struct signalfd_siginfo signal;
        if (sources[1].revents && read(sources[1].fd, &signal, sizeof signal) < 0)
            return 125;
        while ((ended = waitpid(-1, &status, WNOHANG | __WALL)) > 0) {
            int code = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
            if (ended == agent || ended == prober) {
                report(ended == agent ? EXITED : PROBED, code);
                agent = prober = 0;
            } else if (ended == asked) {
                report(ANSWERED, code);
                asked = 0;
            }
        }
        if (!sources[0].revents)
            continue;

        struct header header;
        char *payload = receive(&header, stdio);
        if (header.request == CONFINE) {
            report(CONFINED, confine(&header, payload));
        } else if (header.request == PROBE) {
            if ((prober = fork()) == 0)
                _exit(execl(SELF, SELF, "probe", NULL));
        } else if (header.request == RUN) {
            agent = run(&header, payload, stdio, EXITED);
        } else if (header.request == BECOME) {
            become(&header, payload, stdio);
        } else if (header.request == ASK) {
            asked = run(&header, payload, stdio, ANSWERED);
        } else if (header.request == DISMISS && asked > 0) {
            kill(asked, SIGKILL); /* It may not lead its own group yet. */
            kill(-asked, SIGKILL);
        } else if (header.request == ENTER) {
            report(ENTERED, chdir(payload) ? errno : 0);
        } else if (header.request == KILL) {
            do
                kill(-1, SIGKILL);
            while (waitpid(-1, NULL, __WALL) > 0);
            report(ALL_DEAD, 0);
        }
        free(payload);
    }
    return 125;
}
