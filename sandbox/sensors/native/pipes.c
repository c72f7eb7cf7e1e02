/* Bytes that are written to pipes, to terminals, and to sockets between the container's own processes.
 *
 * A pipe, a terminal or a Unix socket is followed from the first write that begins as JSON does, or that may have an MCP
 * call on a later line. From then on, all of it is passed on. So is all of a socket that the watcher has tapped.
 *
 * A server shows itself by its answer. So a write that may hold one is passed on by itself, if it goes to a pipe that is
 * not followed, to a device such as /dev/null, or to a file that is the standard output.
 */
#include "tracer.h"

#include <fcntl.h>
#include <limits.h>
#include <linux/aio_abi.h>
#include <linux/major.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/un.h>
#include <sys/xattr.h>
#include <unistd.h>

#define PIECE (256 << 10)
#define MOST_OFFERED (80 << 20)
#define PEEK 32
#define START_BYTES 4096
#define FOLLOWED_BITS (1 << 22)
#define KNOWN_CHANNELS 4096
#define NO_CHANNEL 0
#define PTMX_MINOR 2
#define TERMINAL_INPUT (1LL << 61)
#define TERMINAL_OUTPUT (1LL << 62)

/* By inode. Two channels that share a bit are both followed, which does no harm. */
static uint8_t followed[FOLLOWED_BITS / 8], tapped[FOLLOWED_BITS / 8];
static uint8_t begun[FOLLOWED_BITS / 8]; /* Some of its bytes were passed on, so the next may be inside a message. */
static bool expects_replies; /* Some tapped socket has carried a sign of MCP. */
static struct known {
    int64_t channel;
    bool is_searched;
} known[KNOWN_CHANNELS]; /* A channel that loses its place to another begins anew. */
static struct iovec parts[IOV_MAX];
static size_t part_count;
static char piece[PIECE];

static const struct thread *copier; /* Set if the bytes come from a descriptor, and not from the parts. */
static size_t copied;

int written_descriptor(const struct thread *thread)
{
    const struct signature *signature = &signatures[thread->call];
    return thread->arguments[signature->reading == COPY ? signature->target.fd : 0];
}

static bool add_parts(pid_t thread, const void *vector, size_t count)
{
    if (count > IOV_MAX - part_count || !read_memory(thread, (uint64_t)vector, parts + part_count, count * sizeof *parts))
        return false;
    part_count += count;
    return true;
}

/* Of sendmmsg, whose messages are read as one write. Gives how many there was room for. */
static uint32_t add_messages(const struct thread *thread)
{
    struct mmsghdr each;
    uint32_t count = 0;
    while (count < (uint32_t)thread->arguments[2] && count < IOV_MAX &&
           read_memory(thread->id, thread->arguments[1] + count * sizeof each, &each, sizeof each) &&
           add_parts(thread->id, each.msg_hdr.msg_iov, each.msg_hdr.msg_iovlen))
        count++;
    return count;
}

static int64_t bytes_of_messages(const struct thread *thread, int64_t count)
{
    struct mmsghdr each;
    int64_t size = 0;
    while (count-- && read_memory(thread->id, thread->arguments[1] + count * sizeof each, &each, sizeof each))
        size += each.msg_len;
    return size;
}

/* Finds the call's bytes. False if it may also name an address. */
static bool find_parts(const struct thread *thread, enum reading reading)
{
    const uint64_t *arguments = thread->arguments;
    struct msghdr message = {.msg_iov = (void *)arguments[1], .msg_iovlen = (uint32_t)arguments[2]};
    part_count = copied = 0;
    copier = reading == COPY ? thread : NULL;
    if (copier)
        return true;
    if (reading == WRITE || reading == SENDTO) {
        parts[part_count++] = (struct iovec){(void *)arguments[1], arguments[2]};
        return reading == WRITE || !arguments[4];
    }
    if (reading == SENDMMSG) {
        add_messages(thread);
        return false;
    }
    if (reading == SENDMSG && !read_memory(thread->id, arguments[1], &message, sizeof message))
        return true;
    add_parts(thread->id, message.msg_iov, message.msg_iovlen);
    return !message.msg_name || !message.msg_namelen;
}

static size_t peek(pid_t thread, char *to, size_t most)
{
    if (copier)
        return read_source(copier, copied, to, most);
    ssize_t size = process_vm_readv(thread, &(struct iovec){to, most}, 1, parts, part_count, 0);
    return size > 0 ? size : 0;
}

