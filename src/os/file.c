#include "os/file.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/error.h"
#include "os/descriptor.h"

ncclResult_t file_make_folders(const char *path) {
  char folder[PATH_MAX];
  for (const char *end = path; (end = strchr(end + 1, '/'));) {
    snprintf(folder, sizeof folder, "%.*s", (int)(end - path), path);
    if (access(folder, F_OK) != 0 && mkdir(folder, S_IRWXU) != 0 && errno != EEXIST)
      return error_system("cannot make the folder %s", folder);
  }
  return ncclSuccess;
}

void file_nearest(const char *path, char nearest[PATH_MAX]) {
  snprintf(nearest, PATH_MAX, "%s%s", path[0] == '/' ? "/" : "./", path);
  for (char *slash; access(nearest, F_OK) != 0 && (slash = strrchr(nearest + 1, '/'));) *slash = 0;
}

/* A file server may keep open() waiting, so this cannot use DESCRIPTOR_OPEN. */
ncclResult_t file_create(const char *path, int *fd) {
  *fd = -1;
  TRY(file_make_folders(path));
  int opened = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, S_IRUSR | S_IWUSR);
  *fd = descriptor_own(opened);
  return *fd >= 0 ? ncclSuccess : error_system("cannot make %s", path);
}

ncclResult_t file_write(int fd, const char *data, size_t bytes) {
  for (size_t done = 0; done < bytes;) {
    ssize_t written = write(fd, data + done, bytes - done);
    if (written < 0 && errno != EINTR) return error_system("cannot write");
    if (written > 0) done += (size_t)written;
  }
  return ncclSuccess;
}
