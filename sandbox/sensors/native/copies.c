/* sendfile, splice and tee, whose bytes come from another descriptor and not from memory.
 *
 * On their way to a channel, the bytes are looked at and left where they are. The call is then shortened to those, which
 * its manual allows. If there are none yet, it waits in ppoll, where signals reach it, and then begins anew.
 */
#include "tracer.h"

#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <sys/uio.h>
#include <sys/user.h>
#include <unistd.h>

#define MOST_PEEKED (256 << 10)
#define MEMORY_DEVICES 1 /* The major number of /dev/zero, /dev/urandom and the like. */
#define ERESTARTSYS 512

static char peeked[MOST_PEEKED] __attribute__((aligned(4096))); /* As O_DIRECT asks. */

struct positions { int source, offset, count, flags; };

static struct positions positions_of(const struct thread *thread)
{
    if (thread->call == SYS_sendfile)
        return (struct positions){1, 2, 3, -1};
    return thread->call == SYS_splice ? (struct positions){0, 1, 4, 5} : (struct positions){0, -1, 2, 3};
}

/* Registers */

static bool registers(int request, const struct thread *thread, struct user_regs_struct *values)
{
    return ptrace(request, thread->id, NT_PRSTATUS, &(struct iovec){values, sizeof *values}) == 0;
}

static void put_arguments(struct user_regs_struct *values, const uint64_t arguments[6])
{
#ifdef __aarch64__
    memcpy(values->regs, arguments, 6 * sizeof *arguments);
#else
    values->rdi = arguments[0], values->rsi = arguments[1], values->rdx = arguments[2];
    values->r10 = arguments[3], values->r8 = arguments[4], values->r9 = arguments[5];
#endif
}

static void put_number(const struct thread *thread, struct user_regs_struct *values, int number)
{
#ifdef __aarch64__
    (void)values;
    ptrace(PTRACE_SETREGSET, thread->id, NT_ARM_SYSTEM_CALL, &(struct iovec){&number, sizeof number});
#else
    (void)thread;
    values->orig_rax = number;
#endif
}

static uint64_t top_of_stack(const struct user_regs_struct *values)
{
#ifdef __aarch64__
    return values->sp;
#else
    return values->rsp;
#endif
}

void shorten(struct thread *thread, int position, uint64_t count)
{
    struct user_regs_struct values;
    uint64_t arguments[6];
    if (count >= thread->arguments[position] || !registers(PTRACE_GETREGSET, thread, &values))
        return;
    memcpy(arguments, thread->arguments, sizeof arguments);
    arguments[position] = count;
    put_arguments(&values, arguments);
    registers(PTRACE_SETREGSET, thread, &values);
    thread->detour = SHORTENED;
    thread->number = thread->call;
}

/* ppoll's list borrows the top word of the stack. */
static void wait_for_bytes(struct thread *thread, int source)
{
    struct user_regs_struct values;
    union { struct pollfd list; long word; } wanted = {{source, POLLIN, 0}};
    if (!registers(PTRACE_GETREGSET, thread, &values))
        return;
    uint64_t top = top_of_stack(&values);
    if (!read_memory(thread->id, top, &thread->borrowed, sizeof thread->borrowed) ||
        ptrace(PTRACE_POKEDATA, thread->id, top, wanted.word))
        return skip_call(thread->id, -EFAULT);
    put_arguments(&values, (uint64_t[6]){top, 1});
    put_number(thread, &values, SYS_ppoll);
    registers(PTRACE_SETREGSET, thread, &values);
    thread->detour = WAITING;
    thread->number = thread->call;
}

/* Gives the thread its own arguments back. True if its call has yet to be made. */
bool end_detour(struct thread *thread, int64_t result)
{
    struct user_regs_struct values;
    bool has_waited = thread->detour == WAITING;
    if (!thread->detour || !registers(PTRACE_GETREGSET, thread, &values))
        return false;
    thread->detour = NO_DETOUR;
    put_arguments(&values, thread->arguments);
    if (has_waited) {
        ptrace(PTRACE_POKEDATA, thread->id, top_of_stack(&values), thread->borrowed);
        put_number(thread, &values, thread->call);
    }
    bool repeats = has_waited && result >= 0;
    if (repeats) {
#ifdef __aarch64__
        values.pc -= 4;
#else
        values.rip -= 2, values.rax = thread->call;
#endif
    }
    registers(PTRACE_SETREGSET, thread, &values);
    if (!repeats) /* After a signal, SA_RESTART holds for these calls, though not for ppoll. */
        set_result(thread->id, has_waited && result <= -ERESTARTSYS ? -ERESTARTSYS : result);
    return has_waited;
}

/* Sources */