/* Reads the next bytes into `piece`, and takes them off the parts. */
static size_t take(pid_t thread, size_t most)
{
    size_t size = peek(thread, piece, most), left = copier ? 0 : size;
    copied += size;
    for (struct iovec *part = parts; left; part++) {
        size_t step = left < part->iov_len ? left : part->iov_len;
        *part = (struct iovec){(char *)part->iov_base + step, part->iov_len - step};
        left -= step;
    }
    return size;
}

enum start { OTHER_START, JSON, HTTP_REPLY, HTTP_GET };

static enum start start_in(const char *head)
{
    char opening = head[strspn(head, " \t\r\n")];
    if (opening == '{' || opening == '[')
        return JSON;
    return !strncmp(head, "HTTP/1.", 7) ? HTTP_REPLY : !strncmp(head, "GET ", 4) ? HTTP_GET : OTHER_START;
}

static enum start start_of_write(pid_t thread)
{
    char head[PEEK + 1] = {0};
    peek(thread, head, PEEK);
    return start_in(head);
}

/* Whether a value is still open where the bytes end. No JSON has a control character. */
static bool is_unfinished(const char *at, const char *end)
{
    int depth = 0;
    for (bool in_string = false; at < end; at++) {
        if ((unsigned char)*at < ' ' && *at != '\t')
            return false;
        if (*at == '"')
            in_string = !in_string;
        else if (in_string)
            at += *at == '\\';
        else
            depth += (*at == '{' || *at == '[') - (*at == '}' || *at == ']');
    }
    return depth > 0;
}

/* The method's name, or an escape that could spell a part of it. */
static bool may_name_call(const char *line, size_t size)
{
    static const char *const signs[] = {"tools/call", "tools\\/call", "\\u002f", "\\u002F", "\\u006", "\\u007"};
    for (size_t index = 0; index < sizeof signs / sizeof *signs; index++) {
        if (memmem(line, size, signs[index], strlen(signs[index])))
            return true;
    }
    return false;
}

/* Whether only spaces, control characters or a byte order mark can stand before it on its line. */
static bool begins_line(const char *at)
{
    while (at > piece && at[-1] != '\n' && at[-1] != '\r' && (signed char)at[-1] <= ' ')
        at--;
    return at == piece || at[-1] == '\n' || at[-1] == '\r';
}

/* Whether a line of `piece` opens with that bracket, and is a call or may become one. */
static bool may_have_call(size_t size, char bracket)
{
    const char *end = piece + size;
    for (const char *at = piece; (at = memchr(at, bracket, end - at)); at++) {
        if (!begins_line(at))
            continue;
        const char *line_end = at + strcspn(at, "\r\n"); /* It also stops at a NUL, as no JSON has one. */
        if (may_name_call(at, line_end - at) || (line_end == end && is_unfinished(at, end)))
            return true;
        at = line_end - 1;
    }
    return false;
}

static size_t take_text(pid_t thread, size_t most)
{
    size_t size = take(thread, most);
    piece[size] = 0;
    return size;
}

/* The signs are those of pipe_files.py. */
static void pass_if_answer(const struct thread *thread, size_t size)
{
    if (!memchr(piece, '"', size))
        return;
    bool is_rpc = strstr(piece, "\"jsonrpc\"") && (strstr(piece, "\"result\"") || strstr(piece, "\"error\""));
    if (is_rpc || strstr(piece, "{\"result\":{\"content\"") || !strcmp(piece, "\"result\"")) {
        struct record head = about(thread, WRITING, written_descriptor(thread));
        head.number = NO_CHANNEL;
        add_record(head);
        add_to_body(piece, size);
    }
}

/* One that was accepted has its listener's name. The ends of a pair have none. */
static bool is_named_socket(const struct thread *thread)
{
    struct sockaddr_un name;
    socklen_t size = sizeof name;
    int process = syscall(SYS_pidfd_open, thread->pid, 0);
    int copy = syscall(SYS_pidfd_getfd, process, written_descriptor(thread), 0);
    bool is_named = !getsockname(copy, (struct sockaddr *)&name, &size) && size > sizeof name.sun_family;
    close(copy);
    close(process);
    return is_named;
}

/* As `start_of_write`, and a server skips a bad line and goes on, so a call on any line counts as JSON too. */
static enum start search_write(const struct thread *thread, bool *is_searched, bool is_socket)
{
    size_t size = take_text(thread->id, PIECE - 1);
    enum start start = start_in(piece);
    if (is_socket && start == HTTP_REPLY && is_named_socket(thread)) /* The watcher reads that as HTTP, if at all. */
        *is_searched = false;
    while (start != JSON && *is_searched) {
        if (may_have_call(size, '{') || may_have_call(size, '['))
            return JSON;
        pass_if_answer(thread, size);
        if (size < PIECE - 1)
            break;
        size = take_text(thread->id, PIECE - 1);
    }
    return start;
}

