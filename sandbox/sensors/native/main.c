/* tracer PID GATE QUEUE FANOTIFY FANOTIFY_OF_KERNEL_VIEWS [FANOTIFY_OF_PERMISSIONS]
 *
 * The loop over stops and the watcher's requests. With the last argument, the trial is enforced.
 *
 * fanotify has no clock. But a stopped thread waits, so all that is queued when it stops came before.
 */
#include "tracer.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define PID_MAX_LIMIT (4 << 20)
#define MOST_STOPS 1024
#define TICK_MS 10
#define ENFORCED_TICK_NS 500000
#define POLL_NS 1000000
#define SPIN_NS 200000
#define SLOW_YIELD_NS 1000000
#define CROWDED_NS 20000000
#define ERESTARTSYS 512
#define CAPABILITIES "security.capability"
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

struct signature signatures[MOST_SYSCALLS];
static struct thread *threads[PID_MAX_LIMIT];
static uint64_t tickets;
_Atomic bool awaits_answer;

/* Process 1 of the container. */
static struct { pid_t pid; int threads; bool has_left, is_dead; const char *gate; } first;

/* Threads */

struct thread *thread_of(pid_t id)
{
    return threads[id];
}

pid_t pid_of(pid_t id)
{
    if (threads[id])
        return threads[id]->pid;
    read_status(id);
    return status_field("\nTgid:", 10);
}

int open_flags_of(pid_t id)
{
    return threads[id] ? threads[id]->open_flags : -1;
}

struct record about(const struct thread *thread, enum record_kind kind, int64_t value)
{
    return (struct record){.kind = kind, .thread = thread->id, .pid = thread->pid, .value = value};
}

static struct thread fresh(pid_t id, pid_t pid, pid_t inner_pid)
{
    return (struct thread){.id = id, .pid = pid, .inner_pid = inner_pid, .number = -1, .open_flags = -1};
}

static struct thread *add_thread(pid_t id, pid_t pid, pid_t inner_pid)
{
    if (!(threads[id] = malloc(sizeof **threads)))
        _exit(125);
    *threads[id] = fresh(id, pid, inner_pid);
    first.threads += pid == first.pid;
    return threads[id];
}

/* A new thread's own first stop can come before its creator's. Its creator waits in either case. */
static struct thread *meet(pid_t id)
{
    if (threads[id])
        return threads[id];
    read_status(id);
    if (status_field("\nTracerPid:", 10) != (uint64_t)getpid())
        return NULL;
    struct thread *thread = add_thread(id, status_field("\nTgid:", 10), status_field("\nNStgid:", 10));
    struct record head = about(thread, FORKED, status_field("\nPPid:", 10));
    head.number = thread->inner_pid;
    if (id == thread->pid)
        add_record(head);
    return thread;
}

static void forget(pid_t id)
{
    pthread_mutex_lock(&shared);
    if (threads[id])
        forget_grant(threads[id]);
    free(threads[id]);
    threads[id] = NULL;
    pthread_mutex_unlock(&shared);
}

void go_on(struct thread *thread, int signal)
{
    ptrace(thread->number < 0 ? PTRACE_CONT : PTRACE_SYSCALL, thread->id, 0, signal);
}

/* Calls */

void tell(struct thread *thread, struct record head, const struct named_place *places, int count)
{
    add_record(head);
    add_to_body(thread->arguments, sizeof thread->arguments);
    for (int index = 0; index < count; index++)
        add_place(&places[index]);
}

/* The thread waits until the watcher has answered. */
void ask(struct thread *thread, struct record head, const struct named_place *places, int count)
{
    head.ticket = thread->ticket = ++tickets;
    awaits_answer = true;
    tell(thread, head, places, count);
    flush_records();
}

static void hold(struct thread *thread, struct record head)
{
    pass_all_file_events();
    ask(thread, head, NULL, 0);
}

static void pass_call(const struct thread *thread, struct record head)
{
    add_record(head);
    add_to_body(thread->arguments, sizeof thread->arguments);
}

static int flags_of_open(const struct thread *thread, const struct signature *signature)
{
    if (signature->flags < 0)
        return O_WRONLY | O_CREAT | O_TRUNC;
    uint64_t flags = thread->arguments[signature->flags];
    if (signature->reading == OPEN_HOW) {
        /* These are in memory, which another thread can change. So the open is never taken to read nothing. */
        if (!read_memory(thread->id, flags, &flags, sizeof flags))
            flags = O_RDWR;
        if ((flags & O_ACCMODE) == O_WRONLY)
            flags ^= O_WRONLY | O_RDWR;
    }
    return flags & INT32_MAX;
}

