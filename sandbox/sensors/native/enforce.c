/* An enforced trial: each open and each change waits for the watcher's word.
 *
 * An open is asked about by its path, so that one which would make a file can be refused before it does. The kernel
 * then says which file it really found, in a permission event of fanotify. If that is another, it is asked about too.
 *
 * The kernel has no such event for a change, so that is made here (resolve.c). Changes take turns: from the moment
 * that one's paths are followed until it is made, no name in the container can move.
 *
 * Where a grant covers the place that was found (grants.c), all this goes on without the question.
 *
 * On FUSE and NFS, an open that makes a file keeps the folder locked until its event is answered. The loop may be
 * waiting for that very lock, so a second thread answers events too.
 */
#include "tracer.h"

#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/fanotify.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#define MOST_WAITING (1 << 22) /* As many as there can be threads. */
#define WATCHED_BITS (1 << 20)
#define STAND_BY_US 2000
#define STUCK_AFTER_US 5000000

int permissions = -1;
_Atomic int64_t outside_opens;
pthread_mutex_t shared = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;

static pid_t waiting[MOST_WAITING];
static _Atomic uint32_t next_waiting, end_of_waiting;
static struct { pid_t thread; uint64_t ticket; int number, root, count; struct handle handles[2]; } turn;
static struct named_place found[2];
static uint8_t watched[WATCHED_BITS / 8]; /* Files whose writes are asked about, by inode. Some share a bit. */
static _Atomic bool watches_any;

static void *stand_by(void *);

void enforce_with(int group)
{
    pthread_t second;
    struct rlimit files;
    getrlimit(RLIMIT_NOFILE, &files);
    files.rlim_cur = files.rlim_max;
    setrlimit(RLIMIT_NOFILE, &files);
    permissions = group;
    prepare_to_resolve();
    /* Only this thread changes its root. */
    if (pthread_create(&second, NULL, stand_by, NULL) || unshare(CLONE_FS))
        _exit(125);
}

static bool describe_handle(struct named_place *place, const struct handle *handle)
{
    place->place = (struct place){0};
    return *handle->last ? find_in_folder(place, handle->fd, handle->last, false) : describe_file(place, handle->fd);
}

/* Permission events */

static void respond(int event, bool allows)
{
    struct fanotify_response response = {event, allows ? FAN_ALLOW : FAN_DENY};
    if (write(permissions, &response, sizeof response) < 0)
        return; /* Its thread was killed, or has had its answer. */
}

void forget_grant(struct thread *thread)
{
    pthread_mutex_lock(&shared);
    free(thread->granted);
    thread->granted = NULL;
    if (thread->permission > 0)
        answer_permission(thread, false);
    pthread_mutex_unlock(&shared);
}

static bool is_granted(const struct thread *thread, int file)
{
    static struct named_place real;
    const struct named_place *granted = thread->granted;
    struct stat status;
    if (!granted || !describe_file(&real, file) || real.place.path_size != granted->place.path_size ||
        memcmp(real.path, granted->path, real.place.path_size))
        return false;
    if (!granted->place.mode) /* It was to be made, so it can't be a link to an older file. */
        return !fstat(file, &status) && status.st_size == 0 && status.st_nlink == 1;
    return real.place.device == granted->place.device && real.place.inode == granted->place.inode;
}

void wait_for_turn(struct thread *thread)
{
    pthread_mutex_lock(&shared);
    thread->waits_for_turn = true;
    waiting[end_of_waiting % MOST_WAITING] = thread->id;
    end_of_waiting++;
    pthread_mutex_unlock(&shared);
}

static void watch_writes(uint64_t inode)
{
    pthread_mutex_lock(&shared);
    watched[inode % WATCHED_BITS / 8] |= 1 << inode % 8;
    watches_any = true;
    pthread_mutex_unlock(&shared);
}