static bool has_bit(const uint8_t *bits, uint64_t channel)
{
    return bits[channel % FOLLOWED_BITS / 8] >> channel % 8 & 1;
}

static void set_bit(uint8_t *bits, uint64_t channel, bool value)
{
    uint8_t *byte = &bits[channel % FOLLOWED_BITS / 8];
    *byte = (*byte & ~(1 << channel % 8)) | value << channel % 8;
}

void tap(int64_t channel, bool is_tapped)
{
    set_bit(tapped, channel, is_tapped);
}

/* The watcher would learn of it too late, since the server may answer at once. */
static bool has_sign_of_mcp(size_t size)
{
    static const char *const signs[] = {"jsonrpc", "tools/call", "event-stream", "websocket"};
    for (size_t index = 0; index < sizeof signs / sizeof *signs; index++) {
        if (memmem(piece, size, signs[index], strlen(signs[index])))
            return true;
    }
    return false;
}

/* Of a write that begins with GET: it is one whole head, and nothing for the watcher. Most requests are such. */
static bool only_asks_for_page(pid_t thread)
{
    size_t size = take_text(thread, START_BYTES);
    return size >= 4 && size < START_BYTES && strstr(piece, "\r\n\r\n") == piece + size - 4 &&
           !strstr(piece, "\n\n") && !has_sign_of_mcp(size) && !strcasestr(piece, "websocket");
}

static bool is_unix_socket(const char *link)
{
    char protocol[32];
    return getxattr(link, "system.sockprotoname", protocol, sizeof protocol) >= 4 && !memcmp(protocol, "UNIX", 4);
}

/* `link` is a socket's, or NULL for a pipe. Of sockets, only Unix ones are searched. */
static bool *whether_searched(int64_t channel, const char *link)
{
    struct known *each = &known[(uint64_t)channel % KNOWN_CHANNELS];
    if (each->channel != channel)
        *each = (struct known){channel, !link || is_unix_socket(link)};
    return &each->is_searched;
}

/* As ../pipes.py reads it. The low bits keep the two directions apart in the tables here. */
static int64_t terminal(int64_t direction, unsigned number)
{
    return direction | (FOLLOWED_BITS - 1 - 2 * number - (direction == TERMINAL_OUTPUT));
}

/* Gives NO_CHANNEL for another device. What a terminal shows can be an answer only if JSON has been typed there. */
static int64_t channel_of_terminal(const struct thread *thread, int fd, const struct statx *status)
{
    unsigned number = status->stx_rdev_minor;
    if (status->stx_rdev_major == UNIX98_PTY_SLAVE_MAJOR)
        return has_bit(followed, terminal(TERMINAL_INPUT, number)) ? terminal(TERMINAL_OUTPUT, number) : NO_CHANNEL;
    if (status->stx_rdev_major != TTYAUX_MAJOR || number != PTMX_MINOR)
        return NO_CHANNEL;
    int master = copy_descriptor(thread, fd), has_failed = ioctl(master, TIOCGPTN, &number);
    close(master);
    return has_failed ? NO_CHANNEL : terminal(TERMINAL_INPUT, number);
}

/* On a pipe's other end, vmsplice reads. */
static bool is_open_to_write(struct link descriptor)
{
    struct stat status;
    return !fstatat(descriptor.folder, descriptor.name, &status, AT_SYMLINK_NOFOLLOW) && status.st_mode & S_IWUSR;
}

/* Right after the parts were found. */
static enum write_kind classify(struct thread *thread, int fd, bool is_addressed, int64_t *channel)
{
    struct statx status;
    struct link descriptor = link_to(thread, fd);
    if (statx(descriptor.folder, descriptor.name, AT_STATX_DONT_SYNC, STATX_TYPE | STATX_INO, &status))
        return OTHER_WRITE;
    bool is_socket = S_ISSOCK(status.stx_mode), is_pipe = S_ISFIFO(status.stx_mode);
    if (is_socket || is_pipe)
        *channel = status.stx_ino ^ (uint64_t)status.stx_dev_minor << 40;
    else
        *channel = S_ISCHR(status.stx_mode) ? channel_of_terminal(thread, fd, &status) : NO_CHANNEL;
    if (*channel == NO_CHANNEL) {
        if (!copier && (S_ISCHR(status.stx_mode) || fd == STDOUT_FILENO))
            pass_if_answer(thread, take_text(thread->id, START_BYTES));
        return OTHER_WRITE;
    }
    if (signatures[thread->call].reading == VMSPLICE && !(is_pipe && is_open_to_write(descriptor)))
        return OTHER_WRITE;
    const char *link = start_of(thread->id, "", fd);
    if ((copier || is_addressed) && is_socket && !has_bit(tapped, *channel) && !is_unix_socket(link))
        return OTHER_WRITE;
    if (copier && !look_at_source(thread, is_pipe))
        return OTHER_WRITE;
    enum start start = JSON;
    if (!has_bit(followed, *channel)) {
        bool *is_searched = whether_searched(*channel, is_socket ? link : NULL);
        bool searches = *is_searched && !has_bit(tapped, *channel);
        start = searches ? search_write(thread, is_searched, is_socket) : start_of_write(thread->id);
    }
    if (start == JSON && (!is_socket || is_unix_socket(link))) {
        set_bit(followed, *channel, true);
        return FOLLOWED_WRITE;
    }
    if (is_socket && has_bit(tapped, *channel)) {
        bool is_for_page = start == HTTP_GET && !has_bit(begun, *channel) && only_asks_for_page(thread->id);
        return is_for_page ? OTHER_WRITE : FOLLOWED_WRITE;
    }
    bool may_reply = is_socket && expects_replies && !copier; /* A head comes before a body that is copied. */
    return may_reply && (start == JSON || start == HTTP_REPLY) ? REPLYING_WRITE : OTHER_WRITE;
}

