/* Preloaded, it counts the calls that change anything under one folder, and spoils the chosen one. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { KILL, FULL, ONCE }; /* in the order of `FAULTS` */
static char root[PATH_MAX];
static long calls, chosen;
static int fault;

void arm(const char *folder, long call, int kind) {
    snprintf(root, sizeof root, "%s", folder);
    calls = 0, chosen = call, fault = kind;
}

long counted(void) { return calls; }

static int is_under(int at, const char *path) {
    char link[64], target[PATH_MAX] = "";
    if (!*root) return 0;
    if (*path != '/') {
        snprintf(link, sizeof link, "/proc/self/fd/%d", at);
        if (readlink(link, target, sizeof target - 1) < 0) return 0;
        path = target;
    }
    return !strncmp(path, root, strlen(root));
}

/* A full disk stays full, though it still lets files be renamed, synced and removed. */
static int fails(int at, const char *path, int takes_room) {
    if (!is_under(at, path) || ++calls < chosen) return 0;
    if (fault == KILL) raise(SIGKILL);
    if (fault == ONCE ? calls != chosen : !takes_room) return 0;
    errno = fault == ONCE ? EIO : ENOSPC;
    return 1;
}

static int tears(int file) { return fault == KILL && calls + 1 == chosen && is_under(file, ""); }
static int creates(const char *path, int flags) { return flags & O_CREAT && access(path, F_OK); }

#define REAL(name) ((__typeof__(&name))dlsym(RTLD_NEXT, #name))
#define WRAP(type, name, parameters, arguments, failure) \
    type name parameters { return (failure) ? -1 : REAL(name) arguments; }

ssize_t write(int file, const void *data, size_t size) {
    if (tears(file)) REAL(write)(file, data, size / 2);
    return fails(file, "", 1) ? -1 : REAL(write)(file, data, size);
}

/* The kernel finishes a write within one page, kill or no kill, so SQLite's are torn by the page. */
ssize_t pwrite64(int file, const void *data, size_t size, off64_t at) {
    size_t first = 4096 - at % 4096;
    if (first < size && tears(file)) REAL(pwrite64)(file, data, first, at);
    return fails(file, "", 1) ? -1 : REAL(pwrite64)(file, data, size, at);
}

int open64(const char *path, int flags, ...) {
    va_list rest;
    va_start(rest, flags);
    mode_t mode = va_arg(rest, mode_t);
    va_end(rest);
    int changes = *root && (creates(path, flags) || flags & O_TRUNC);
    return changes && fails(AT_FDCWD, path, 1) ? -1 : REAL(open64)(path, flags, mode);
}

ssize_t sendfile64(int, int, off64_t *, size_t);
WRAP(ssize_t, sendfile64, (int f, int g, off64_t *at, size_t n), (f, g, at, n), fails(f, "", 1))
WRAP(int, ftruncate64, (int f, off64_t size), (f, size), fails(f, "", 0))
WRAP(int, fsync, (int f), (f), fails(f, "", 0))
WRAP(int, fdatasync, (int f), (f), fails(f, "", 0))
WRAP(int, mkdir, (const char *p, mode_t m), (p, m), creates(p, O_CREAT) && fails(AT_FDCWD, p, 1))
WRAP(int, link, (const char *p, const char *q), (p, q), fails(AT_FDCWD, q, 1))
WRAP(int, linkat, (int a, const char *p, int b, const char *q, int f), (a, p, b, q, f), fails(b, q, 1))
WRAP(int, rename, (const char *p, const char *q), (p, q), fails(AT_FDCWD, q, 0))
WRAP(int, rmdir, (const char *p), (p), fails(AT_FDCWD, p, 0))
WRAP(int, unlink, (const char *p), (p), !creates(p, O_CREAT) && fails(AT_FDCWD, p, 0))
WRAP(int, unlinkat, (int at, const char *p, int flags), (at, p, flags), fails(at, p, 0))
