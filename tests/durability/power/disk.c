// Loaded into a process with LD_PRELOAD, this keeps a copy of exactly what the process has synced.
//
// In the folder $TEST_DISK:
//   synced/INODE  a file's content, or a folder's lines of "INODE d|f NAME", as of its last sync
//   held/INODE    a link, so that no other file gets the same inode
//   trace         the path of each sync, once it is over
//   failing       the sync of a path that matches this pattern fails
//   ignored       the sync of a path that matches this pattern does nothing
//
// As on Linux, what a failed sync should have written is not written by a later one, unless it is written again.
#define _GNU_SOURCE
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { CLEAN, DIRTY, LOST };
enum { MAX_FILES = 256, MAX_BYTES = 16 << 20 };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct { ino_t inode; char *bytes; } files[MAX_FILES];

static char *in_disk(char *path, const char *name, ino_t inode) {
    int length = snprintf(path, PATH_MAX, "%s/%s", getenv("TEST_DISK"), name);
    if (inode) snprintf(path + length, PATH_MAX - length, "/%lu", (unsigned long)inode);
    return path;
}

// Whether each of a file's bytes is CLEAN, DIRTY or LOST.
static char *states_of(ino_t inode) {
    for (int index = 0; index < MAX_FILES; index++) {
        if (!files[index].bytes) files[index].inode = inode, files[index].bytes = calloc(MAX_BYTES, 1);
        if (files[index].inode == inode) return files[index].bytes;
    }
    abort();
}

static int matches(const char *setting, const char *path) {
    char name[PATH_MAX], pattern[PATH_MAX] = "";
    FILE *file = fopen(in_disk(name, setting, 0), "re");
    if (!file) return 0;
    int is_match = fgets(pattern, sizeof pattern, file) && fnmatch(pattern, path, 0) == 0;
    fclose(file);
    return is_match;
}

static void save_folder(const char *path, FILE *out) {
    char held[PATH_MAX];
    DIR *folder = opendir(path);
    for (struct dirent *entry; (entry = readdir(folder));) {
        struct stat found;
        if (!strcmp(entry->d_name, ".") || !strcmp(entry->d_name, "..")) continue;
        if (fstatat(dirfd(folder), entry->d_name, &found, 0)) continue;
        fprintf(out, "%lu %c %s\n", (unsigned long)found.st_ino, S_ISDIR(found.st_mode) ? 'd' : 'f', entry->d_name);
        (void)!linkat(dirfd(folder), entry->d_name, AT_FDCWD, in_disk(held, "held", found.st_ino), 0);
    }
    closedir(folder);
}

static void save_file(const char *by_fd, ino_t inode, FILE *out) {
    char held[PATH_MAX], *states = states_of(inode), *content = malloc(MAX_BYTES);
    FILE *in = fopen(by_fd, "re");
    size_t length = fread(content, 1, MAX_BYTES, in);
    for (size_t at = 0; at < length; at++) {
        if (states[at] == LOST) content[at] = 0;
        if (states[at] == DIRTY) states[at] = CLEAN;
    }
    fwrite(content, 1, length, out);
    fclose(in);
    free(content);
    (void)!linkat(AT_FDCWD, by_fd, AT_FDCWD, in_disk(held, "held", inode), AT_SYMLINK_FOLLOW);
}

int fsync(int fd) {
    char by_fd[64], path[PATH_MAX] = "", draft[PATH_MAX], name[PATH_MAX];
    struct stat found;
    snprintf(by_fd, sizeof by_fd, "/proc/self/fd/%d", fd);
    if (fstat(fd, &found) || readlink(by_fd, path, sizeof path - 1) < 0) return -1;
    pthread_mutex_lock(&lock);
    int fails = matches("failing", path);
    if (fails) {
        char *states = states_of(found.st_ino);
        for (off_t at = 0; at < found.st_size; at++) states[at] = states[at] == CLEAN ? CLEAN : LOST;
    } else if (!matches("ignored", path)) {
        FILE *out = fopen(in_disk(draft, "draft", 0), "we");
        if (S_ISDIR(found.st_mode)) save_folder(by_fd, out); else save_file(by_fd, found.st_ino, out);
        fclose(out);
        rename(draft, in_disk(name, "synced", found.st_ino));
    }
    FILE *trace = fopen(in_disk(name, "trace", 0), "ae");
    fprintf(trace, "%s\n", path);
    fclose(trace);
    pthread_mutex_unlock(&lock);
    errno = EIO;
    return fails ? -1 : 0;
}

int fdatasync(int fd) {
    return fsync(fd);
}

ssize_t pwrite64(int fd, const void *bytes, size_t count, off64_t offset) {
    struct stat found;
    pthread_mutex_lock(&lock);
    ssize_t written = syscall(SYS_pwrite64, fd, bytes, count, offset);
    if (written > 0 && !fstat(fd, &found) && found.st_nlink) memset(states_of(found.st_ino) + offset, DIRTY, written);
    pthread_mutex_unlock(&lock);
    return written;
}