enum write_kind classify_write(struct thread *thread, enum reading reading, int64_t *channel)
{
    bool is_addressed = !find_parts(thread, reading);
    enum write_kind kind = classify(thread, written_descriptor(thread), is_addressed, channel);
    if (kind == FOLLOWED_WRITE && reading == SENDMMSG) {
        part_count = 0;
        uint32_t count = add_messages(thread);
        shorten(thread, 2, count ? count : 1); /* The kernel fails a first message that can't be read. */
    }
    return is_addressed && kind != FOLLOWED_WRITE ? ADDRESSED_WRITE : kind;
}

/* Whether io_submit has a write that would be passed on. Its result comes later, so it can't be followed. */
bool submits_to_channel(struct thread *thread)
{
    struct iocb request;
    uint64_t address;
    int64_t channel;
    for (uint64_t index = 0; index < thread->arguments[1]; index++) {
        if (!read_memory(thread->id, thread->arguments[2] + index * sizeof address, &address, sizeof address) ||
            !read_memory(thread->id, address, &request, sizeof request))
            return false;
        copier = NULL;
        part_count = 0;
        if (request.aio_lio_opcode == IOCB_CMD_PWRITE)
            parts[part_count++] = (struct iovec){(void *)request.aio_buf, request.aio_nbytes};
        else if (request.aio_lio_opcode == IOCB_CMD_PWRITEV)
            add_parts(thread->id, (void *)request.aio_buf, request.aio_nbytes);
        if (part_count && classify(thread, request.aio_fildes, false, &channel) == FOLLOWED_WRITE)
            return true;
    }
    return false;
}

/* Right after `classify_write`. */
void add_start_of_write(const struct thread *thread)
{
    find_parts(thread, signatures[thread->call].reading);
    add_to_body(piece, take(thread->id, START_BYTES));
}

/* Before the call, so that a message stands before all that its reader then does. */
void pass_write(const struct thread *thread, enum reading reading, int64_t channel)
{
    find_parts(thread, reading);
    struct record head = about(thread, WRITING, written_descriptor(thread));
    head.number = channel;
    add_record(head);
    set_bit(begun, channel, true);
    size_t size = take(thread->id, PIECE);
    expects_replies = expects_replies || (has_bit(tapped, channel) && has_sign_of_mcp(size));
    add_to_body(piece, size);
}

/* For a write that waits to be decided on. */
void pass_whole_write(const struct thread *thread, enum reading reading, int64_t channel)
{
    pass_write(thread, reading, channel);
    for (size_t size, done = PIECE; done < MOST_OFFERED && (size = take(thread->id, PIECE)); done += size) {
        add_record(about(thread, WROTE_MORE, 0));
        add_to_body(piece, size);
    }
}

/* After it, since a large write to a full pipe may take only a little. */
void pass_write_result(const struct thread *thread, enum reading reading, int64_t result)
{
    if (reading == SENDMMSG && result > 0)
        result = bytes_of_messages(thread, result);
    struct record head = {.kind = WROTE_MORE, .thread = thread->id, .pid = thread->pid, .value = result};
    if (result > PIECE && permissions < 0) {
        find_parts(thread, reading);
        size_t size = take(thread->id, PIECE);
        for (int64_t left = result - PIECE; left > 0 && size; left -= size) {
            size = take(thread->id, left < PIECE ? left : PIECE);
            add_record(head);
            add_to_body(piece, size);
        }
    }
    head.kind = WROTE;
    add_record(head);
}
