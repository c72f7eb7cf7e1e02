/* The stream of records, on standard output. A full pipe blocks the tracer, and so the agent: nothing is dropped. */
#include "tracer.h"

#include <errno.h>
#include <poll.h>
#include <string.h>
#include <unistd.h>

#define FLUSH_AT (64 << 10)
#define LARGEST_RECORD (512 << 10)

static char buffer[FLUSH_AT + LARGEST_RECORD] __attribute__((aligned(8)));
static size_t used, last;

/* Only in an enforced trial. The watcher may not be reading because an open of its own waits for our answer. */
static void wait_for_room(void)
{
    struct pollfd sources[2] = {{STDOUT_FILENO, POLLOUT, 0}, {permissions, POLLIN, 0}};
    if (poll(sources, 2, -1) > 0 && sources[1].revents)
        take_permission_event();
}

void flush_records(void)
{
    for (size_t done = 0; done < used;) {
        ssize_t written = write(STDOUT_FILENO, buffer + done, used - done);
        if (written < 0 && errno != EAGAIN)
            quit();
        if (written < 0)
            wait_for_room();
        else
            done += written;
    }
    used = 0;
}

void add_record(struct record head)
{
    if (used >= FLUSH_AT)
        flush_records();
    last = used;
    memcpy(buffer + used, &head, sizeof head);
    used += sizeof head;
}

void add_to_body(const void *data, size_t size)
{
    if (size > sizeof buffer - used)
        _exit(125);
    memcpy(buffer + used, data, size);
    used += size;
    uint32_t body_size = used - last - sizeof(struct record);
    memcpy(buffer + last + offsetof(struct record, size), &body_size, sizeof body_size);
}
