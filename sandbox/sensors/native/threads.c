/* A stopped thread's memory, status and registers. A call on one that was killed meanwhile does nothing. */
#include "tracer.h"

#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/user.h>
#include <unistd.h>

#define ERESTARTNOHAND 514

#ifdef __aarch64__
#define RESULT regs[0]
#define ARGUMENT_0 regs[0]
#define ARGUMENT_1 regs[1]
#define ARGUMENT_2 regs[2]
#define STACK sp
#else
#define RESULT rax
#define ARGUMENT_0 rdi
#define ARGUMENT_1 rsi
#define ARGUMENT_2 rdx
#define STACK rsp
#endif

bool read_memory(pid_t thread, uint64_t address, void *to, size_t size)
{
    struct iovec ours = {to, size}, theirs = {(void *)address, size};
    return process_vm_readv(thread, &ours, 1, &theirs, 1, 0) == (ssize_t)size;
}

static char status[1 << 20]; /* The list of groups can be that long. */

/* Of a thread that is gone, every field is then 0. */
void read_status(pid_t thread)
{
    snprintf(status, sizeof status, "/proc/%d/status", thread);
    int file = open(status, O_RDONLY);
    ssize_t size = read(file, status, sizeof status - 1);
    close(file);
    status[size > 0 ? size : 0] = 0;
}

/* The last value of a line like "\nTgid:". The kernel escapes a line break in a process's name. */
uint64_t status_field(const char *name, int base)
{
    const char *line = strstr(status, name);
    const char *last = line ? memrchr(line, '\t', strchrnul(line + 1, '\n') - line) : NULL;
    return last ? strtoull(last, NULL, base) : 0;
}

/* The numbers of a line like "\nGroups:". Gives their count. */
int status_list(const char *name, gid_t *values, int most)
{
    char *at = strstr(status, name);
    int count = 0;
    for (at = at ? at + strlen(name) : ""; count < most && *(at += strspn(at, " \t")) >= '0' && *at <= '9';)
        values[count++] = strtoul(at, &at, 10);
    return count;
}

static bool registers(int request, pid_t thread, struct user_regs_struct *values)
{
    return ptrace(request, thread, NT_PRSTATUS, &(struct iovec){values, sizeof *values}) == 0;
}

static void replace_call(pid_t thread, struct user_regs_struct *values, int number)
{
#ifdef __aarch64__
    ptrace(PTRACE_SETREGSET, thread, NT_ARM_SYSTEM_CALL, &(struct iovec){&number, sizeof number});
#else
    values->orig_rax = number;
#endif
    registers(PTRACE_SETREGSET, thread, values);
}

void set_result(pid_t thread, int64_t result)
{
    struct user_regs_struct values;
    if (registers(PTRACE_GETREGSET, thread, &values)) {
        values.RESULT = result;
        registers(PTRACE_SETREGSET, thread, &values);
    }
}

/* One of the first three. */
void set_argument(pid_t thread, int position, uint64_t value)
{
    struct user_regs_struct values;
    if (registers(PTRACE_GETREGSET, thread, &values)) {
        *(position == 0 ? &values.ARGUMENT_0 : position == 1 ? &values.ARGUMENT_1 : &values.ARGUMENT_2) = value;
        registers(PTRACE_SETREGSET, thread, &values);
    }
}

void skip_call(pid_t thread, int64_t result)
{
    struct user_regs_struct values;
    if (registers(PTRACE_GETREGSET, thread, &values)) {
        values.RESULT = result;
        replace_call(thread, &values, -1);
    }
}

/* For a call that never returns, so its caller's stack is free to hold the arguments. */
void exec_instead(pid_t thread, const char *program, const char *argument)
{
    struct user_regs_struct values;
    struct frame { uint64_t argv[3]; char program[24], argument[8]; } frame = {0};
    if (!registers(PTRACE_GETREGSET, thread, &values))
        return;
    frame.argv[0] = values.STACK + offsetof(struct frame, program);
    frame.argv[1] = values.STACK + offsetof(struct frame, argument);
    snprintf(frame.program, sizeof frame.program, "%s", program);
    snprintf(frame.argument, sizeof frame.argument, "%s", argument);
    struct iovec ours = {&frame, sizeof frame}, theirs = {(void *)values.STACK, sizeof frame};
    if (process_vm_writev(thread, &ours, 1, &theirs, 1, 0) < 0)
        return;
    values.ARGUMENT_0 = frame.argv[0];
    values.ARGUMENT_1 = values.STACK;
    values.ARGUMENT_2 = 0;
    replace_call(thread, &values, SYS_execve);
}

/* A traced thread is woken even by a signal that it ignores, such as SIGCHLD, and a call like epoll_wait then fails
 * with EINTR. This has the kernel make the call again, unless a handler runs. On aarch64 the call's first argument
 * is lost by now. */
void undo_interruption(pid_t thread)
{
#ifdef __aarch64__
    (void)thread;
#else
    struct user_regs_struct values;
    if (!registers(PTRACE_GETREGSET, thread, &values) || (int64_t)values.rax != -EINTR)
        return;
    if ((int64_t)values.orig_rax >= 0 && values.orig_rax != SYS_close)
        set_result(thread, -ERESTARTNOHAND);
#endif
}
