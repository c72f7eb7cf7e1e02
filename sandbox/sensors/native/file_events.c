/* fanotify's events, each passed on with its file.
 *
 * The kernel opens that file for whoever reads the event, and on FUSE that is a round trip to the daemon. So where an
 * open's file is already known from the kernel, its event is only taken off the queue.
 */
#include "tracer.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <string.h>
#include <sys/fanotify.h>
#include <sys/ioctl.h>
#include <sys/resource.h>
#include <sys/statfs.h>
#include <unistd.h>

#define KNOWN_DEVICES 31

static struct group { int fd, waiting; } groups[2]; /* For stored files, and for the kernel's views. */
static int64_t queue_limit;
static struct rlimit open_files;
static struct { pid_t thread; struct named_place found; } opened;
pthread_mutex_t needs_room = PTHREAD_MUTEX_INITIALIZER;

void watch_files(int stored, int kernel_views, int64_t most_waiting)
{
    groups[0].fd = stored;
    groups[1].fd = kernel_views;
    queue_limit = most_waiting;
    own_descriptors = open("/proc/self/fd", O_PATH);
    getrlimit(RLIMIT_NOFILE, &open_files);
    open_files.rlim_cur = open_files.rlim_max;
    setrlimit(RLIMIT_NOFILE, &open_files);
}

void stop_watching_files(void)
{
    for (struct group *group = groups; group < groups + 2; group++) {
        close(group->fd);
        group->fd = -1;
    }
}

/* Notes how many events are waiting now, so that a thread can go on while they are read. */
void count_file_events(void)
{
    for (struct group *group = groups; group < groups + 2 && group->fd >= 0; group++) {
        int bytes = 0;
        if (ioctl(group->fd, FIONREAD, &bytes))
            add_record((struct record){.kind = FILE_LOST, .value = errno});
        group->waiting = bytes / FAN_EVENT_METADATA_LEN;
        if (group->waiting > queue_limit)
            add_record((struct record){.kind = OVERFLOWED, .value = group->waiting});
    }
}

bool is_on_fuse(int file, uint64_t device)
{
    static struct file_system { uint64_t device; bool is_fuse; } known[KNOWN_DEVICES];
    struct file_system *each = &known[device % KNOWN_DEVICES];
    struct statfs status;
    if (each->device != device)
        *each = (struct file_system){device, !fstatfs(file, &status) && status.f_type == FUSE_SUPER_MAGIC};
    return each->is_fuse;
}

/* A plain name that may be no link is the file's own. */
static bool find_opened_name(struct named_place *found, const struct thread *thread)
{
    char path[PATH_MAX];
    struct path_argument argument = signatures[thread->call].target;
    bool follows = !(thread->open_flags & O_NOFOLLOW) && ~thread->open_flags & (O_CREAT | O_EXCL);
    return read_path(thread->id, thread->arguments[argument.path], path) && (follows || strchr(path, '/')) &&
           name_as_written(found, thread, argument, path);
}

/* For the event of an open that has just returned, which is read only once its thread has gone on. */
void note_opened_name(const struct thread *thread)
{
    if (find_opened_name(&opened.found, thread))
        opened.thread = thread->id;
}

/* The path that a thread's latest open was given. Its event can be read before the open has returned. */
static const struct named_place *opened_name(pid_t id)
{
    static struct named_place found;
    const struct thread *thread = thread_of(id);
    if (id == opened.thread)
        return &opened.found;
    bool is_opening = thread && thread->open_flags >= 0 && thread->number >= 0;
    return is_opening && find_opened_name(&found, thread) ? &found : NULL;
}

static void add_file_event(pid_t thread, uint64_t mask, const struct named_place *file)
{
    add_record((struct record){
        .kind = FILE_EVENT, .thread = thread, .pid = pid_of(thread), .number = mask, .value = open_flags_of(thread)});
    add_place(file);
    size_t size = file->place.path_size;
    const struct named_place *written = mask & FAN_OPEN ? opened_name(thread) : NULL;
    if (written && (size != written->place.path_size || memcmp(file->path, written->path, size)))
        add_place(written);
}

