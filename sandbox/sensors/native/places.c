/* Files as the kernel names them: that of a descriptor, and those that a stopped call's paths lead to. */
#include "tracer.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/openat2.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#define PAGE 4096
#define USUAL_PATH 256
#define HELD_LINKS 128
#define DELETED " (deleted)"

int own_descriptors;
static struct named_place places[2];
static int place_count;

/* An empty name means the descriptor itself. */
bool describe(struct place *place, int at, const char *name)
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
    place->is_empty = !status.stx_size;
    return true;
}

/* The kernel adds a word to its path, but a real name can end so too. */
static bool is_deleted_folder(int fd, const char *path, size_t size)
{
    char way[PATH_MAX + 4];
    struct place own, named;
    if (size < sizeof DELETED || memcmp(path + size - strlen(DELETED), DELETED, strlen(DELETED)))
        return false;
    const char *slash = memrchr(path, '/', size) ?: path;
    sprintf(way, "..%.*s", (int)(path + size - slash), slash);
    return describe(&own, fd, "") && !(describe(&named, fd, way) && named.inode == own.inode);
}

/* A link under /proc/self/fd stands for a number, whichever file has that. So it is looked up once, and held. */
static ssize_t read_own_link(int fd, char path[PATH_MAX])
{
    static _Atomic int links[HELD_LINKS];
    if (fd < HELD_LINKS && links[fd] > 0)
        return readlinkat(links[fd], "", path, PATH_MAX);
    char number[16];
    snprintf(number, sizeof number, "%d", fd);
    if (fd < HELD_LINKS) {
        int link = openat(own_descriptors, number, O_PATH | O_NOFOLLOW);
        links[fd] = fcntl(link, F_DUPFD, HELD_LINKS);
        close(link);
    }
    return readlinkat(own_descriptors, number, path, PATH_MAX);
}

/* The path of `fd` inside the container, and then `rest`. */
static bool name(struct named_place *found, int fd, const char *rest)
{
    ssize_t size = read_own_link(fd, found->path);
    if (size < 0)
        return false;
    if (*rest && is_deleted_folder(fd, found->path, size)) {
        size -= strlen(DELETED);
        found->place.lacks_folder = true;
    }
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

int descriptor_in(const struct thread *thread, struct path_argument argument)
{
    return argument.fd < 0 ? AT_FDCWD : (int)thread->arguments[argument.fd];
}

/* The path from the root, with no link followed. */
bool name_as_written(struct named_place *found, const struct thread *thread, struct path_argument argument,
                     const char *path)
{
    ssize_t size = *path == '/' ? 0 : name_start(thread, descriptor_in(thread, argument), found->path);
    if (size >= 0)
        found->place.path_size = size + sprintf(found->path + size, size > 1 ? "/%s" : "%s", path);
    return size >= 0;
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
int open_beneath(int start, const char *folder)
{
    struct open_how how = {.flags = O_PATH | O_DIRECTORY, .resolve = RESOLVE_NO_SYMLINKS | RESOLVE_BENEATH};
    return syscall(SYS_openat2, start, folder, &how, sizeof how);
}

bool find_beneath(struct named_place *found, int start, char *path, bool may_follow)
{
    char *slash = strrchr(path, '/'), *last = slash ? slash + 1 : path;
    if (!*last || !strcmp(last, ".") || !strcmp(last, ".."))
        return false;
    if (!slash)
        return find_in_folder(found, start, last, may_follow);

    *slash = 0;
    int folder = open_beneath(start, path);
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
    int start = borrow_start(thread, path, at);
    if (start < 0)
        return false;
    found->place = (struct place){0};
    bool is_found = *path ? find_beneath(found, start, path + strspn(path, "/"), argument.may_follow)
                          : describe_file(found, start);
    give_back_start(start);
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
