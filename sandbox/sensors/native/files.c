/* Files as the kernel names them: those of fanotify's events, and those that a stopped call's paths lead to. */
#include "tracer.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/magic.h>
#include <linux/openat2.h>
#include <stdio.h>
#include <string.h>
#include <sys/fanotify.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#define PAGE 4096
#define KNOWN_DEVICES 31
#define USUAL_PATH 256

static struct group { int fd, waiting; } groups[2];
static int64_t queue_limit;
int own_descriptors;
static struct named_place places[2];
static int place_count;
static struct { pid_t thread; struct named_place found; } opened;

/* An empty name means the descriptor itself. */
static bool describe(struct place *place, int at, const char *name)
{
    struct statx status;
    int flags = AT_EMPTY_PATH | AT_SYMLINK_NOFOLLOW | AT_STATX_DONT_SYNC;
    if (statx(at, name, flags, STATX_BASIC_STATS | STATX_MNT_ID, &status))
        return false;
    place->device = makedev(status.stx_dev_major, status.stx_dev_minor);
    place->inode = status.stx_ino;
    place->mount = status.stx_mnt_id;
    place->ctime_ns = status.stx_ctime.tv_sec * 1000000000 + status.stx_ctime.tv_nsec;
    place->mode = status.stx_mode;
    place->uid = status.stx_uid;
    place->gid = status.stx_gid;
    return true;
}

/* The path of `fd` inside the container, and then `rest`. */
static bool name(struct named_place *found, int fd, const char *rest)
{
    char number[16];
    snprintf(number, sizeof number, "%d", fd);
    ssize_t size = readlinkat(own_descriptors, number, found->path, PATH_MAX);
    if (size < 0)
        return false;
    if (*rest)
        size += sprintf(found->path + size, size == 1 ? "%s" : "/%s", rest);
    found->place.path_size = size;
    return true;
}

bool describe_file(struct named_place *found, int fd)
{
    return describe(&found->place, fd, "") && name(found, fd, "");
}

void add_place(const struct named_place *found)
{
    add_to_body(found, sizeof found->place + found->place.path_size);
}

/* fanotify */

