/* Answers that the watcher has given in advance, in an enforced trial. ../../enforcement/grants.py says when it may.
 *
 * A grant is for the names in one folder, and perhaps for all below it. It covers no path that leads from there through
 * a name which the watcher has excepted.
 */
#include "tracer.h"

#include <fnmatch.h>
#include <search.h>
#include <stdlib.h>
#include <string.h>

#define BELOW_SHIFT 2 /* In a folder's access, the higher bits are for what is below it. */

struct grant {
    int access;
    char text[];
};

static void *folders;
static struct exception {
    uint64_t letters; /* Those that a name must have to fit. Most names are ruled out by them. */
    struct grant *pattern;
} *exceptions;
static size_t exception_count;

static struct grant *new_grant(const char *text, int access)
{
    struct grant *grant = malloc(sizeof *grant + strlen(text) + 1);
    if (!grant)
        quit();
    grant->access = access;
    strcpy(grant->text, text);
    return grant;
}

static struct grant *grant_of(const void *text)
{
    return (struct grant *)((char *)text - offsetof(struct grant, text));
}

static int compare(const void *one, const void *other)
{
    return strcmp(one, other);
}

static void free_grant(void *text)
{
    free(grant_of(text));
}

void grant_folder(const char *path, int access)
{
    if (!tsearch(new_grant(path, access)->text, &folders, compare))
        quit();
}

/* A set of characters, in which some share a bit. */
static uint64_t letters_of(const char *text, size_t size, const char *left_out)
{
    uint64_t letters = 0;
    for (const char *at = text; at < text + size; at++)
        letters |= *left_out && strchr(left_out, *at) ? 0 : 1ULL << (*at & 63);
    return letters;
}

void except_names(const char *pattern, int access)
{
    if (!(exceptions = reallocarray(exceptions, exception_count + 1, sizeof *exceptions)))
        quit();
    uint64_t letters = letters_of(pattern, strcspn(pattern, "["), "*?");
    exceptions[exception_count++] = (struct exception){letters, new_grant(pattern, access)};
}

void revoke_grants(void)
{
    tdestroy(folders, free_grant);
    folders = NULL;
}

/* The watcher matches characters and not bytes, and writes a byte that is none with a backslash. */
static bool is_plain(const char *name)
{
    const char *at = name;
    while (*at >= ' ' && *at <= '~' && *at != '\\')
        at++;
    return at != name && !*at;
}

static bool is_excepted(const char *name, int access)
{
    uint64_t lacking = ~letters_of(name, strlen(name), "");
    for (const struct exception *each = exceptions; each < exceptions + exception_count; each++) {
        if (!(each->letters & lacking) && each->pattern->access & access &&
            fnmatch(each->pattern->text, name, FNM_NOESCAPE) != FNM_NOMATCH)
            return true;
    }
    return false;
}

/* The nearest folder that has a grant decides. */
bool is_granted_ahead(const struct named_place *place, int access)
{
    char path[sizeof place->path];
    memcpy(path, place->path, place->place.path_size);
    path[place->place.path_size] = 0;
    int needed = access;
    for (char *name; (name = strrchr(path, '/')); needed = access << BELOW_SHIFT) {
        *name++ = 0;
        if (!is_plain(name) || is_excepted(name, access))
            return false;
        void **folder = tfind(path, &folders, compare);
        if (folder)
            return !(~grant_of(*folder)->access & needed);
    }
    return false;
}
