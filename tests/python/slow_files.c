// Preloaded, this makes each open and each read of a file named *.jpg take SLOW_MICROS more microseconds, as on a
// network file system. `most_waiting` is the most calls that have waited at one time.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

atomic_int most_waiting;
static atomic_int waiting;
// A file is read once, by the thread that opened it.
static _Thread_local int slow_file = -1;
static int (*real_open)(const char *, int, ...);
static ssize_t (*real_read)(int, void *, size_t);

static void delay(void) {
    int now = ++waiting, most = most_waiting;
    while (now > most && !atomic_compare_exchange_weak(&most_waiting, &most, now)) {}
    usleep(atoi(getenv("SLOW_MICROS")));
    --waiting;
}

int open64(const char *path, int flags, ...) {
    va_list rest;
    va_start(rest, flags);
    int mode = va_arg(rest, int);
    va_end(rest);
    if (!real_open) real_open = dlsym(RTLD_NEXT, "open64");
    const char *extension = strrchr(path, '.');
    int is_slow = extension && !strcmp(extension, ".jpg");
    if (is_slow) delay();
    int file = real_open(path, flags, mode);
    slow_file = is_slow ? file : -1;
    return file;
}

ssize_t read(int file, void *to, size_t len) {
    if (!real_read) real_read = dlsym(RTLD_NEXT, "read");
    if (file == slow_file) {
        slow_file = -1;
        delay();
    }
    return real_read(file, to, len);
}
