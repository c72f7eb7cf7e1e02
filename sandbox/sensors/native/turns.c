/* An enforced trial's changes, each of which waits for the watcher's word unless a grant covers it (grants.c).
 *
 * The kernel has no permission event for a change, so it is made here (resolve.c). Changes take turns: from the moment
 * that one's paths are followed until it is made, no name in the container can move. An open that has found another
 * file than was foreseen takes a turn too.
 *
 * On FUSE and NFS, an open that makes a file keeps the folder locked until its event is answered. The loop may be
 * waiting for that very lock, so a second thread answers events too.
 */
#include "tracer.h"

#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <sys/stat.h>
#include <unistd.h>

#define MOST_WAITING (1 << 22) /* As many as there can be threads. */
#define STAND_BY_US 2000
#define IDLE_US 20000
#define STUCK_AFTER_US 5000000

static pid_t waiting[MOST_WAITING];
static _Atomic uint32_t next_waiting, end_of_waiting;
static struct { pid_t thread; uint64_t ticket; int number, root, count; struct handle handles[2]; } turn;
static struct named_place found[2];

void wait_for_turn(struct thread *thread)
{
    pthread_mutex_lock(&shared);
    thread->waits_for_turn = true;
    waiting[end_of_waiting % MOST_WAITING] = thread->id;
    end_of_waiting++;
    pthread_mutex_unlock(&shared);
}

/* An open that was not granted needs the loop. If turns have stopped, the loop waits for it in turn: refuse it. */
static void *stand_by(void *nothing)
{
    for (uint32_t last_count = 0, last_stops = 0, stuck_us = 0;;) {
        uint32_t pause_us = stop_count == last_stops ? IDLE_US : STAND_BY_US;
        last_stops = stop_count;
        usleep(pause_us);
        pthread_mutex_lock(&needs_room);
        while (take_permission_event())
            continue;
        pthread_mutex_unlock(&needs_room);
        pthread_mutex_lock(&shared);
        stuck_us = next_waiting + end_of_waiting == last_count ? stuck_us + pause_us : 0;
        last_count = next_waiting + end_of_waiting;
        if (stuck_us > STUCK_AFTER_US) {
            stuck_us = 0;
            for (uint32_t index = next_waiting - 1; index != end_of_waiting; index++)
                refuse_if_it_holds_a_lock(thread_of(waiting[index % MOST_WAITING]));
        }
        pthread_mutex_unlock(&shared);
    }
    return nothing;
}

void enforce_with(int group)
{
    pthread_t second;
    permissions = group;
    prepare_to_resolve();
    /* Only this thread changes its root. */
    if (pthread_create(&second, NULL, stand_by, NULL) || unshare(CLONE_FS))
        _exit(125);
}

static void end_turn(void)
{
    for (int index = 0; index < turn.count; index++)
        close(turn.handles[index].fd);
    turn.count = turn.thread = 0;
}

static int follow_paths(const struct thread *thread, const struct signature *signature)
{
    int flags = signature->flags < 0 ? 0 : thread->arguments[signature->flags];
    bool is_link = signature->source.may_follow, follows = signature->target.may_follow && !(flags & AT_SYMLINK_NOFOLLOW);
    enum way ways[2] = {signature->takes_name ? TO_NAME : follows ? TO_FILE : TO_LINK,
                        !is_link ? TO_NAME : flags & AT_SYMLINK_FOLLOW ? TO_FILE : TO_LINK};
    struct path_argument arguments[2] = {signature->target, signature->source};
    if ((turn.root = read_caller(thread->id, false)) < 0)
        return ESRCH;
    for (int index = 0; index < (signature->source.path < 0 ? 1 : 2); index++) {
        struct handle *handle = &turn.handles[turn.count++];
        int error = begin_handle(handle, thread, arguments[index], ways[index]);
        bool may_be_empty = ways[index] != TO_NAME && (!handle->has_path || flags & AT_EMPTY_PATH);
        if (error || !(*handle->written || may_be_empty))
            return error ? error : ENOENT;
    }
    int error = follow_handles(turn.handles, turn.count, turn.root, thread->inner_pid, true);
    for (int index = 0; index < turn.count && !error; index++)
        error = describe_handle(&found[index], &turn.handles[index]) ? 0 : errno;
    bool needs_umask = !error && signature->only_makes && !is_link && !found[0].place.mode;
    return needs_umask && (turn.root = read_caller(thread->id, true)) < 0 ? ESRCH : error;
}

/* The kernel makes, moves and removes nothing by the names "." and "..", and makes no name that is taken. */
static bool takes_no_effect(const struct signature *signature)
{
    for (const struct handle *handle = turn.handles; handle < turn.handles + turn.count; handle++) {
        if (handle->way == TO_NAME && names_folder_itself(handle))
            return true;
    }
    return signature->only_makes && found[0].place.mode && turn.count == 1;
}

/* What a folder holds goes with it. So only its removal is covered, for which it must be empty. */
static bool is_change_granted(const struct thread *thread, const struct signature *signature)
{
    for (const struct named_place *each = found; each < found + turn.count; each++) {
        if ((S_ISDIR(each->place.mode) && signature->reading != REMOVAL) || !is_granted_ahead(each, TO_READ | TO_WRITE))
            return false;
    }
    if (turn.count == 2 && S_ISLNK(found[1].place.mode)) /* It can give a whole folder another path. */
        return false;
    return signature->is_grantable && !gives_privilege(thread, signature);
}

static void begin_turn(struct thread *thread)
{
    const struct signature *signature = &signatures[thread->call];
    struct record head = about(thread, ASKS_TO_CHANGE, 0);
    head.number = turn.number = thread->call;
    pass_all_file_events();
    if (thread->permission > 0) {
        found[0].place = (struct place){0};
        if (!describe_file(&found[0], thread->permission))
            return decide_open(thread, false);
        head.kind = KERNEL_ASKS;
        head.value = thread->open_flags;
        ask(thread, head, found, 1);
    } else if ((head.value = -follow_paths(thread, signature))) {
        end_turn();
        head.kind = CHANGE_FAILS;
        return ask(thread, head, NULL, 0);
    } else if (takes_no_effect(signature)) {
        make_change(thread);
        return go_on(thread, 0);
    } else if (is_change_granted(thread, signature)) {
        int count = turn.count;
        head.value = make_change(thread);
        tell(thread, head, found, count);
        return go_on(thread, 0);
    } else {
        ask(thread, head, found, turn.count);
    }
    turn.thread = thread->id;
    turn.ticket = thread->ticket;
}

/* A turn is over once its thread has had its answer, or was killed. */
void serve_turns(void)
{
    struct thread *thread = turn.thread ? thread_of(turn.thread) : NULL;
    if (thread && thread->ticket == turn.ticket)
        return;
    if (turn.thread)
        end_turn();
    while (!turn.thread && next_waiting != end_of_waiting) {
        thread = thread_of(waiting[next_waiting++ % MOST_WAITING]);
        if (thread && thread->waits_for_turn) {
            thread->waits_for_turn = false;
            begin_turn(thread);
        }
    }
}

/* Gives the result. */
int64_t make_change(struct thread *thread)
{
    unmute_mounts();
    int64_t result = perform(thread, turn.number, &signatures[turn.number], turn.handles, turn.root);
    skip_call(thread->id, result);
    end_turn();
    return result;
}
