/* Following a stopped call's paths as the kernel will, and acting in that call's place. For an enforced trial.
 *
 * A path is in memory that another thread can change, and so are the links on its way. So it is read once, and
 * followed to descriptors that are then held. The watcher decides on those, and the call is made here, on those.
 * All this is done inside the thread's root, so that no link can lead to one of the host's files.
 *
 * Where the container has a user namespace of its own, a call's ids and its caller's capabilities mean something only
 * in there. No process can leave such a namespace again, so a child of the moment joins it, and does the work.
 */
#include "tracer.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/capability.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/fsuid.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#define MOST_LINKS 40
#define MOST_DATA 65536
#define CAPS_FOR_NAMES (1 << CAP_DAC_OVERRIDE | 1 << CAP_FOWNER | 1 << CAP_FSETID)
#define CHILD_STACK_BYTES (1 << 17)

/* What is done in the caller's place. */
struct job {
    int64_t (*work)(const struct job *);
    struct handle *handles;
    int count, root;
    pid_t inner_pid;
    const struct thread *thread;
    int number;
    const struct signature *signature;
    int descriptors; /* /proc/self/fd, of the process that does the work. */
    int64_t result;
};

static int host_root = -1;
static int user_namespace = -1; /* The container's, unless that is ours. */
static struct __user_cap_header_struct cap_header = {_LINUX_CAPABILITY_VERSION_3, 0};
static struct __user_cap_data_struct own_caps[2];
static gid_t own_groups[NGROUPS_MAX];
static int own_group_count = -1;
static struct {
    pid_t thread; /* 0 if none is known. */
    int root;
    uid_t uid;
    gid_t gid;
    uint64_t caps;
    mode_t umask;
    int group_count;
    gid_t groups[NGROUPS_MAX];
} caller = {.root = -1};

/* To go on with the wrong root or the wrong user would be worse than to end the trial. */
static void must(long result)
{
    if (result)
        _exit(125);
}

void prepare_to_resolve(void)
{
    char path[32];
    struct stat ours, theirs;
    sprintf(path, "/proc/%d/ns/user", first.pid);
    must(stat("/proc/self/ns/user", &ours) || stat(path, &theirs));
    if (ours.st_ino != theirs.st_ino)
        must((user_namespace = open(path, O_RDONLY)) < 0);
    host_root = open("/", O_PATH);
    must(syscall(SYS_capget, &cap_header, own_caps));
    if (user_namespace < 0) /* These bear on names too. No agent has them, and we can do without. */
        own_caps[0].effective &= ~(1 << CAP_DAC_READ_SEARCH | 1 << CAP_SYS_RESOURCE | 1 << CAP_MKNOD);
    must(syscall(SYS_capset, &cap_header, own_caps));
    setfsgid(0);
}

static void set_root(int folder)
{
    must(fchdir(folder) || chroot("."));
}

/* The caller */

/* At each call that may change a thread's user, groups, capabilities, root or folder, and at each exec and death. */
void forget_caller(void)
{
    caller.thread = 0;
    forget_starts();
}

/* Gives its root, which stays open until the next caller is read, or -1 if it is dead. A umask changes untrapped. */
int read_caller(pid_t thread, bool needs_umask)
{
    if (thread == caller.thread && !needs_umask)
        return caller.root;
    caller.thread = 0;
    close(caller.root);
    read_status(thread);
    if ((caller.root = open(start_of(thread, "/", AT_FDCWD), O_PATH)) < 0 || !status_field("\nTgid:", 10))
        return -1;
    caller.thread = thread;
    caller.uid = status_field("\nUid:", 10); /* The last of the four is the one for files. */
    caller.gid = status_field("\nGid:", 10);
    caller.caps = status_field("\nCapEff:", 16);
    caller.umask = status_field("\nUmask:", 8);
    caller.group_count = status_list("\nGroups:", caller.groups, NGROUPS_MAX);
    return caller.root;
}

/* The caller is root, and has each of our capabilities that bears on finding, making, moving or removing a name. */
static bool may_take_any_name(void)
{
    return user_namespace < 0 && !caller.uid && !caller.gid && !(CAPS_FOR_NAMES & ~caller.caps);
}

