/* Bytes that are written to pipes, and to sockets between the container's own processes.
 *
 * A pipe or a Unix socket is followed from the first write that begins as JSON does, or that may have an MCP call on a
 * later line. From then on, all of it is passed on. So is all of a socket that the watcher has tapped.
 *
 * A server shows itself by its answer. So a write that may hold one is passed on by itself, if it goes to a pipe that is
 * not followed, to a device such as /dev/null, or to a file that is the standard output.
 */
#include "tracer.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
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

/* Finds the call's bytes in its memory. False if it also names an address. */
static bool find_parts(const struct thread *thread, enum reading reading)
{
    const uint64_t *arguments = thread->arguments;
    struct msghdr message = {.msg_iov = (void *)arguments[1], .msg_iovlen = (uint32_t)arguments[2]};
    part_count = 0;
    if (reading == WRITE || reading == SENDTO) {
        parts[part_count++] = (struct iovec){(void *)arguments[1], arguments[2]};
        return reading == WRITE || !arguments[4];
    }
    if (reading == SENDMSG && !read_memory(thread->id, arguments[1], &message, sizeof message))
        return true;
    if (message.msg_iovlen <= IOV_MAX &&
        read_memory(thread->id, (uint64_t)message.msg_iov, parts, message.msg_iovlen * sizeof *parts))
        part_count = message.msg_iovlen;
    return !message.msg_name || !message.msg_namelen;
}

/* Reads the next bytes into `piece`, and takes them off the parts. */
static size_t take(pid_t thread, size_t most)
{
    ssize_t size = process_vm_readv(thread, &(struct iovec){piece, most}, 1, parts, part_count, 0);
    size_t left = size > 0 ? size : 0;
    for (struct iovec *part = parts; left; part++) {
        size_t step = left < part->iov_len ? left : part->iov_len;
        *part = (struct iovec){(char *)part->iov_base + step, part->iov_len - step};
        left -= step;
    }
    return size > 0 ? size : 0;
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
    process_vm_readv(thread, &(struct iovec){head, PEEK}, 1, parts, part_count, 0);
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
        struct record head = about(thread, WRITING, (int)thread->arguments[0]);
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
    int copy = syscall(SYS_pidfd_getfd, process, (int)thread->arguments[0], 0);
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

enum write_kind classify_write(const struct thread *thread, enum reading reading, int64_t *channel)
{
    struct statx status;
    if (!find_parts(thread, reading))
        return ADDRESSED_WRITE;
    struct link descriptor = link_to(thread, thread->arguments[0]);
    if (statx(descriptor.folder, descriptor.name, AT_STATX_DONT_SYNC, STATX_TYPE | STATX_INO, &status))
        return OTHER_WRITE;
    if (!S_ISFIFO(status.stx_mode) && !S_ISSOCK(status.stx_mode)) {
        if (S_ISCHR(status.stx_mode) || (int)thread->arguments[0] == STDOUT_FILENO)
            pass_if_answer(thread, take_text(thread->id, START_BYTES));
        return OTHER_WRITE;
    }
    const char *link = start_of(thread->id, "", thread->arguments[0]);
    *channel = status.stx_ino ^ (uint64_t)status.stx_dev_minor << 40;
    bool is_socket = S_ISSOCK(status.stx_mode);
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
    return is_socket && expects_replies && (start == JSON || start == HTTP_REPLY) ? REPLYING_WRITE : OTHER_WRITE;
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
    struct record head = about(thread, WRITING, (int)thread->arguments[0]);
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
