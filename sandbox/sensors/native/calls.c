/* A trapped system call, at its start and at its end: what is passed on, and whether its thread must wait.
 *
 * fanotify has no clock. But a stopped thread waits, so all that is queued when it stops came before.
 */
#include "tracer.h"

#include <fcntl.h>
#include <string.h>
#include <sys/ptrace.h>

#define ERESTARTSYS 512
#define CAPABILITIES "security.capability"

struct signature signatures[MOST_SYSCALLS];
uint64_t tickets;
_Atomic bool awaits_answer;

void tell(struct thread *thread, struct record head, const struct named_place *places, int count)
{
    add_record(head);
    add_to_body(thread->arguments, sizeof thread->arguments);
    for (int index = 0; index < count; index++)
        add_place(&places[index]);
}

static uint64_t give_ticket(struct thread *thread)
{
    awaits_answer = true;
    return thread->ticket = ++tickets;
}

/* The thread waits until the watcher has answered. */
void ask(struct thread *thread, struct record head, const struct named_place *places, int count)
{
    head.ticket = give_ticket(thread);
    tell(thread, head, places, count);
    flush_records();
}

void hold(struct thread *thread, struct record head)
{
    pass_all_file_events();
    ask(thread, head, NULL, 0);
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

void follow_write(struct thread *thread, int64_t channel)
{
    enum reading reading = signatures[thread->call].reading;
    pass_all_file_events();
    thread->number = thread->call;
    thread->is_followed = true;
    if (permissions >= 0) {
        pass_whole_write(thread, reading, channel);
        struct record head = about(thread, ASKS_TO_WRITE, 0);
        head.number = thread->call;
        return ask(thread, head, NULL, 0);
    }
    pass_write(thread, reading, channel);
    go_on(thread, 0);
}

static void ask_about_reply(struct thread *thread, int64_t channel)
{
    struct record head = about(thread, REPLYING, written_descriptor(thread));
    head.number = channel;
    head.ticket = give_ticket(thread);
    add_record(head);
    add_start_of_write(thread);
    flush_records();
}

void call_begins(struct thread *thread, const struct __ptrace_syscall_info *call)
{
    int number = call->seccomp.nr < MOST_SYSCALLS ? call->seccomp.nr : 0;
    const struct signature *signature = &signatures[number];
    struct record head = about(thread, CALLED, 0);
    head.number = thread->call = number;
    thread->detour = NO_DETOUR;
    thread->is_followed = false;
    memcpy(thread->arguments, call->seccomp.args, sizeof thread->arguments);
    bool is_folder;
    int64_t channel;

    switch (signature->reading) {
    case HOLD:
        forget_caller();
        return hold(thread, head);
    case OPEN:
    case OPEN_HOW:
        thread->number = number;
        thread->open_flags = flags_of_open(thread, signature);
        expect_open_event(thread);
        if (permissions < 0 || !ask_about_open(thread, signature, head))
            go_on(thread, 0);
        return;
    case PATHS:
    case REMOVAL:
        if (permissions >= 0)
            return wait_for_turn(thread);
        /* An event's file is named as it is read, so that must be done before a name changes. */
        pass_all_file_events();
        if (signature->source.path >= 0 && !signature->source.may_follow)
            forget_name_of_start();
        if (names_capabilities(thread, signature) || !find_places(thread, signature, &is_folder))
            return hold(thread, head);
        if (signature->reading == REMOVAL && is_folder)
            thread->number = number;
        go_on(thread, 0);
        tell(thread, head, NULL, 0);
        return add_places();
    case WRITE:
    case WRITEV:
    case SENDTO:
    case SENDMSG:
    case SENDMMSG:
    case VMSPLICE:
    case COPY:
        switch (classify_write(thread, signature->reading, &channel)) {
        case ADDRESSED_WRITE:
            return hold(thread, head);
        case FOLLOWED_WRITE:
            return follow_write(thread, channel);
        case REPLYING_WRITE:
            return ask_about_reply(thread, channel);
        case OTHER_WRITE:
            if (!thread->detour && ask_about_modifying(thread, written_descriptor(thread), head))
                return;
        }
        return go_on(thread, 0);
    case SUBMIT:
        return submits_to_channel(thread) ? hold(thread, head) : go_on(thread, 0);
    case MODIFY:
        if (!ask_about_modifying(thread, thread->arguments[signature->target.fd], head))
            go_on(thread, 0);
        return;
    case EXIT_GROUP:
        return thread->pid == first.pid ? leave(thread, number) : go_on(thread, 0);
    default:
        forget_caller();
        return go_on(thread, 0);
    }
}

static void open_ends(struct thread *thread, const struct signature *signature, struct record head)
{
    bool is_folder, has_failed = head.value < 0 && head.value > -ERESTARTSYS && !thread->is_refused;
    if (head.value >= 0 && holds_lone_open(thread, head.value))
        return;
    if (has_failed && !find_places(thread, signature, &is_folder)) {
        end_open(thread);
        hold(thread, head);
    } else {
        if (!has_failed && !thread->goes_straight)
            note_opened_name(thread);
        count_file_events();
        if (head.value >= 0)
            pass_known_open(thread, head.value);
        if (thread->open_flags & O_CREAT) /* The event says whether the file is empty, and so may be new. */
            pass_file_events();
        end_open(thread);
        go_on(thread, 0);
        pass_file_events();
        if (has_failed) {
            thread->arguments[5] = thread->open_flags; /* No open has a sixth argument of its own. */
            tell(thread, head, NULL, 0);
            add_places();
        }
    }
    thread->open_flags = -1;
}

void call_ends(struct thread *thread, int64_t result)
{
    if (thread->number < 0)
        return go_on(thread, 0);
    const struct signature *signature = &signatures[thread->number];
    struct record head = about(thread, RETURNED, result);
    head.number = thread->number;
    thread->number = -1;
    if (end_detour(thread, result))
        return go_on(thread, 0);
    if (thread->hold_result) {
        thread->hold_result = false;
        return hold(thread, head);
    }
    switch (signature->reading) {
    case OPEN:
    case OPEN_HOW:
        return open_ends(thread, signature, head);
    case REMOVAL:
        tell(thread, head, NULL, 0);
        return go_on(thread, 0);
    case EXIT_GROUP:
        return; /* The gate could not be run, so process 1 stays where it is. */
    default:
        if (thread->is_followed)
            pass_write_result(thread, signature->reading, result);
        return go_on(thread, 0);
    }
}
