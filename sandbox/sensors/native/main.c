/* tracer PID GATE WATCHER QUEUE FANOTIFY FANOTIFY_OF_KERNEL_VIEWS [FANOTIFY_OF_PERMISSIONS MOUNT...]
 *
 * The loop over stops and the watcher's requests. With the group for permissions and the mounts that it marks, the trial
 * is enforced.
 */
#include "tracer.h"

#include <errno.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define TICK_MS 10
#define ENFORCED_TICK_NS 500000
#define KEEP_NS 10000000
#define POLL_NS 1000000
#define SPIN_NS 200000
#define BURST 8 /* Stops in a row, for spinning to begin. A request to a server makes fewer. */
#define BURST_GAP_NS 2000000
#define SLOW_YIELD_NS 1000000
#define CROWDED_NS 20000000
#define OPTIONS                                                                                               \
    (PTRACE_O_TRACESECCOMP | PTRACE_O_TRACESYSGOOD | PTRACE_O_TRACEFORK | PTRACE_O_TRACEVFORK |               \
     PTRACE_O_TRACECLONE | PTRACE_O_TRACEEXEC | PTRACE_O_TRACEEXIT | PTRACE_O_EXITKILL)

enum request_kind {
    SYNC = 1, GO_ON, GO_ON_AND_HOLD_RESULT, SKIP_CALL, SET_RESULT, MAKE_CHANGE, KILL, OPEN_TO_READ, OPEN_AND_WATCH,
    GRANT, EXCEPT_NAMES, /* A text follows. value: the access. */
    REVOKE,
    TAP, UNTAP, TAP_AND_GO_ON, /* value: the socket. The last is an answer to REPLYING. */
};
struct request {
    int32_t kind;
    union { int32_t thread, text_size; };
    uint64_t ticket;
    int64_t value;
};

static void obey(const struct request *request)
{
    if (request->kind == SYNC) {
        note_other_process();
        pass_all_file_events();
        add_record((struct record){.kind = SYNCED, .number = outside_opens});
        return flush_records_quietly(); /* The watcher waits for this one on the stream itself. */
    }
    if (request->ticket == tickets)
        awaits_answer = false;
    struct thread *thread = thread_of(request->thread);
    if (!thread || thread->ticket != request->ticket)
        return; /* It was killed while it waited. */
    thread->ticket = 0;
    if (thread->permission > 0) {
        if (request->kind == SKIP_CALL) /* The watcher has recorded the refusal, so the failure is no news. */
            thread->is_refused = true;
        return decide_open(thread, request->kind == GO_ON);
    }
    if (request->kind == TAP_AND_GO_ON) {
        tap(request->value, true);
        return follow_write(thread, request->value);
    }
    if (request->kind == KILL) {
        kill(thread->pid, SIGKILL);
        return;
    }
    if (request->kind == MAKE_CHANGE) {
        make_change(thread);
    } else if (request->kind == OPEN_TO_READ) {
        open_to_read_only(thread);
    } else if (request->kind == OPEN_AND_WATCH) {
        thread->is_watched = true;
    } else if (request->kind == GO_ON_AND_HOLD_RESULT) {
        thread->number = request->value;
        thread->hold_result = true;
    } else if (request->kind == SKIP_CALL) {
        skip_call(thread->id, request->value);
        thread->number = thread->open_flags = -1;
        forget_grant(thread);
    } else if (request->kind == SET_RESULT) {
        set_result(thread->id, request->value);
    }
    go_on(thread, 0);
}

/* With our end the kernel kills all that is traced. But it would first let through each open that waits for an
 * answer, so in an enforced trial they must all be dead by then. */
_Noreturn void quit(void)
{
    int status;
    if (permissions >= 0 && !first.is_dead)
        kill(first.pid, SIGKILL);
    for (pid_t id; permissions >= 0 && !first.is_dead && (id = waitpid(-1, &status, __WALL)) > 0;) {
        if (WIFSTOPPED(status) && !kill(id, SIGKILL))
            ptrace(PTRACE_CONT, id, 0, 0);
    }
    _exit(0);
}

