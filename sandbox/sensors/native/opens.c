/* An enforced trial's opens, each of which waits for the watcher's word.
 *
 * An open is asked about by its path, so that one which would make a file can be refused before it does. Where a grant
 * covers that place (grants.c), it goes on without the question. The kernel then says which file it really found: in a
 * permission event of fanotify or, for a lone open (lone_opens.c), by the descriptor. If that is another file, it is
 * asked about too.
 */
#include "tracer.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/fanotify.h>
#include <sys/stat.h>
#include <unistd.h>

#define WATCHED_BITS (1 << 20)

int permissions = -1;
_Atomic int64_t outside_opens;
pthread_mutex_t shared = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;

static struct named_place found[2];
static uint8_t watched[WATCHED_BITS / 8]; /* Files whose writes are asked about, by inode. Some share a bit. */
static _Atomic bool watches_any;

/* Permission events */

static void respond(int event, bool allows)
{
    struct fanotify_response response = {event, allows ? FAN_ALLOW : FAN_DENY};
    if (write(permissions, &response, sizeof response) < 0)
        return; /* Its thread was killed, or has had its answer. */
}

static void answer_permission(struct thread *thread, bool allows)
{
    pthread_mutex_lock(&shared);
    int event = thread->permission;
    thread->permission = 0;
    respond(event, allows);
    close(event);
    pthread_mutex_unlock(&shared);
}

void forget_grant(struct thread *thread)
{
    pthread_mutex_lock(&shared);
    free(thread->granted);
    thread->granted = NULL;
    thread->is_confirmed = false;
    uncount_open(thread);
    if (thread->permission > 0)
        answer_permission(thread, false);
    pthread_mutex_unlock(&shared);
}

static bool is_same_file(const struct place *one, const struct place *other)
{
    return one->device == other->device && one->inode == other->inode && one->mount == other->mount;
}

/* Whether the kernel has found the file that was granted. If so, that is described anew. */
static bool confirm(struct thread *thread, int file)
{
    static struct named_place real;
    struct named_place *granted = thread->granted;
    struct stat status;
    thread->is_confirmed = false;
    if (!granted || !describe_file(&real, file) || real.place.path_size != granted->place.path_size ||
        memcmp(real.path, granted->path, real.place.path_size))
        return false;
    if (granted->place.mode)
        thread->is_confirmed = is_same_file(&real.place, &granted->place);
    else /* It was to be made, so it can't be a link to an older file. */
        thread->is_confirmed = !fstat(file, &status) && status.st_size == 0 && status.st_nlink == 1;
    if (thread->is_confirmed)
        granted->place = real.place;
    return thread->is_confirmed;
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
        thread->awaits_kernel = thread->is_lone = false;
    struct stat status;
    if (thread && thread->is_watched && !fstat(event.fd, &status)) /* It may have been made only now. */
        watch_writes(status.st_ino);
    /* With no open under way it is a program's file, and the exec is decided on as a whole. */
    if (!thread || thread->open_flags < 0 || confirm(thread, event.fd)) {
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

/* A descriptor that has been returned can't be taken back, so its process must not go on. */
void decide_open(struct thread *thread, bool allows)
{
    answer_permission(thread, allows);
    if (!thread->has_opened)
        return;
    thread->has_opened = false;
    thread->open_flags = -1;
    if (allows)
        go_on(thread, 0);
    else
        kill(thread->pid, SIGKILL);
}

/* The loop still owns the event, and its own answer then comes to nothing. */
void refuse_if_it_holds_a_lock(const struct thread *thread)
{
    if (thread && thread->permission > 0 && thread->open_flags & O_CREAT)
        respond(thread->permission, false);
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

bool gives_privilege(const struct thread *thread, const struct signature *signature)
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
static bool find_plainly(const struct handle *handle, int flags, bool follows)
{
    char path[PATH_MAX];
    strcpy(path, handle->written + strspn(handle->written, "/"));
    size_t size = strlen(path);
    if (flags & O_DIRECTORY && size && path[size - 1] == '/') { /* The slash then only makes it follow a link. */
        path[size - 1] = 0;
        follows = true;
    }
    found[0].place = (struct place){0};
    return find_beneath(&found[0], handle->fd, path, follows) && !is_special(found[0].place.mode);
}

static bool find_in_root(struct handle *handle, const struct thread *thread)
{
    int root = *handle->written == '/' ? dup(handle->fd) : open_start(thread, "/", AT_FDCWD);
    bool is_found = root >= 0 && !follow_handles(handle, 1, root, thread->inner_pid, false) &&
                    describe_handle(&found[0], handle);
    close(root);
    return is_found;
}

/* Finds the file that the open will find, and keeps it as `granted`. False if it should find none. */
static bool foresee_open(struct thread *thread, const struct signature *signature, struct handle *handle)
{
    int flags = thread->open_flags;
    thread->goes_straight = false;
    if (flags & O_PATH || (flags & O_TMPFILE) == O_TMPFILE)
        return false;
    bool follows = !(flags & O_NOFOLLOW) && (flags & (O_CREAT | O_EXCL)) != (O_CREAT | O_EXCL);
    bool finds = !begin_handle(handle, thread, signature->target, follows ? TO_FILE : TO_LINK) && *handle->written &&
                 ((thread->goes_straight = find_plainly(handle, flags, follows)) || find_in_root(handle, thread)) &&
                 !found[0].place.lacks_folder && !is_bound_to_fail(found[0].place.mode, flags);
    if (finds && is_special(found[0].place.mode))
        spare_special_file(handle);
    close(handle->fd);
    if (!finds)
        return false;
    size_t size = sizeof found[0].place + found[0].place.path_size;
    if (!(thread->granted = malloc(size)))
        quit();
    memcpy(thread->granted, &found[0], size);
    return true;
}

/* False if there is nothing to ask yet. */
bool ask_about_open(struct thread *thread, const struct signature *signature, struct record head)
{
    static struct handle handle;
    bool asks = foresee_open(thread, signature, &handle) && !is_open_granted(thread, signature, thread->open_flags);
    count_open(thread, !asks && thread->goes_straight ? &found[0].place : NULL);
    if (!asks)
        return false;
    bool is_named = name_as_written(&found[1], thread, signature->target, handle.written);
    head.kind = ASKS_TO_OPEN;
    head.value = thread->open_flags;
    ask(thread, head, found, 1 + is_named);
    return true;
}

/* An older file is known by its inode, since it may have been renamed once it was open. */
static bool needs_no_question(struct thread *thread, int file)
{
    struct place real;
    const struct named_place *granted = thread->granted;
    if (!describe(&real, file, ""))
        return false;
    pthread_mutex_lock(&shared);
    thread->is_confirmed = granted && ((granted->place.mode && is_same_file(&real, &granted->place)) ||
                                       confirm(thread, file));
    pthread_mutex_unlock(&shared);
    return thread->is_confirmed || !is_on_marked_mount(&real);
}

/* For an open that has succeeded. True if it was lone and has found another file, which is then asked about. */
bool holds_lone_open(struct thread *thread, int result)
{
    if (!thread->is_lone)
        return false;
    int file = hold_returned(thread, result);
    if (file < 0) { /* It is being killed, or nobody can say what it has. */
        kill(thread->pid, SIGKILL);
        return true;
    }
    if (needs_no_question(thread, file)) {
        close(file);
        return false;
    }
    pass_all_file_events();
    end_open(thread);
    thread->permission = file;
    thread->has_opened = true;
    wait_for_turn(thread);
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