/* False if there is none. It passes no record on, so either thread can call it. */
bool take_permission_event(void)
{
    struct fanotify_event_metadata event;
    if (read(permissions, &event, sizeof event) < 0 || event.fd < 0)
        return false; /* The kernel refuses an open that it can't report. */
    pthread_mutex_lock(&shared);
    struct thread *thread = thread_of(event.pid);
    outside_opens += !thread;
    if (thread)
        thread->awaits_kernel = false;
    struct stat status;
    if (thread && thread->is_watched && !fstat(event.fd, &status)) /* It may have been made only now. */
        watch_writes(status.st_ino);
    /* With no open under way it is a program's file, and the exec is decided on as a whole. */
    if (!thread || thread->open_flags < 0 || is_granted(thread, event.fd)) {
        respond(event.fd, true);
        close(event.fd);
    } else {
        thread->permission = event.fd;
        thread->goes_straight = false;
        wait_for_turn(thread);
    }
    pthread_mutex_unlock(&shared);
    return true;
}

void answer_permission(struct thread *thread, bool allows)
{
    pthread_mutex_lock(&shared);
    int event = thread->permission;
    thread->permission = 0;
    respond(event, allows);
    close(event);
    pthread_mutex_unlock(&shared);
}

/* The loop still owns the event, and its own answer then comes to nothing. */
static void refuse_if_it_holds_a_lock(const struct thread *thread)
{
    if (thread && thread->permission > 0 && thread->open_flags & O_CREAT)
        respond(thread->permission, false);
}

