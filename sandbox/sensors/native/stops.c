/* The threads that are traced, and each stop or death that the kernel reports of them. */
#include "tracer.h"

#include <signal.h>
#include <stdlib.h>
#include <sys/ptrace.h>
#include <sys/wait.h>
#include <unistd.h>

#define PID_MAX_LIMIT (4 << 20)
#define MOST_STOPS 1024

struct first_process first;
static struct thread *threads[PID_MAX_LIMIT];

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

struct thread *add_thread(pid_t id, pid_t pid, pid_t inner_pid)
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
    forget_caller();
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

/* Stops */

/* The thread that called exec has taken over its leader's id. */
static void executed(struct thread *thread, pid_t caller)
{
    pass_all_file_events();
    forget_caller();
    if (caller != thread->id)
        forget(caller);
    forget_grant(thread);
    *thread = fresh(thread->id, thread->pid, thread->inner_pid);
    thread->is_alone = true;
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
        thread->is_alone = false;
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
bool serve_stops(void)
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
bool serve_next_stop(void)
{
    siginfo_t stop;
    const struct thread *thread = threads[sharing_with];
    if (!thread || awaits_answer || first.is_dead)
        return false;
    if (thread->awaits_kernel)
        return take_permission_event();
    /* Process 1 must not be reaped, but it can't be while another process of its namespace has not been. */
    bool peeks = thread->pid == first.pid;
    if (waitid(P_ALL, 0, &stop, WEXITED | __WALL | (peeks ? WNOWAIT : 0)))
        return false;
    if (take_stop(&stop, peeks))
        stopped(stop.si_pid, stop.si_status);
    return true;
}
