/* The tracer: the sensors' hot loop.
 *
 * It runs on the host, and traces every thread of one container. It reads what a stopped call is about, passes
 * that on as a record, and lets the call go. It judges nothing. What it can't read in a few steps, it leaves to
 * the watcher: such a record has a ticket, and its thread stays stopped until the watcher answers. In an enforced
 * trial it also keeps the answers that the watcher gives in advance.
 *
 * ../tracer.py is the other end, and mirrors these structures.
 */
#define _GNU_SOURCE
#include <limits.h>
#include <pthread.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

enum record_kind {
    SYNCED = 1,   /* All that happened before the request has been passed on. value: errno of attaching.
                     number: how many permission events came from outside the container. */
    FORKED,       /* number: its id inside the container. value: the parent. */
    EXECUTED,     /* value: the thread that called exec. */
    EXITED,       /* value: the wait status. */
    CALLED,       /* number: the system call. Body: its arguments, then its places. */
    RETURNED,     /* The same, and value is the result. */
    FILE_EVENT,   /* number: fanotify's mask. value: the flags of the open, or -1. Body: a place, and
                     then the path by which it was opened, if that is another. */
    FILE_LOST,    /* value: errno. */
    OVERFLOWED,   /* value: how many file events were waiting. */
    WRITING,      /* number: the pipe or socket. value: its descriptor. Body: the first of the bytes. */
    WROTE_MORE,   /* Body: further bytes of that write. */
    WROTE,        /* value: its result. */
    REPLYING,     /* Like WRITING, with a ticket: it may be a server's reply, on a socket that is not tapped. */
    FIRST_LEFT,   /* Process 1 has ended as a program, and is kept. value: its exit code. */
    FIRST_ENDING, /* Process 1 is about to die, and the kernel will then kill all the others. */
    FIRST_DEAD,   /* No process is left. value: the wait status. */
    /* In an enforced trial. Each has a ticket, and a body like that of CALLED. */
    ASKS_TO_OPEN,   /* value: the flags. The second place is the path by which it is opened. */
    KERNEL_ASKS,    /* The same, for an open that has found another file than was asked about. */
    ASKS_TO_CHANGE, /* With no ticket, a grant covered it, and it has been made. value: its result. */
    CHANGE_FAILS,   /* Its paths lead nowhere. value: the result that it must be given. */
    ASKS_TO_WRITE,  /* After WRITING and WROTE_MORE, which hold all that it offers. number: the system call. */
    MAY_MODIFY,     /* It writes through a descriptor whose file is watched, or was opened to read only. Its place follows. */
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
    bool is_empty, lacks_folder;
    uint16_t path_size;
};

struct named_place {
    struct place place;
    char path[2 * PATH_MAX + 2];
};

/* What to read of each system call that the filter traps. The watcher sends the table. */
enum reading {
    NOTHING, HOLD, PATHS, REMOVAL, OPEN, OPEN_HOW, WRITE, WRITEV, SENDTO, SENDMSG, EXIT_GROUP, MODIFY,
    SENDMMSG, VMSPLICE, COPY, SUBMIT,
};

struct signature {
    int8_t reading;
    int8_t flags; /* Positions among the arguments, or -1. */
    struct path_argument { int8_t path, fd, may_follow; } target, source;
    int8_t takes_name;         /* It makes, moves or removes its target's name. */
    int8_t text, data, size;   /* Positions of further arguments that point at memory, and of the data's size. */
    int8_t bytes;              /* The data's size, if no argument gives it. */
    int8_t only_makes;         /* It fails if its target's name is taken. */
    int8_t is_grantable, mode; /* Whether a grant can cover it, and the position of a file's new mode. */
};

/* Where a path leads: to the name `last` in the folder `fd` or, if that is empty, to `fd` itself. */
struct handle {
    int fd;
    enum way { TO_NAME, TO_LINK, TO_FILE } way;
    bool has_path, wants_folder, is_followed;
    char written[PATH_MAX], last[NAME_MAX + 1];
};