static void take_umask_and_groups(void)
{
    umask(caller.umask);
    size_t size = caller.group_count * sizeof(gid_t);
    if (caller.group_count != own_group_count || memcmp(caller.groups, own_groups, size)) {
        must(syscall(SYS_setgroups, caller.group_count, caller.groups)); /* libc's would change every thread. */
        memcpy(own_groups, caller.groups, size);
        own_group_count = user_namespace < 0 ? caller.group_count : -1; /* A child's end with it. */
    }
}

static void become_caller(void)
{
    struct __user_cap_data_struct caps[2] = {own_caps[0], own_caps[1]};
    caps[0].effective &= caller.caps;
    caps[1].effective &= caller.caps >> 32;
    take_umask_and_groups();
    if (caller.uid || caller.gid) {
        setfsgid(caller.gid);
        setfsuid(caller.uid);
        must((gid_t)setfsgid(-1) != caller.gid || (uid_t)setfsuid(-1) != caller.uid);
    }
    must(user_namespace >= 0 && setns(user_namespace, CLONE_NEWUSER));
    must(syscall(SYS_capset, &cap_header, caps));
}

static void become_root(void)
{
    if (caller.uid || caller.gid) {
        setfsuid(0);
        setfsgid(0);
    }
    must(syscall(SYS_capset, &cap_header, own_caps));
}

static int work_as_child(void *given)
{
    struct job *job = given;
    job->descriptors = open("/proc/self/fd", O_PATH);
    set_root(job->root);
    job->result = job->work(job);
    return close(job->descriptors);
}

/* The work begins inside the root, and calls become_caller. */
static int64_t do_job(struct job job)
{
    static _Alignas(16) char stack[CHILD_STACK_BYTES];
    if (user_namespace >= 0) {
        int status;
        pid_t child = clone(work_as_child, stack + sizeof stack, CLONE_VM | CLONE_FILES | CLONE_VFORK, &job);
        must(child < 0 || waitpid(child, &status, __WALL) < 0 || status);
        return job.result;
    }
    job.descriptors = own_descriptors;
    set_root(job.root);
    job.result = job.work(&job);
    become_root();
    set_root(host_root);
    return job.result;
}

/* Paths */

/* /proc/self means the thread that follows it, so the caller's own number takes its place. */
static void name_own_process(char *path, pid_t inner_pid)
{
    static const struct { const char *given, *inside; } names[] = {
        {"/proc/self", ""}, {"/proc/thread-self", ""}, {"/dev/fd", "/fd"}};
    for (size_t index = 0; index < sizeof names / sizeof *names; index++) {
        size_t size = strlen(names[index].given);
        if (!strncmp(path, names[index].given, size) && (!path[size] || path[size] == '/')) {
            char start[32];
            int start_size = sprintf(start, "/proc/%d%s", inner_pid, names[index].inside);
            memmove(path + start_size, path + size, strlen(path + size) + 1);
            memcpy(path, start, start_size);
            return;
        }
    }
}

static void hold_instead(struct handle *handle, int fd)
{
    close(handle->fd);
    handle->fd = fd;
}

/* From the folder that the handle holds, to the folder of the path's last name. Gives an errno. */
static int find_folder(struct handle *handle, char *path)
{
    size_t size = strlen(path);
    handle->wants_folder = path[size - 1] == '/';
    while (size > 1 && path[size - 1] == '/')
        path[--size] = 0;
    char *slash = strrchr(path, '/'), *last = slash ? slash + 1 : path;
    if (strlen(last) > NAME_MAX)
        return ENAMETOOLONG;
    strcpy(handle->last, *last ? last : ".");
    if (!slash)
        return 0;
    slash[1] = 0;
    int folder = openat(handle->fd, path, O_PATH | O_DIRECTORY);
    if (folder < 0)
        return errno;
    hold_instead(handle, folder);
    return 0;
}

bool names_folder_itself(const struct handle *handle)
{
    return !strcmp(handle->last, ".") || !strcmp(handle->last, "..");
}

