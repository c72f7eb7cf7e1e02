/* Where a thread's paths start: its root, its working folder, or one of its descriptors.
 *
 * /proc shows them all, but slowly. So those of a thread that is alone are kept for a moment. Only its own calls can
 * change them, and those are trapped.
 */
#include "tracer.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { ROOT, WORKING_FOLDER, DESCRIPTORS, PROCESS, KINDS };

static struct { pid_t thread; int fds[KINDS]; } kept = {0, {-1, -1, -1, -1}};
static struct { ssize_t size; char text[PATH_MAX]; } kept_name; /* Of the working folder, unless its size is 0. */

void forget_starts(void)
{
    for (int *fd = kept.fds; fd < kept.fds + KINDS; *fd++ = -1) {
        if (*fd >= 0)
            close(*fd);
    }
    kept.thread = kept_name.size = 0;
}

void forget_name_of_start(void)
{
    kept_name.size = 0;
}

static bool may_keep(const struct thread *thread)
{
    if (thread->is_alone && thread->id != kept.thread) {
        forget_starts();
        kept.thread = thread->id;
    }
    return thread->is_alone;
}

/* The link under /proc. */
const char *start_of(pid_t thread, const char *path, int at)
{
    static char link[64];
    if (*path == '/' || at == AT_FDCWD)
        snprintf(link, sizeof link, "/proc/%d/%s", thread, *path == '/' ? "root" : "cwd");
    else
        snprintf(link, sizeof link, "/proc/%d/fd/%d", thread, at);
    return link;
}

/* The link to a descriptor, as a folder and a name in it. */
struct link link_to(const struct thread *thread, int fd)
{
    struct link link = {.folder = AT_FDCWD};
    if (may_keep(thread) && kept.fds[DESCRIPTORS] < 0) {
        snprintf(link.name, sizeof link.name, "/proc/%d/fd", thread->id);
        kept.fds[DESCRIPTORS] = open(link.name, O_PATH);
    }
    if (thread->is_alone && kept.fds[DESCRIPTORS] >= 0) {
        link.folder = kept.fds[DESCRIPTORS];
        snprintf(link.name, sizeof link.name, "%d", fd);
    } else {
        snprintf(link.name, sizeof link.name, "/proc/%d/fd/%d", thread->id, fd);
    }
    return link;
}

int copy_descriptor(const struct thread *thread, int fd)
{
    bool keeps = may_keep(thread);
    int process = keeps && kept.fds[PROCESS] >= 0 ? kept.fds[PROCESS] : syscall(SYS_pidfd_open, thread->pid, 0);
    int copy = syscall(SYS_pidfd_getfd, process, fd, 0);
    if (keeps)
        kept.fds[PROCESS] = process;
    else
        close(process);
    return copy;
}

/* Enough to describe the file. Closing a real copy would make FUSE ask its daemon for the file's status again. */
int hold_descriptor(const struct thread *thread, int fd, bool is_fuse)
{
    if (!is_fuse)
        return copy_descriptor(thread, fd);
    struct link link = link_to(thread, fd);
    return openat(link.folder, link.name, O_PATH);
}

/* Gives a descriptor that must be given back before another thread is served, or -1. */
int borrow_start(const struct thread *thread, const char *path, int at)
{
    if (!*path || !may_keep(thread))
        return open(start_of(thread->id, path, at), O_PATH);
    if (*path != '/' && at != AT_FDCWD)
        return copy_descriptor(thread, at);
    int *fd = &kept.fds[*path == '/' ? ROOT : WORKING_FOLDER];
    if (*fd < 0)
        *fd = open(start_of(thread->id, path, at), O_PATH);
    return *fd;
}

static bool is_kept(int start)
{
    return start == kept.fds[ROOT] || start == kept.fds[WORKING_FOLDER];
}

void give_back_start(int start)
{
    if (!is_kept(start))
        close(start);
}

/* Gives a new descriptor, or -1. */
int open_start(const struct thread *thread, const char *path, int at)
{
    int start = borrow_start(thread, path, at);
    return is_kept(start) ? dup(start) : start;
}

/* Of a relative path. Gives the size, or -1. An enforced trial decides on names, and so takes none that was kept. */
ssize_t name_start(const struct thread *thread, int at, char name[PATH_MAX])
{
    if (at != AT_FDCWD) {
        struct link link = link_to(thread, at);
        return readlinkat(link.folder, link.name, name, PATH_MAX);
    }
    if (permissions >= 0 || !may_keep(thread))
        return readlink(start_of(thread->id, "", at), name, PATH_MAX);
    if (kept_name.size <= 0)
        kept_name.size = readlink(start_of(thread->id, "", at), kept_name.text, PATH_MAX);
    if (kept_name.size > 0)
        memcpy(name, kept_name.text, kept_name.size);
    return kept_name.size;
}
