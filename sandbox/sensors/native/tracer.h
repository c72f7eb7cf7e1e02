/* The tracer: the sensors' hot loop.
 *
 * It runs on the host, and traces every thread of one container. It reads what a stopped call is about, passes
 * that on as a record, and lets the call go. It judges nothing. What it can't read in a few steps, it leaves to
 * the watcher: such a record has a ticket, and its thread stays stopped until the watcher answers.
 *
 * ../tracer.py is the other end, and mirrors these structures.
 */
#define _GNU_SOURCE
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

enum record_kind {
    SYNCED = 1,   /* All that happened before the request has been passed on. value: errno of attaching. */
    FORKED,       /* number: its id inside the container. value: the parent. */
    EXECUTED,     /* value: the thread that called exec. */
    EXITED,       /* value: the wait status. */
    CALLED,       /* number: the system call. Body: its arguments, then its places. */
    RETURNED,     /* The same, and value is the result. */
    FILE_EVENT,   /* number: fanotify's mask. value: the flags of the open, or -1. Body: a place, and
                     then the path by which it was opened, if that is another. */
    FILE_LOST,    /* value: errno. */
    OVERFLOWED,   /* value: how many file events were waiting. */
    WRITING,      /* number: the pipe or socket. Body: the first of the bytes. */
    WROTE_MORE,   /* Body: further bytes of that write. */
    WROTE,        /* value: its result. */
    FIRST_LEFT,   /* Process 1 has ended as a program, and is kept. value: its exit code. */
    FIRST_ENDING, /* Process 1 is about to die, and the kernel will then kill all the others. */
    FIRST_DEAD,   /* No process is left. value: the wait status. */
};

struct record {
    uint32_t size; /* Of the body that follows. */
    uint32_t kind;
    int32_t thread, pid;
    int64_t number, value;
    uint64_t ticket;
};

/* A file as the kernel knows it. Its path follows. */
struct place {
    uint64_t device, inode, mount;
    int64_t ctime_ns;
    uint32_t mode; /* 0 if nothing has that name. */
    uint32_t uid, gid;
    uint16_t lacks_folder, path_size;
};

/* What to read of each system call that the filter traps. The watcher sends the table. */
enum reading { NOTHING, HOLD, PATHS, REMOVAL, OPEN, OPEN_HOW, WRITE, WRITEV, SENDTO, SENDMSG, EXIT_GROUP };

struct signature {
    int8_t reading;
    int8_t flags; /* Positions among the arguments, or -1. */
    struct path_argument { int8_t path, fd, may_follow; } target, source;
};

struct thread {
    pid_t id, pid;
    int number;      /* The call whose result is awaited, or -1. */
    bool hold_result;
    int open_flags;  /* Of the open that is under way, or -1. */
    uint64_t ticket; /* While it waits for the watcher. */
    uint64_t arguments[6];
};

#define MOST_SYSCALLS 512

/* main.c */
pid_t pid_of(pid_t thread);
int open_flags_of(pid_t thread);

/* records.c */
void add_record(struct record head);
void add_to_body(const void *data, size_t size);
void flush_records(void);

/* threads.c */
bool read_memory(pid_t thread, uint64_t address, void *to, size_t size);
void read_status(pid_t thread);
uint64_t status_field(const char *name, int base);
void set_result(pid_t thread, int64_t result);
void skip_call(pid_t thread, int64_t result);
void exec_instead(pid_t thread, const char *program, const char *argument);
void undo_interruption(pid_t thread);

/* files.c */
void watch_files(int stored, int kernel_views, int64_t most_waiting);
void count_file_events(void);
void pass_file_events(void);
void stop_watching_files(void);
bool find_places(const struct thread *thread, const struct signature *signature, bool *is_folder);
void add_places(void);
void note_opened_name(const struct thread *thread, struct path_argument argument);

/* pipes.c */
enum write_kind { OTHER_WRITE, FOLLOWED_WRITE, ADDRESSED_WRITE };
enum write_kind classify_write(const struct thread *thread, enum reading reading, int64_t *channel);
void pass_write(const struct thread *thread, enum reading reading, int64_t channel);
void pass_write_result(const struct thread *thread, enum reading reading, int64_t result);