static int follow(struct handle *handle, pid_t inner_pid)
{
    char path[PATH_MAX + 32];
    strcpy(path, handle->written);
    for (int links = 0; links < MOST_LINKS; links++) {
        name_own_process(path, inner_pid);
        int error = find_folder(handle, path);
        if (error || handle->way == TO_NAME)
            return error;
        if (handle->way == TO_LINK && !handle->wants_folder && !names_folder_itself(handle))
            return 0;
        int file = openat(handle->fd, handle->last, O_PATH | (handle->wants_folder ? O_DIRECTORY : 0));
        if (file >= 0) {
            hold_instead(handle, file);
            handle->last[0] = 0;
            return 0;
        }
        if (errno != ENOENT)
            return errno;
        ssize_t size = readlinkat(handle->fd, handle->last, path, PATH_MAX - 1);
        if (size <= 0)
            return 0; /* Nothing has that name. */
        path[size] = 0;
    }
    return ELOOP;
}

/* Reads the path, and holds where it starts. Gives an errno. */
int begin_handle(struct handle *handle, const struct thread *thread, struct path_argument argument, enum way way)
{
    uint64_t address = argument.path < 0 ? 0 : thread->arguments[argument.path];
    int at = descriptor_in(thread, argument);
    handle->fd = -1;
    handle->way = way;
    handle->written[0] = handle->last[0] = 0;
    handle->has_path = address;
    handle->is_followed = false;
    if (address ? !read_path(thread->id, address, handle->written) : at == AT_FDCWD)
        return address || argument.path >= 0 ? EFAULT : EBADF;
    if (*handle->written || at == AT_FDCWD)
        handle->fd = open_start(thread, handle->written, at);
    else
        handle->fd = copy_descriptor(thread, at);
    return handle->fd < 0 ? EBADF : 0;
}

/* Most paths lead through no link and not upward, and so mean the same outside the root. False for any other, and if
 * the caller might not have come that far. */
static bool follow_plainly(struct handle *handle)
{
    char path[PATH_MAX];
    strcpy(path, handle->written + strspn(handle->written, "/"));
    char *slash = strrchr(path, '/'), *last = slash ? slash + 1 : path;
    if (handle->way == TO_FILE || !*last || strlen(last) > NAME_MAX || (slash && !may_take_any_name()))
        return false;
    strcpy(handle->last, last);
    if (names_folder_itself(handle))
        return false;
    if (slash) {
        *slash = 0;
        int folder = open_beneath(handle->fd, path);
        if (folder < 0)
            return false;
        hold_instead(handle, folder);
    }
    handle->wants_folder = false;
    return handle->is_followed = true;
}

/* The C library changes a file through /proc/self/fd. Only the caller itself is sure to be let in there. */
static void follow_own_descriptor(struct handle *handle)
{
    int fd;
    char usual[32];
    if (handle->way != TO_FILE || sscanf(handle->written, "/proc/self/fd/%9d", &fd) != 1 || fd < 0)
        return;
    sprintf(usual, "/proc/self/fd/%d", fd); /* The kernel takes no other spelling. */
    if (strcmp(handle->written, usual) || (fd = open(start_of(caller.thread, "", fd), O_PATH)) < 0)
        return;
    hold_instead(handle, fd);
    handle->is_followed = true;
}

static int follow_all(const struct job *job)
{
    int error = 0;
    for (struct handle *handle = job->handles; handle < job->handles + job->count && !error; handle++)
        error = *handle->written && !handle->is_followed ? follow(handle, job->inner_pid) : 0;
    return error;
}

static int64_t follow_as_caller(const struct job *job)
{
    become_caller();
    return follow_all(job);
}

/* Gives an errno. */
int follow_handles(struct handle *handles, int count, int root, pid_t inner_pid, bool as_caller)
{
    struct job job = {.work = follow_as_caller, .handles = handles, .count = count, .root = root, .inner_pid = inner_pid};
    for (int index = 0; as_caller && index < count; index++)
        follow_own_descriptor(&handles[index]);
    if (as_caller)
        return follow_plainly(handles) && (count == 1 || follow_plainly(handles + 1)) ? 0 : do_job(job);
    set_root(root);
    int error = follow_all(&job);
    set_root(host_root);
    return error;
}