struct thread {
    pid_t id, pid, inner_pid;
    int call;        /* The last that was trapped. */
    int number;      /* The call whose result is awaited, or -1. */
    bool hold_result;
    int open_flags;  /* Of the open that is under way, or -1. */
    uint64_t ticket; /* While it waits for the watcher. */
    uint64_t arguments[6];
    struct named_place *granted; /* The file that its open was asked about. Only the path's own bytes are there. */
    int permission;              /* The descriptor of its unanswered permission event, or 0. */
    bool awaits_kernel;          /* Its open has had no permission event yet. */
    bool waits_for_turn, is_refused, reads_only;
    bool goes_straight;          /* Its open's path was found to lead through no link. */
    bool is_watched;             /* Each write to the file that it is opening is to be asked about. */
    bool is_confirmed;           /* The kernel has found the file that was granted. */
    bool awaits_event;           /* Its open's event has not been read, and need not be if the file is known. */
    bool is_alone;               /* It has started no thread or process since its exec, and so shares no descriptor. */
    bool is_counted, is_lone;    /* Its open is under way, and has had no permission event since it needs none. */
    bool has_opened;             /* `permission` is no event's, but a copy of what its lone open has returned. */
    uint64_t fuse_mount;         /* Where it has been reading files on FUSE, or 0. */
    enum { NO_DETOUR, SHORTENED, WAITING } detour; /* How its call was changed, which is undone at the call's end. */
    long borrowed;                                 /* The word of its stack that a wait has overwritten. */
    int64_t copied_from;                           /* The offset in the file that its call copies from. */
    size_t copied_size;
    bool is_followed;                              /* The bytes of its call were passed on. */
};

#define MOST_SYSCALLS 512

/* main.c */
_Noreturn void quit(void);

/* stops.c */
extern struct first_process { pid_t pid; int threads; bool has_left, is_dead; const char *gate; } first; /* Process 1. */
struct thread *add_thread(pid_t id, pid_t pid, pid_t inner_pid);
struct thread *thread_of(pid_t id);
pid_t pid_of(pid_t thread);
int open_flags_of(pid_t thread);
struct record about(const struct thread *thread, enum record_kind kind, int64_t value);
void go_on(struct thread *thread, int signal);
bool serve_stops(void);
bool serve_next_stop(void);

/* calls.c */
struct __ptrace_syscall_info;
extern struct signature signatures[MOST_SYSCALLS];
extern uint64_t tickets;           /* The latest that was given. */
extern _Atomic bool awaits_answer; /* To the latest question. */
void tell(struct thread *thread, struct record head, const struct named_place *places, int count);
void ask(struct thread *thread, struct record head, const struct named_place *places, int count);
void hold(struct thread *thread, struct record head);
void follow_write(struct thread *thread, int64_t channel);
void call_begins(struct thread *thread, const struct __ptrace_syscall_info *call);
void call_ends(struct thread *thread, int64_t result);

/* copies.c */
void shorten(struct thread *thread, int position, uint64_t count);
bool end_detour(struct thread *thread, int64_t result);
bool look_at_source(struct thread *thread, bool to_pipe);
size_t read_source(const struct thread *thread, size_t done, char *to, size_t most);

/* cores.c */
extern _Atomic pid_t sharing_with; /* The thread on whose core the loop runs, or 0. */
extern _Atomic uint32_t stop_count;
void share_cores(pid_t watching_thread);
void note_stop(pid_t thread);
void note_other_process(void);

/* records.c */
void add_record(struct record head);
void add_to_body(const void *data, size_t size);
void flush_records(void);
void flush_records_quietly(void);

/* threads.c */
bool read_memory(pid_t thread, uint64_t address, void *to, size_t size);
void read_status(pid_t thread);
uint64_t status_field(const char *name, int base);
int status_list(const char *name, gid_t *values, int most);
void set_result(pid_t thread, int64_t result);
void set_argument(pid_t thread, int position, uint64_t value);
void skip_call(pid_t thread, int64_t result);
void exec_instead(pid_t thread, const char *program, const char *argument);
void undo_interruption(pid_t thread);

/* file_events.c */
extern pthread_mutex_t needs_room; /* Held by a second thread while it reads an event. */
void watch_files(int stored, int kernel_views, int64_t most_waiting);
void count_file_events(void);
void pass_file_events(void);
void pass_all_file_events(void);
void stop_watching_files(void);
void note_opened_name(const struct thread *thread);
bool is_on_fuse(int file, uint64_t device);
bool only_opens(const struct thread *thread);
void expect_open_event(struct thread *thread);
void pass_known_open(struct thread *thread, int result);