void watch_files(int stored, int kernel_views, int64_t most_waiting)
{
    groups[0].fd = stored;
    groups[1].fd = kernel_views;
    queue_limit = most_waiting;
    own_descriptors = open("/proc/self/fd", O_PATH);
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

static bool is_on_fuse(int file, uint64_t device)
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

/* Reads a single event. A read of several would silently drop each one whose file can't be opened. */
static int pass_file_event(int group)
{
    static struct named_place found;
    struct fanotify_event_metadata event;
    if (read(group, &event, sizeof event) < 0)
        return errno;
    if (event.fd < 0)
        return EOVERFLOW;
    int error = describe_file(&found, event.fd) ? 0 : errno;
    if (is_on_fuse(event.fd, found.place.device))
        note_other_process();
    close(event.fd);
    if (error)
        return error;
    add_record((struct record){
        .kind = FILE_EVENT,
        .thread = event.pid,
        .pid = pid_of(event.pid),
        .number = event.mask,
        .value = open_flags_of(event.pid),
    });
    add_place(&found);
    size_t size = found.place.path_size;
    const struct named_place *written = event.mask & FAN_OPEN ? opened_name(event.pid) : NULL;
    if (written && (size != written->place.path_size || memcmp(found.path, written->path, size)))
        add_place(written);
    return 0;
}

/* Those that were counted. A file under /proc can't be opened once its process is gone, which is no loss. */
void pass_file_events(void)
{
    for (struct group *group = groups; group < groups + 2; group++) {
        for (; group->waiting > 0; group->waiting--) {
            int error = pass_file_event(group->fd);
            if (error && group == groups)
                add_record((struct record){.kind = FILE_LOST, .value = error});
        }
    }
    opened.thread = 0;
}

void pass_all_file_events(void)
{
    count_file_events();
    pass_file_events();
}

/* A call's paths */

bool read_path(pid_t thread, uint64_t address, char path[PATH_MAX])
{
    for (size_t done = 0; done < PATH_MAX;) {
        size_t size = PAGE - (address + done) % PAGE;
        size_t most = done ? PATH_MAX - done : USUAL_PATH;
        size = size < most ? size : most;
        if (!read_memory(thread, address + done, path + done, size))
            return false;
        if (memchr(path + done, 0, size))
            return true;
        done += size;
    }
    return false;
}

/* The link under /proc to where a path starts. */
const char *start_of(pid_t thread, const char *path, int at)
{
    static char link[64];
    if (*path == '/' || at == AT_FDCWD)
        snprintf(link, sizeof link, "/proc/%d/%s", thread, *path == '/' ? "root" : "cwd");
    else
        snprintf(link, sizeof link, "/proc/%d/fd/%d", thread, at);
    return link;
}

int descriptor_in(const struct thread *thread, struct path_argument argument)
{
    return argument.fd < 0 ? AT_FDCWD : (int)thread->arguments[argument.fd];
}

/* The path from the root, with no link followed. */
bool name_as_written(struct named_place *found, const struct thread *thread, struct path_argument argument,
                     const char *path)
{
    const char *start = start_of(thread->id, path, descriptor_in(thread, argument));
    ssize_t size = *path == '/' ? 0 : readlink(start, found->path, PATH_MAX);
    if (size >= 0)
        found->place.path_size = size + sprintf(found->path + size, size > 1 ? "/%s" : "%s", path);
    return size >= 0;
}

/* For the event of an open that has just returned, which is read only once its thread has gone on. */
void note_opened_name(const struct thread *thread)
{
    if (find_opened_name(&opened.found, thread))
        opened.thread = thread->id;
}

bool find_in_folder(struct named_place *found, int folder, const char *last, bool may_follow)
{
    if (!describe(&found->place, folder, last)) {
        if (errno != ENOENT || !describe(&found->place, folder, ""))
            return false;
        found->place.mode = 0;
    }
    return !(may_follow && S_ISLNK(found->place.mode)) && name(found, folder, last);
}

/* Fails where the way leads through a link or upward, which only the container's own root gives a meaning. */
bool find_beneath(struct named_place *found, int start, char *path, bool may_follow)
{
    char *slash = strrchr(path, '/'), *last = slash ? slash + 1 : path;
    if (!*last || !strcmp(last, ".") || !strcmp(last, ".."))
        return false;
    if (!slash)
        return find_in_folder(found, start, last, may_follow);

    struct open_how how = {.flags = O_PATH | O_DIRECTORY, .resolve = RESOLVE_NO_SYMLINKS | RESOLVE_BENEATH};
    *slash = 0;
    int folder = syscall(SYS_openat2, start, path, &how, sizeof how);
    *slash = '/';
    if (folder < 0) {
        found->place.lacks_folder = true;
        return (errno == ENOENT || errno == ENOTDIR) && name(found, start, path);
    }
    bool is_found = find_in_folder(found, folder, last, may_follow);
    close(folder);
    return is_found;
}

static bool find_place(struct named_place *found, const struct thread *thread, struct path_argument argument)
{
    char path[PATH_MAX];
    uint64_t address = argument.path < 0 ? 0 : thread->arguments[argument.path];
    int at = descriptor_in(thread, argument);
    path[0] = 0;
    if ((address && !read_path(thread->id, address, path)) || (!*path && at == AT_FDCWD))
        return false;
    int start = open(start_of(thread->id, path, at), O_PATH);
    if (start < 0)
        return false;
    found->place = (struct place){0};
    bool is_found = *path ? find_beneath(found, start, path + strspn(path, "/"), argument.may_follow)
                          : describe_file(found, start);
    close(start);
    return is_found;
}

bool find_places(const struct thread *thread, const struct signature *signature, bool *is_folder)
{
    place_count = signature->source.path < 0 ? 1 : 2;
    bool are_found = find_place(&places[0], thread, signature->target) &&
                     (place_count == 1 || find_place(&places[1], thread, signature->source));
    *is_folder = S_ISDIR(places[0].place.mode);
    return are_found;
}

/* Those that were last found. */
void add_places(void)
{
    for (int index = 0; index < place_count; index++)
        add_place(&places[index]);
}