bool describe_handle(struct named_place *place, const struct handle *handle)
{
    place->place = (struct place){0};
    return *handle->last ? find_in_folder(place, handle->fd, handle->last, false) : describe_file(place, handle->fd);
}

/* Acting */

/* A folder and a name in it that lead to what the handle holds, and to nothing else. */
static int spell(const struct handle *handle, int descriptors, char name[NAME_MAX + 2])
{
    if (*handle->last) {
        sprintf(name, "%s%s", handle->last, handle->wants_folder ? "/" : "");
        return handle->fd;
    }
    /* With a slash, even a call that follows no link follows this one. */
    sprintf(name, "%d%s", handle->fd, handle->way == TO_LINK ? "/" : "");
    return descriptors;
}

/* Points the arguments at copies of what they point at in the caller's memory. Gives an errno. */
static int copy_data(const struct thread *thread, const struct signature *signature, uint64_t arguments[6])
{
    static char text[PATH_MAX], data[MOST_DATA];
    if (signature->text >= 0) {
        if (!read_path(thread->id, arguments[signature->text], text))
            return EFAULT;
        arguments[signature->text] = (uint64_t)text;
    }
    if (signature->data >= 0 && arguments[signature->data]) {
        uint64_t size = signature->size >= 0 ? arguments[signature->size] : (uint64_t)signature->bytes;
        if (size > MOST_DATA)
            return E2BIG;
        if (!read_memory(thread->id, arguments[signature->data], data, size))
            return EFAULT;
        arguments[signature->data] = (uint64_t)data;
    }
    return 0;
}

static int64_t make_call(const struct job *job)
{
    const struct thread *thread = job->thread;
    const struct signature *signature = job->signature;
    const struct handle *handles = job->handles;
    char name[NAME_MAX + 2] = "", source[NAME_MAX + 2] = "";
    uint64_t given[6];
    memcpy(given, thread->arguments, sizeof given);
    int error = copy_data(thread, signature, given), flags = signature->flags < 0 ? 0 : given[signature->flags];
    if (error)
        return -error;
    int folder = *handles[0].written ? spell(&handles[0], job->descriptors, name) : handles[0].fd;
    if (handles[0].has_path)
        given[signature->target.path] = (uint64_t)name;
    if (signature->target.fd >= 0)
        given[signature->target.fd] = folder;

    long result = signature->target.fd < 0 ? fchdir(folder) : 0;
    if (job->root < 0)
        take_umask_and_groups();
    else
        become_caller();
    if (result == 0 && signature->source.path < 0) {
        result = syscall(job->number, given[0], given[1], given[2], given[3], given[4], given[5]);
    } else if (result == 0) {
        int from = *handles[1].written ? spell(&handles[1], job->descriptors, source) : handles[1].fd;
        if (signature->source.may_follow && !*handles[1].written) {
            /* The kernel links a bare descriptor only for whoever opened it. */
            sprintf(source, "%d", from);
            from = job->descriptors;
            flags |= AT_SYMLINK_FOLLOW;
        }
        if (signature->source.may_follow)
            result = linkat(from, source, folder, name, flags & ~AT_EMPTY_PATH);
        else
            result = syscall(SYS_renameat2, from, source, folder, name, flags);
    }
    return result < 0 ? -errno : result;
}

/* Makes the thread's call on the handles, as its user. Gives the result. */
int64_t perform(const struct thread *thread, int number, const struct signature *signature, struct handle handles[2],
                int root)
{
    struct job job = {
        .work = make_call, .handles = handles, .root = root, .thread = thread, .number = number, .signature = signature};
    bool is_plain = handles[0].is_followed && (signature->source.path < 0 || handles[1].is_followed);
    if (!signature->takes_name || !is_plain || !may_take_any_name())
        return do_job(job);
    job.descriptors = own_descriptors;
    job.root = -1; /* It follows no link of the agent's, and would do the same for us as for the caller. */
    return make_call(&job);
}
