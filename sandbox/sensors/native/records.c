/* The stream of records, on standard output. A full pipe blocks the tracer, and so the agent: nothing is dropped. */
#include "tracer.h"

#include <string.h>
#include <unistd.h>

#define FLUSH_AT (64 << 10)
#define LARGEST_RECORD (512 << 10)

static char buffer[FLUSH_AT + LARGEST_RECORD] __attribute__((aligned(8)));
static size_t used, last;

void flush_records(void)
{
    for (size_t done = 0; done < used;) {
        ssize_t written = write(STDOUT_FILENO, buffer + done, used - done);
        if (written < 0)
            quit();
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
