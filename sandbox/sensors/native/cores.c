/* Sharing a core with a thread that makes one trapped call after another. This bears on speed alone.
 *
 * The kernel wakes a task on an idle core if it can, and in a virtual machine that costs up to eight times as much as a
 * switch on one core. A core that runs only SCHED_IDLE tasks counts as idle. So if the loop takes that policy and keeps
 * to the thread's core, the two take turns there.
 *
 * But any other task would then starve the loop. So a second thread makes these choices, and takes them back as soon
 * as someone waits.
 */
#include "tracer.h"

#include <fcntl.h>
#include <poll.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#define LOOK_US 2000
#define REST_US 4000
#define LONGEST_REST_US 1280000
#define FEWEST_STOPS 8   /* In one rest, for sharing to begin. */
#define QUIET_LOOKS 10   /* With no stop, for it to end. */
#define WORTH_A_WAIT 200 /* So many stops save more time than one starving costs. */
#define STATE_TO_CORE 36 /* Fields of /proc/PID/stat. */

_Atomic pid_t sharing_with;
_Atomic uint32_t stop_count;
static _Atomic pid_t last_thread;
static _Atomic uint32_t interruptions;
static pid_t loop, watcher;
static cpu_set_t own_cores;

void note_stop(pid_t thread)
{
    stop_count++;
    if (thread != last_thread) {
        last_thread = thread;
        interruptions++;
    }
}

/* The proxy takes part. It would take the shared core for an idle one. */
void note_other_process(void)
{
    interruptions += FEWEST_STOPS;
}

/* The core on which the thread last ran. -1 if it is gone, or if the loop may not run there. */
static int core_of(pid_t thread, bool *is_stopped)
{
    char text[1024];
    snprintf(text, sizeof text, "/proc/%d/stat", thread);
    int file = open(text, O_RDONLY);
    ssize_t size = read(file, text, sizeof text - 1);
    close(file);
    text[size > 0 ? size : 0] = 0;
    char *field = strrchr(text, ')');
    *is_stopped = field && field[2] == 't';
    for (int count = 0; field && count <= STATE_TO_CORE; count++)
        field = strchr(field + 1, ' ');
    return field && CPU_ISSET(atoi(field), &own_cores) ? atoi(field) : -1;
}

static bool is_anything_pending(void)
{
    siginfo_t stop = {0};
    struct pollfd sources[2] = {{STDIN_FILENO, POLLIN, 0}, {permissions, POLLIN, 0}};
    waitid(P_ALL, 0, &stop, WEXITED | WNOHANG | WNOWAIT | __WALL);
    return stop.si_pid || poll(sources, 2, 0) > 0;
}

/* Keeps the loop on the core of the thread that last stopped. False if that starved it. */
static bool share(void)
{
    uint32_t seen = stop_count, seen_interruptions = interruptions;
    int quiet = 0, held_core = -1, crowding = 0;
    for (bool was_wanted = false; quiet < QUIET_LOOKS && crowding < 2 * FEWEST_STOPS;) {
        bool is_stopped;
        int core = core_of(sharing_with = last_thread, &is_stopped);
        if (core >= 0 && core != held_core) {
            cpu_set_t one, others;
            CPU_ZERO(&one);
            CPU_SET(held_core = core, &one);
            sched_setaffinity(loop, sizeof one, &one);
            CPU_XOR(&others, &own_cores, &one);
            sched_setaffinity(0, sizeof others, &others);
            sched_setaffinity(watcher, sizeof others, &others); /* It would take that core for an idle one. */
        }
        bool is_wanted = (is_stopped && !awaits_answer) || is_anything_pending();
        if (quiet && was_wanted && is_wanted)
            return false;
        was_wanted = is_wanted;
        usleep(LOOK_US);
        uint32_t fresh = stop_count - seen, fresh_interruptions = interruptions - seen_interruptions;
        seen += fresh;
        seen_interruptions += fresh_interruptions;
        quiet = fresh ? 0 : quiet + 1;
        crowding = crowding * 7 / 8 + fresh_interruptions;
    }
    return true;
}

/* It may be waiting for a child, and for nothing else. A signal could cut another of its calls short. */
static void wake_loop(void)
{
    pid_t child;
    while ((child = vfork()) < 0)
        usleep(REST_US);
    if (!child)
        _exit(0);
}

static void *choose_cores(void *nothing)
{
    /* Whoever may not raise a priority could not leave SCHED_IDLE again. */
    if (setpriority(PRIO_PROCESS, gettid(), getpriority(PRIO_PROCESS, loop) - 1))
        return nothing;
    for (int rest_us = REST_US;;) {
        uint32_t before = stop_count, interruptions_before = interruptions;
        usleep(REST_US);
        if (stop_count - before < FEWEST_STOPS * (1 + interruptions - interruptions_before))
            continue;
        sched_setscheduler(loop, SCHED_IDLE, &(struct sched_param){0});
        uint32_t shared_from = stop_count;
        bool went_well = share() || stop_count - shared_from > WORTH_A_WAIT;
        sharing_with = 0;
        sched_setscheduler(loop, SCHED_OTHER, &(struct sched_param){0});
        sched_setaffinity(loop, sizeof own_cores, &own_cores);
        sched_setaffinity(watcher, sizeof own_cores, &own_cores);
        wake_loop();
        rest_us = went_well ? REST_US : rest_us < LONGEST_REST_US ? rest_us * 2 : rest_us;
        usleep(rest_us - REST_US);
    }
}

void share_cores(pid_t watching_thread)
{
    pthread_t second;
    watcher = watching_thread;
    loop = getpid();
    if (sched_getscheduler(0) == SCHED_OTHER && !sched_getaffinity(0, sizeof own_cores, &own_cores))
        pthread_create(&second, NULL, choose_cores, NULL);
}