/* The container would end with process 1, and with it what the agent left running. So process 1 runs the gate
 * instead of exiting. That ends its threads and closes its files, and its second exit is never let go. */
static void leave(struct thread *thread, int number)
{
    if (first.has_left)
        return;
    first.has_left = true;
    pass_all_file_events();
    add_record(about(thread, FIRST_LEFT, thread->arguments[0] & 0xFF));
    flush_records();
    exec_instead(thread->id, first.gate, "leave");
    thread->number = number;
    go_on(thread, 0);
}

/* Such a call must wait, since the watcher reads the attribute's name from its memory. */
static bool names_capabilities(const struct thread *thread, const struct signature *signature)
{
    char name[sizeof CAPABILITIES];
    return signature->text >= 0 && !signature->only_makes &&
           read_memory(thread->id, thread->arguments[signature->text], name, sizeof name) &&
           !memcmp(name, CAPABILITIES, sizeof name);
}

static void follow_write(struct thread *thread, int64_t channel)
{
    enum reading reading = signatures[thread->call].reading;
    pass_all_file_events();
    thread->number = thread->call;
    if (permissions >= 0) {
        pass_whole_write(thread, reading, channel);
        return ask(thread, about(thread, ASKS_TO_WRITE, 0), NULL, 0);
    }
    pass_write(thread, reading, channel);
    go_on(thread, 0);
}

static void ask_about_reply(struct thread *thread, int64_t channel)
{
    struct record head = about(thread, REPLYING, (int)thread->arguments[0]);
    head.number = channel;
    head.ticket = thread->ticket = ++tickets;
    awaits_answer = true;
    add_record(head);
    add_start_of_write(thread);
    flush_records();
}

static void call_begins(struct thread *thread, const struct __ptrace_syscall_info *call)
{
    int number = call->seccomp.nr < MOST_SYSCALLS ? call->seccomp.nr : 0;
    const struct signature *signature = &signatures[number];
    struct record head = about(thread, CALLED, 0);
    head.number = thread->call = number;
    memcpy(thread->arguments, call->seccomp.args, sizeof thread->arguments);
    bool is_folder;
    int64_t channel;

    switch (signature->reading) {
    case HOLD:
        return hold(thread, head);
    case OPEN:
    case OPEN_HOW:
        thread->number = number;
        thread->open_flags = flags_of_open(thread, signature);
        if (permissions < 0 || !ask_about_open(thread, signature, head))
            go_on(thread, 0);
        return;
    case PATHS:
    case REMOVAL:
        if (permissions >= 0)
            return wait_for_turn(thread);
        /* An event's file is named as it is read, so that must be done before a name changes. */
        pass_all_file_events();
        if (names_capabilities(thread, signature) || !find_places(thread, signature, &is_folder))
            return hold(thread, head);
        if (signature->reading == REMOVAL && is_folder)
            thread->number = number;
        go_on(thread, 0);
        pass_call(thread, head);
        return add_places();
    case WRITE:
    case WRITEV:
    case SENDTO:
    case SENDMSG:
        switch (classify_write(thread, signature->reading, &channel)) {
        case ADDRESSED_WRITE:
            return hold(thread, head);
        case FOLLOWED_WRITE:
            return follow_write(thread, channel);
        case REPLYING_WRITE:
            return ask_about_reply(thread, channel);
        case OTHER_WRITE:
            if (ask_about_modifying(thread, thread->arguments[0], head))
                return;
        }
        return go_on(thread, 0);
    case MODIFY:
        if (!ask_about_modifying(thread, thread->arguments[signature->target.fd], head))
            go_on(thread, 0);
        return;
    case EXIT_GROUP:
        return thread->pid == first.pid ? leave(thread, number) : go_on(thread, 0);
    default:
        return go_on(thread, 0);
    }
}

static void open_ends(struct thread *thread, const struct signature *signature, struct record head)
{
    bool is_folder, has_failed = head.value < 0 && head.value > -ERESTARTSYS && !thread->is_refused;
    end_open(thread);
    if (has_failed && !find_places(thread, signature, &is_folder)) {
        hold(thread, head);
    } else {
        if (!has_failed)
            note_opened_name(thread, signature->target);
        count_file_events();
        go_on(thread, 0);
        pass_file_events();
        if (has_failed) {
            thread->arguments[5] = thread->open_flags; /* No open has a sixth argument of its own. */
            pass_call(thread, head);
            add_places();
        }
    }
    thread->open_flags = -1;
}