/* Reads a single event. A read of several would silently drop each one whose file can't be opened. */
static int pass_file_event(const struct group *group)
{
    static struct named_place found;
    struct fanotify_event_metadata event;
    if (read(group->fd, &event, sizeof event) < 0)
        return errno;
    if (event.fd < 0)
        return EOVERFLOW;
    int error = describe_file(&found, event.fd) ? 0 : errno;
    bool is_fuse = is_on_fuse(event.fd, found.place.device);
    close(event.fd);
    if (error)
        return error;
    struct thread *opener = event.mask & FAN_OPEN && group == groups ? thread_of(event.pid) : NULL;
    if (opener) {
        opener->awaits_event = false;
        opener->fuse_mount = is_fuse ? found.place.mount : opener->fuse_mount;
    }
    add_file_event(event.pid, event.mask, &found);
    return 0;
}

/* Of those that were counted. A file under /proc can't be opened once its process is gone, which is no loss. */
static void pass_until(struct group *group, int left)
{
    for (; group->waiting > left; group->waiting--) {
        int error = pass_file_event(group);
        if (error && group == groups)
            add_record((struct record){.kind = FILE_LOST, .value = error});
    }
}

void pass_file_events(void)
{
    pass_until(&groups[0], 0);
    pass_until(&groups[1], 0);
    opened.thread = 0;
}

void pass_all_file_events(void)
{
    count_file_events();
    pass_file_events();
}

/* An open whose file is known */

/* It makes an event, which says that the file was opened and no more. The flags of openat2 are in memory, and so can't
 * be relied on. */
bool only_opens(const struct thread *thread)
{
    int flags = thread->open_flags;
    return signatures[thread->call].reading == OPEN && !(flags & O_PATH) &&
           (!(flags & O_TRUNC) || (flags & O_CREAT && flags & O_EXCL));
}

/* No earlier event of the thread's may still wait, since the kernel would merge the two. */
void expect_open_event(struct thread *thread)
{
    bool may_read_fuse = thread->fuse_mount && thread->is_alone && (thread->open_flags & O_ACCMODE) == O_RDONLY;
    thread->awaits_event = false;
    if (only_opens(thread) && (permissions >= 0 || may_read_fuse)) {
        pass_all_file_events();
        thread->awaits_event = true;
    }
}

/* From its permission event, or from the descriptor that it returned, which no other thread can have replaced. Either
 * way the file is on a mount that is marked, so the open has made an event. */
static const struct named_place *known_file(struct thread *thread, int result)
{
    static struct named_place found;
    if (permissions >= 0)
        return thread->is_confirmed ? thread->granted : NULL;
    int file = hold_descriptor(thread, result, true);
    bool is_known = file >= 0 && describe_file(&found, file) && found.place.mount == thread->fuse_mount;
    close(file);
    if (!is_known)
        thread->fuse_mount = 0;
    return is_known ? &found : NULL;
}

/* The kernel drops the event of a reader that has no room for a descriptor. */
static bool drop_event(struct group *group)
{
    struct fanotify_event_metadata event;
    if (pthread_mutex_trylock(&needs_room))
        return false;
    bool has_no_room = !setrlimit(RLIMIT_NOFILE, &(struct rlimit){0, open_files.rlim_max});
    if (has_no_room && (read(group->fd, &event, sizeof event) >= 0 || errno != EMFILE))
        add_record((struct record){.kind = FILE_LOST, .value = EIO});
    setrlimit(RLIMIT_NOFILE, &open_files);
    pthread_mutex_unlock(&needs_room);
    group->waiting -= has_no_room;
    return has_no_room;
}

/* For an open that has succeeded, once the events are counted. If its own is none of the others, it is the last. */
void pass_known_open(struct thread *thread, int result)
{
    const struct named_place *file = thread->awaits_event ? known_file(thread, result) : NULL;
    if (!file)
        return;
    pass_until(groups, 1);
    if (thread->awaits_event && groups->waiting && drop_event(groups))
        add_file_event(thread->id, FAN_OPEN, file);
}