/* places.c */
extern int own_descriptors;
bool find_places(const struct thread *thread, const struct signature *signature, bool *is_folder);
void add_places(void);
bool name_as_written(struct named_place *found, const struct thread *thread, struct path_argument argument,
                     const char *path);
bool describe(struct place *place, int at, const char *name);
bool describe_file(struct named_place *found, int fd);
bool find_in_folder(struct named_place *found, int folder, const char *last, bool may_follow);
bool find_beneath(struct named_place *found, int start, char *path, bool may_follow);
void add_place(const struct named_place *found);
bool read_path(pid_t thread, uint64_t address, char path[PATH_MAX]);
int open_beneath(int start, const char *folder);
int descriptor_in(const struct thread *thread, struct path_argument argument);

/* starts.c */
void forget_starts(void);
void forget_name_of_start(void);
const char *start_of(pid_t thread, const char *path, int at);
struct link { int folder; char name[48]; } link_to(const struct thread *thread, int fd);
int copy_descriptor(const struct thread *thread, int fd);
int hold_descriptor(const struct thread *thread, int fd, bool is_fuse);
int borrow_start(const struct thread *thread, const char *path, int at);
void give_back_start(int start);
int open_start(const struct thread *thread, const char *path, int at);
ssize_t name_start(const struct thread *thread, int at, char name[PATH_MAX]);

/* pipes.c */
enum write_kind { OTHER_WRITE, FOLLOWED_WRITE, ADDRESSED_WRITE, REPLYING_WRITE };
void tap(int64_t channel, bool is_tapped);
void add_start_of_write(const struct thread *thread);
int written_descriptor(const struct thread *thread);
bool submits_to_channel(struct thread *thread);
enum write_kind classify_write(struct thread *thread, enum reading reading, int64_t *channel);
void pass_write(const struct thread *thread, enum reading reading, int64_t channel);
void pass_write_result(const struct thread *thread, enum reading reading, int64_t result);
void pass_whole_write(const struct thread *thread, enum reading reading, int64_t channel);

/* opens.c */
extern int permissions; /* The fanotify group whose events wait for an answer. -1 unless the trial is enforced. */
extern _Atomic int64_t outside_opens;
extern pthread_mutex_t shared; /* Held to free a thread or its grant, and to queue or answer its permission event. */
bool ask_about_open(struct thread *thread, const struct signature *signature, struct record head);
void open_to_read_only(struct thread *thread);
void end_open(struct thread *thread);
bool ask_about_modifying(struct thread *thread, int fd, struct record head);
bool take_permission_event(void);
void decide_open(struct thread *thread, bool allows);
bool holds_lone_open(struct thread *thread, int result);
void forget_grant(struct thread *thread);
void refuse_if_it_holds_a_lock(const struct thread *thread);
bool gives_privilege(const struct thread *thread, const struct signature *signature);

/* turns.c */
void enforce_with(int group);
void wait_for_turn(struct thread *thread);
void serve_turns(void);
int64_t make_change(struct thread *thread);

/* lone_opens.c */
void hold_mounts(char **paths, int count);
bool is_on_marked_mount(const struct place *place);
int hold_returned(const struct thread *thread, int fd);
void unmute_mounts(void);
void count_open(struct thread *thread, const struct place *foreseen);
void uncount_open(struct thread *thread);

/* grants.c */
enum access { TO_READ = 1, TO_WRITE = 2 };
void grant_folder(const char *path, int access);
void except_names(const char *pattern, int access);
void revoke_grants(void);
bool is_granted_ahead(const struct named_place *place, int access);

/* resolve.c */
void prepare_to_resolve(void);
void forget_caller(void);
int read_caller(pid_t thread, bool needs_umask);
int begin_handle(struct handle *handle, const struct thread *thread, struct path_argument argument, enum way way);
int follow_handles(struct handle *handles, int count, int root, pid_t inner_pid, bool as_caller);
bool names_folder_itself(const struct handle *handle);
bool describe_handle(struct named_place *place, const struct handle *handle);
int64_t perform(const struct thread *thread, int number, const struct signature *signature, struct handle handles[2],
                int root);
