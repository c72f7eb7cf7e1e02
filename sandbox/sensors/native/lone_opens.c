/* Opens of an enforced trial that need no permission event, which would be their third stop.
 *
 * A *lone open* is the only one under way, and truncates nothing. Its thread is alone, and stops when the open returns.
 * So nobody can use the descriptor until the tracer has seen which file the kernel really found. For such an open, the
 * file's mount is *muted*: it makes no permission events. Any other open ends that before it goes on.
 *
 * So does a change that is made meanwhile. A lone open therefore finds another file than was granted only if its path
 * was changed from outside its process.
 */
#include "tracer.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/fanotify.h>
#include <unistd.h>

static struct mount { int fd; uint64_t id; bool is_fuse, is_muted; } *mounts;
static int mount_count, opens_under_way;

/* Those on which the group has its marks. Before the agent can move them. */
void hold_mounts(char **paths, int count)
{
    static struct named_place found;
    if (!(mounts = calloc(count, sizeof *mounts)))
        _exit(125);
    for (; mount_count < count; mount_count++) {
        int fd = open(paths[mount_count], O_PATH);
        if (fd < 0 || !describe_file(&found, fd))
            _exit(125);
        mounts[mount_count] = (struct mount){fd, found.place.mount, is_on_fuse(fd, found.place.device), false};
    }
}

static struct mount *mount_of(const struct place *place)
{
    for (struct mount *mount = mounts; mount < mounts + mount_count; mount++) {
        if (mount->id == place->mount)
            return mount;
    }
    return NULL;
}

bool is_on_marked_mount(const struct place *place)
{
    return mount_of(place);
}

/* The file that a lone open has returned, or -1. */
int hold_returned(const struct thread *thread, int fd)
{
    const struct mount *mount = thread->granted ? mount_of(&thread->granted->place) : NULL;
    return hold_descriptor(thread, fd, mount && mount->is_fuse);
}

static void set_muted(struct mount *mount, bool is_muted)
{
    char name[16];
    if (mount->is_muted == is_muted)
        return;
    sprintf(name, "%d", mount->fd);
    int how = FAN_MARK_MOUNT | (is_muted ? FAN_MARK_REMOVE : FAN_MARK_ADD);
    if (fanotify_mark(permissions, how, FAN_OPEN_PERM | (is_muted ? 0 : FAN_ONDIR), own_descriptors, name))
        quit();
    mount->is_muted = is_muted;
}

/* For all opens that are under way, and those that follow. */
void unmute_mounts(void)
{
    for (struct mount *mount = mounts; opens_under_way && mount < mounts + mount_count; mount++)
        set_muted(mount, false);
}

/* `foreseen` is what the open will find, if it may find that unasked. */
void count_open(struct thread *thread, const struct place *foreseen)
{
    opens_under_way += !thread->is_counted;
    thread->is_counted = true;
    thread->is_lone = foreseen && opens_under_way == 1 && thread->is_alone && only_opens(thread);
    thread->awaits_kernel = !thread->is_lone;
    if (!thread->is_lone)
        unmute_mounts();
    else if (mount_of(foreseen))
        set_muted(mount_of(foreseen), true);
}

void uncount_open(struct thread *thread)
{
    opens_under_way -= thread->is_counted;
    thread->is_counted = thread->is_lone = false;
}
