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
    struct grant *next;
    char text[];
};

static void *folders;
static struct grant *exceptions;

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

void except_names(const char *pattern, int access)
{
    struct grant *grant = new_grant(pattern, access);
    grant->next = exceptions;
    exceptions = grant;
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
    for (const struct grant *each = exceptions; each; each = each->next) {
        char start = *each->text;
        bool may_match = each->access & access && (start == *name || start == '*' || start == '?' || start == '[');
        if (may_match && fnmatch(each->text, name, FNM_NOESCAPE) != FNM_NOMATCH)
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