static ssize_t peek_at_pipe(int source, size_t most)
{
    static int own[2] = {-1, -1};
    if (own[0] < 0 && !pipe2(own, O_NONBLOCK))
        fcntl(own[0], F_SETPIPE_SZ, MOST_PEEKED);
    ssize_t size = tee(source, own[1], most, SPLICE_F_NONBLOCK);
    return size > 0 ? read(own[0], peeked, size) : size;
}

static bool is_blocking(const struct thread *thread, int fd)
{
    int copy = copy_descriptor(thread, fd), flags = fcntl(copy, F_GETFL);
    close(copy);
    return !(flags & O_NONBLOCK);
}

/* For an empty source. TCP heeds only its own flag. */
static bool would_wait(const struct thread *thread, int source, bool from_pipe, bool to_pipe)
{
    int position = positions_of(thread).flags, family = AF_UNIX;
    getsockopt(source, SOL_SOCKET, SO_DOMAIN, &family, &(socklen_t){sizeof family});
    if (family == AF_UNIX && position >= 0 && thread->arguments[position] & SPLICE_F_NONBLOCK)
        return false;
    if (from_pipe && to_pipe && !is_blocking(thread, written_descriptor(thread)))
        return false;
    return !(fcntl(source, F_GETFL) & O_NONBLOCK);
}

/* Each gives the number of bytes, or the call's error. */
static ssize_t look_at_file(struct thread *thread, int source, size_t most)
{
    int position = positions_of(thread).offset;
    uint64_t address = position < 0 ? 0 : thread->arguments[position];
    if (!address)
        thread->copied_from = lseek(source, 0, SEEK_CUR);
    else if (!read_memory(thread->id, address, &thread->copied_from, sizeof thread->copied_from))
        return -EFAULT;
    ssize_t size = pread(source, peeked, most, thread->copied_from);
    return size < 0 ? -errno : size;
}

static ssize_t look_at_stream(const struct thread *thread, int source, size_t most, bool from_pipe, bool to_pipe)
{
    int position = positions_of(thread).offset;
    if (position >= 0 && thread->arguments[position])
        return -ESPIPE;
    if (from_pipe ? thread->call == SYS_sendfile : !to_pipe)
        return -EINVAL;
    ssize_t size = from_pipe ? peek_at_pipe(source, most) : recv(source, peeked, most, MSG_PEEK | MSG_DONTWAIT);
    return size < 0 ? -errno : size;
}

/* False if the call will move nothing that could be a message. It then only has to go on. */
bool look_at_source(struct thread *thread, bool to_pipe)
{
    struct positions at = positions_of(thread);
    struct stat status = {0};
    uint64_t count = thread->arguments[at.count];
    size_t most = count < MOST_PEEKED ? count : MOST_PEEKED;
    int source = copy_descriptor(thread, thread->arguments[at.source]);
    fstat(source, &status);
    bool from_pipe = S_ISFIFO(status.st_mode), from_file = S_ISREG(status.st_mode);
    if (!count || (S_ISCHR(status.st_mode) && major(status.st_rdev) == MEMORY_DEVICES)) {
        close(source);
        return false;
    }
    ssize_t size = source < 0 ? -EBADF : -EINVAL; /* As many kernels say of a terminal. */
    if (from_file)
        size = look_at_file(thread, source, most);
    else if (from_pipe || S_ISSOCK(status.st_mode))
        size = look_at_stream(thread, source, most, from_pipe, to_pipe);

    thread->copied_size = size;
    if (size == -EAGAIN && !from_file && would_wait(thread, source, from_pipe, to_pipe)) {
        wait_for_bytes(thread, thread->arguments[at.source]);
    } else if (size <= 0) {
        skip_call(thread->id, size);
    } else {
        /* A blocking socket takes a whole file in one call, and some programs count on that. */
        int64_t rest = status.st_size - thread->copied_from;
        if (from_file && size == MOST_PEEKED && rest > size && !to_pipe && is_blocking(thread, written_descriptor(thread)))
            thread->copied_size = (uint64_t)rest < count ? (uint64_t)rest : count;
        shorten(thread, at.count, thread->copied_size);
    }
    close(source);
    return size > 0;
}

/* Of the bytes that were looked at, those from `done` on. Only a file has more than were peeked at. */
size_t read_source(const struct thread *thread, size_t done, char *to, size_t most)
{
    size_t size = thread->copied_size - done < most ? thread->copied_size - done : most;
    if (thread->copied_size <= MOST_PEEKED) {
        memcpy(to, peeked + done, size);
        return size;
    }
    int source = copy_descriptor(thread, thread->arguments[positions_of(thread).source]);
    ssize_t got = pread(source, to, size, thread->copied_from + done);
    close(source);
    return got > 0 ? got : 0;
}