/* Each was written whole. */
static void serve_request(void)
{
    struct request request;
    char text[PIPE_BUF];
    if (read(STDIN_FILENO, &request, sizeof request) != sizeof request)
        quit();
    if (request.kind == GRANT || request.kind == EXCEPT_NAMES) {
        if (read(STDIN_FILENO, text, request.text_size) != request.text_size)
            quit();
        text[request.text_size] = 0;
        (request.kind == GRANT ? grant_folder : except_names)(text, request.value);
    } else if (request.kind == REVOKE) {
        revoke_grants();
    } else if (request.kind == TAP || request.kind == UNTAP) {
        tap(request.value, request.kind == TAP);
    } else {
        obey(&request);
    }
}

static int64_t now_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000000 + now.tv_nsec;
}

int main(int argc, char **argv)
{
    if (argc < 7 || read(STDIN_FILENO, signatures, sizeof signatures) != sizeof signatures)
        return 125;
    first.pid = atoi(argv[1]);
    first.gate = argv[2];
    watch_files(atoi(argv[5]), atoi(argv[6]), atoll(argv[4]));
    add_thread(first.pid, first.pid, 1);
    signal(SIGPIPE, SIG_IGN);
    prctl(PR_SET_PDEATHSIG, SIGCONT); /* Stopped, it would keep the container from ever being removed. */

    sigset_t children;
    sigemptyset(&children);
    sigaddset(&children, SIGCHLD);
    signal(SIGCHLD, SIG_DFL);
    sigprocmask(SIG_BLOCK, &children, NULL);
    share_cores(atoi(argv[3])); /* The other threads must find SIGCHLD blocked too. */
    if (argc > 7) {
        hold_mounts(argv + 8, argc - 8);
        enforce_with(atoi(argv[7]));
    }
    struct pollfd sources[3] = {
        {STDIN_FILENO, POLLIN, 0}, {signalfd(-1, &children, 0), POLLIN, 0}, {permissions, POLLIN, 0}};
    add_record((struct record){.kind = SYNCED, .value = ptrace(PTRACE_SEIZE, first.pid, 0, OPTIONS) ? errno : 0});
    flush_records();

    /* A question waits until the watcher has read all before it, so there must never be much. */
    int64_t tick_ns = permissions < 0 ? TICK_MS * 1000000 : ENFORCED_TICK_NS;
    for (int64_t last_stop = 0, last_tick = 0, crowded_at = 0, last_poll = 0, kept_since = 0, burst = 0;;) {
        int64_t now = now_ns();
        if (now - last_tick > tick_ns) {
            pass_all_file_events();
            flush_records_quietly();
            last_tick = now;
        }
        if (now - kept_since > KEEP_NS) { /* Two processes can share a working folder, and either can rename it. */
            forget_starts();
            kept_since = now;
        }
        serve_turns();
        if (now - last_poll < POLL_NS && serve_next_stop())
            continue;
        last_poll = now;
        /* Calls come in bursts, and a wake-up would delay each one. But where others want this core, whoever
         * yields it waits for a whole time slice, and whoever sleeps does not. */
        bool is_busy = !sharing_with && burst >= BURST && now - last_stop < SPIN_NS && now - crowded_at > CROWDED_NS;
        if (poll(sources, 3, is_busy ? 0 : TICK_MS) <= 0) {
            if (is_busy && !sched_yield() && now_ns() - now > SLOW_YIELD_NS)
                crowded_at = now;
            continue;
        }
        if (sources[0].revents)
            serve_request();
        if (sources[2].revents)
            take_permission_event();
        struct signalfd_siginfo notice;
        if (sources[1].revents && read(sources[1].fd, &notice, sizeof notice) > 0) {
            while (serve_stops())
                continue;
        }
        now = now_ns();
        burst = now - last_stop < BURST_GAP_NS ? burst + 1 : 0;
        last_stop = now;
    }
}