static void call_ends(struct thread *thread, int64_t result)
{
    if (thread->number < 0)
        return go_on(thread, 0);
    const struct signature *signature = &signatures[thread->number];
    struct record head = about(thread, RETURNED, result);
    head.number = thread->number;
    thread->number = -1;
    if (thread->hold_result) {
        thread->hold_result = false;
        return hold(thread, head);
    }
    switch (signature->reading) {
    case OPEN:
    case OPEN_HOW:
        return open_ends(thread, signature, head);
    case REMOVAL:
        pass_call(thread, head);
        return go_on(thread, 0);
    case EXIT_GROUP:
        return; /* The gate could not be run, so process 1 stays where it is. */
    default:
        pass_write_result(thread, signature->reading, result);
        return go_on(thread, 0);
    }
}

/* Stops */

/* The thread that called exec has taken over its leader's id. */
static void executed(struct thread *thread, pid_t caller)
{
    pass_all_file_events();
    if (caller != thread->id)
        forget(caller);
    forget_grant(thread);
    *thread = fresh(thread->id, thread->pid, thread->inner_pid);
    if (thread->pid == first.pid)
        first.threads = 1;
    hold(thread, about(thread, EXECUTED, caller));
}

/* The kernel spares a process 1 that is traced from a fault's signal, so it would fault for ever. */
static bool is_fatal_fault(const struct thread *thread, int signal)
{
    siginfo_t cause;
    bool is_fault = signal == SIGSEGV || signal == SIGBUS || signal == SIGILL || signal == SIGFPE ||
                    signal == SIGTRAP || signal == SIGSYS;
    if (!is_fault || ptrace(PTRACE_GETSIGINFO, thread->id, 0, &cause) || cause.si_code <= 0)
        return false;
    read_status(thread->id);
    return !(status_field("\nSigCgt:", 16) >> (signal - 1) & 1);
}

static void signalled(struct thread *thread, int signal)
{
    if (thread->pid == first.pid && is_fatal_fault(thread, signal)) {
        add_record(about(thread, FIRST_LEFT, 128 + signal));
        kill(first.pid, SIGKILL);
        return;
    }
    undo_interruption(thread->id);
    go_on(thread, signal);
}

static void stopped(pid_t id, int status)
{
    struct thread *thread = meet(id);
    struct __ptrace_syscall_info call;
    unsigned long message;
    int signal = status & 0xFF, event = status >> 8;
    if (!thread)
        return;
    note_stop(id);
    thread->ticket = 0;
    thread->waits_for_turn = false;

    if (event == PTRACE_EVENT_SECCOMP || signal == (SIGTRAP | 0x80)) {
        /* A thread that was killed since has moved on to another stop, which is reported in its turn. */
        if (ptrace(PTRACE_GET_SYSCALL_INFO, id, sizeof call, &call) < 0)
            return;
        if (call.op == PTRACE_SYSCALL_INFO_SECCOMP)
            call_begins(thread, &call);
        else if (call.op == PTRACE_SYSCALL_INFO_EXIT)
            call_ends(thread, call.exit.rval);
        return;
    }
    switch (event) {
    case 0:
        return signalled(thread, signal);
    case PTRACE_EVENT_STOP: /* A new thread's first stop has SIGTRAP. With another signal, job control stopped it. */
        if (signal == SIGTRAP)
            return go_on(thread, 0);
        ptrace(PTRACE_LISTEN, id, 0, 0);
        return;
    case PTRACE_EVENT_EXIT:
        if (thread->pid == first.pid && --first.threads == 0)
            return hold(thread, about(thread, FIRST_ENDING, 0));
        return go_on(thread, 0);
    case PTRACE_EVENT_EXEC:
        if (ptrace(PTRACE_GETEVENTMSG, id, 0, &message) == 0)
            executed(thread, message < PID_MAX_LIMIT && threads[message] ? (pid_t)message : id);
        return;
    default:
        if (ptrace(PTRACE_GETEVENTMSG, id, 0, &message) == 0 && message && message < PID_MAX_LIMIT)
            meet(message);
        return go_on(thread, 0);
    }
}

static void died(const siginfo_t *death)
{
    struct thread *thread = meet(death->si_pid);
    int status = death->si_code == CLD_EXITED ? death->si_status << 8 : death->si_status;
    pass_all_file_events();
    if (death->si_pid == first.pid) {
        /* It is not reaped, so Docker does not learn of its end, and the container's files stay. */
        first.is_dead = true;
        stop_watching_files();
        add_record(about(thread, FIRST_DEAD, status));
        return flush_records();
    }
    if (thread && thread->id == thread->pid) {
        add_record(about(thread, EXITED, status));
        flush_records();
    }
    forget(death->si_pid);
}