/* An open that was not granted needs the loop. If turns have stopped, the loop waits for it in turn: refuse it. */
static void *stand_by(void *nothing)
{
    for (uint32_t last_count = 0, stuck_us = 0;; usleep(STAND_BY_US)) {
        while (take_permission_event())
            continue;
        pthread_mutex_lock(&shared);
        stuck_us = next_waiting + end_of_waiting == last_count ? stuck_us + STAND_BY_US : 0;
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

/* Opens */

static bool is_bound_to_fail(mode_t mode, int flags)
{
    bool makes = flags & O_CREAT, writes = flags & (O_ACCMODE | O_TRUNC);
    if (!mode)
        return !makes;
    return (makes && flags & O_EXCL) || S_ISLNK(mode) || (S_ISDIR(mode) ? makes || writes : flags & O_DIRECTORY);
}

/* For a permission event the kernel opens the file for us, which would wake whoever waits at a FIFO. */
static void spare_special_file(const struct handle *handle)
{
    char name[16];
    sprintf(name, "%d", handle->fd);
    int how = FAN_MARK_ADD | FAN_MARK_IGNORED_MASK | FAN_MARK_IGNORED_SURV_MODIFY;
    if (*handle->last)
        fanotify_mark(permissions, how | FAN_MARK_DONT_FOLLOW, FAN_OPEN_PERM, handle->fd, handle->last);
    else
        fanotify_mark(permissions, how, FAN_OPEN_PERM, own_descriptors, name);
}

static bool gives_privilege(const struct thread *thread, const struct signature *signature)
{
    return signature->mode >= 0 && thread->arguments[signature->mode] & (S_ISUID | S_ISGID);
}

/* The watcher learns of such an open from its event, which does not show that a file was made only to be read. */
static bool is_open_granted(const struct thread *thread, const struct signature *signature, int flags)
{
    int access = (flags & O_ACCMODE) == O_WRONLY ? TO_WRITE : flags & (O_ACCMODE | O_TRUNC) ? TO_READ | TO_WRITE : TO_READ;
    if (!found[0].place.mode && (access == TO_READ || gives_privilege(thread, signature)))
        return false;
    return is_granted_ahead(&found[0], access);
}

static bool is_special(mode_t mode)
{
    return S_ISFIFO(mode) || S_ISCHR(mode);
}

/* Most paths lead through no link and not upward, and so can be followed without the thread's root. */
static bool find_plainly(const struct handle *handle, bool follows)
{
    char path[PATH_MAX];
    strcpy(path, handle->written + strspn(handle->written, "/"));
    found[0].place = (struct place){0};
    return find_beneath(&found[0], handle->fd, path, follows) && !is_special(found[0].place.mode);
}

static bool find_in_root(struct handle *handle, const struct thread *thread)
{
    int root = *handle->written == '/' ? dup(handle->fd) : open(start_of(thread->id, "/", AT_FDCWD), O_PATH);
    bool is_found = root >= 0 && !follow_handles(handle, 1, root, thread->inner_pid, false) &&
                    describe_handle(&found[0], handle);
    close(root);
    return is_found;
}

/* False if there is nothing to ask yet. */
bool ask_about_open(struct thread *thread, const struct signature *signature, struct record head)
{
    static struct handle handle;
    int flags = thread->open_flags;
    thread->awaits_kernel = true;
    thread->goes_straight = false;
    if (flags & O_PATH || (flags & O_TMPFILE) == O_TMPFILE)
        return false;
    bool follows = !(flags & O_NOFOLLOW) && (flags & (O_CREAT | O_EXCL)) != (O_CREAT | O_EXCL);
    bool asks = !begin_handle(&handle, thread, signature->target, follows ? TO_FILE : TO_LINK) && *handle.written &&
                ((thread->goes_straight = find_plainly(&handle, follows)) || find_in_root(&handle, thread)) &&
                !found[0].place.lacks_folder && !is_bound_to_fail(found[0].place.mode, flags);
    if (asks && is_special(found[0].place.mode))
        spare_special_file(&handle);
    close(handle.fd);
    if (!asks)
        return false;
    size_t size = sizeof found[0].place + found[0].place.path_size;
    if (!(thread->granted = malloc(size)))
        quit();
    memcpy(thread->granted, &found[0], size);
    if (is_open_granted(thread, signature, flags))
        return false;
    bool is_named = name_as_written(&found[1], thread, signature->target, handle.written);
    head.kind = ASKS_TO_OPEN;
    head.value = flags;
    ask(thread, head, found, 1 + is_named);
    return true;
}

/* For a file that may be read and not written, and is opened for both. Many programs never use the right to write. */
void open_to_read_only(struct thread *thread)
{
    watch_writes(thread->granted->place.inode);
    thread->reads_only = true;
    thread->open_flags &= ~(O_ACCMODE | O_CREAT);
    set_argument(thread->id, signatures[thread->call].flags, thread->open_flags);
}

void end_open(struct thread *thread)
{
    int position = signatures[thread->call].flags;
    if (thread->reads_only) /* A caller may count on its registers being as it left them. */
        set_argument(thread->id, position, thread->arguments[position]);
    if (thread->is_refused)
        set_result(thread->id, -EACCES);
    thread->reads_only = thread->is_watched = thread->is_refused = thread->awaits_kernel = false;
    forget_grant(thread);
}

/* Of a file that is watched, or was opened to read only. The kernel would refuse the latter, but leave no record. */
bool ask_about_modifying(struct thread *thread, int fd, struct record head)
{
    int file = watches_any ? open(start_of(thread->id, "", fd), O_PATH) : -1;
    if (file < 0)
        return false;
    const struct place *place = &found[0].place;
    bool asks = describe_file(&found[0], file) && watched[place->inode % WATCHED_BITS / 8] & 1 << place->inode % 8;
    close(file);
    head.kind = MAY_MODIFY;
    head.value = fd;
    if (asks)
        ask(thread, head, found, 1);
    return asks;
}

/* Changes */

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
    if ((turn.root = read_caller(thread->id, signature->only_makes && !is_link)) < 0)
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
    return error;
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
            return answer_permission(thread, false);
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
    int64_t result = perform(thread, turn.number, &signatures[turn.number], turn.handles, turn.root);
    skip_call(thread->id, result);
    end_turn();
    return result;
}