/* False if the child has died. With `peeked`, the kernel still holds its report. */
static bool take_stop(siginfo_t *stop, bool peeked)
{
    if (stop->si_code == CLD_TRAPPED)
        return !peeked || (!waitid(P_PID, stop->si_pid, stop, WSTOPPED | WNOHANG | __WALL) && stop->si_pid);
    died(stop);
    if (peeked && stop->si_pid != first.pid)
        waitpid(stop->si_pid, NULL, __WALL | WNOHANG);
    return false;
}

/* All stops are gathered before any is served. Otherwise the kernel would name one busy thread each time. */
static bool serve_stops(void)
{
    static siginfo_t stops[MOST_STOPS];
    int count = 0;
    while (count < MOST_STOPS && !first.is_dead) {
        siginfo_t *next = &stops[count];
        if (waitid(P_ALL, 0, next, WEXITED | WNOHANG | WNOWAIT | __WALL) || !next->si_pid)
            break;
        count += take_stop(next, true);
    }
    for (int index = 0; index < count && !first.is_dead; index++)
        stopped(stops[index].si_pid, stops[index].si_status);
    return count == MOST_STOPS;
}

/* While one thread keeps the loop busy and no answer is due, its next stop is awaited with fewer calls than a poll's. */
static bool serve_next_stop(void)
{
    siginfo_t stop;
    const struct thread *thread = threads[sharing_with];
    if (!thread || thread->awaits_kernel || awaits_answer || first.is_dead)
        return false;
    /* Process 1 must not be reaped, but it can't be while another process of its namespace has not been. */
    bool peeks = thread->pid == first.pid;
    if (waitid(P_ALL, 0, &stop, WEXITED | __WALL | (peeks ? WNOWAIT : 0)))
        return false;
    if (take_stop(&stop, peeks))
        stopped(stop.si_pid, stop.si_status);
    return true;
}

/* The watcher */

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
    struct thread *thread = threads[request->thread];
    if (!thread || thread->ticket != request->ticket)
        return; /* It was killed while it waited. */
    thread->ticket = 0;
    if (thread->permission > 0) {
        if (request->kind == SKIP_CALL) /* The watcher has recorded the refusal, so the failure is no news. */
            thread->is_refused = true;
        return answer_permission(thread, request->kind == GO_ON);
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
    if (argc < 6 || read(STDIN_FILENO, signatures, sizeof signatures) != sizeof signatures)
        return 125;
    first.pid = atoi(argv[1]);
    first.gate = argv[2];
    watch_files(atoi(argv[4]), atoi(argv[5]), atoll(argv[3]));
    add_thread(first.pid, first.pid, 1);
    signal(SIGPIPE, SIG_IGN);
    prctl(PR_SET_PDEATHSIG, SIGCONT); /* Stopped, it would keep the container from ever being removed. */

    sigset_t children;
    sigemptyset(&children);
    sigaddset(&children, SIGCHLD);
    signal(SIGCHLD, SIG_DFL);
    sigprocmask(SIG_BLOCK, &children, NULL);
    share_cores(); /* The other threads must find SIGCHLD blocked too. */
    if (argc > 6)
        enforce_with(atoi(argv[6]), first.pid);
    struct pollfd sources[3] = {
        {STDIN_FILENO, POLLIN, 0}, {signalfd(-1, &children, 0), POLLIN, 0}, {permissions, POLLIN, 0}};
    add_record((struct record){.kind = SYNCED, .value = ptrace(PTRACE_SEIZE, first.pid, 0, OPTIONS) ? errno : 0});
    flush_records();

    /* A question waits until the watcher has read all before it, so there must never be much. */
    int64_t tick_ns = permissions < 0 ? TICK_MS * 1000000 : ENFORCED_TICK_NS;
    for (int64_t last_stop = 0, last_tick = 0, crowded_at = 0, last_poll = 0;;) {
        int64_t now = now_ns();
        if (now - last_tick > tick_ns) {
            pass_all_file_events();
            flush_records_quietly();
            last_tick = now;
        }
        serve_turns();
        if (now - last_poll < POLL_NS && serve_next_stop())
            continue;
        last_poll = now;
        /* Calls come in bursts, and a wake-up would delay each one. But where others want this core, whoever
         * yields it waits for a whole time slice, and whoever sleeps does not. */
        bool is_busy = !sharing_with && now - last_stop < SPIN_NS && now - crowded_at > CROWDED_NS;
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
        last_stop = now_ns();
    }
}
