#include "supervisor.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

/* A pipe would not show the child's end, since programs that a driver starts can inherit it. */
#define CHECK_MILLISECONDS 200

static pid_t child;

/* The child leads a group, which has the compilers and the self-tests that it started. */
static void stop(int status) {
  kill(-child, SIGKILL);
  _exit(status);
}

static void relay(int to_child) {
  static char bytes[1 << 16];
  ssize_t count = read(STDIN_FILENO, bytes, sizeof bytes);
  if (count < 0 && (errno == EINTR || errno == EAGAIN)) return;
  if (count <= 0) stop(0);
  for (ssize_t done = 0, written; done < count; done += written) {
    if ((written = write(to_child, bytes + done, (size_t)(count - done))) < 0) return;
  }
}

static void supervise(int to_child) {
  signal(SIGHUP, stop); /* adbd sends it when the connection is gone. */
  signal(SIGINT, stop);
  signal(SIGTERM, stop);
  signal(SIGPIPE, SIG_IGN);
  int status = 0;
  while (!waitpid(child, &status, WNOHANG)) {
    struct pollfd input = {STDIN_FILENO, POLLIN, 0};
    if (poll(&input, 1, CHECK_MILLISECONDS) > 0) relay(to_child);
  }
  if (WIFSIGNALED(status)) {
    printf("\ndied signal %d\n", WTERMSIG(status));
  } else {
    printf("\ndied status %d\n", WEXITSTATUS(status));
  }
  fflush(stdout);
  stop(1);
}

bool continue_supervised(void) {
  int ends[2];
  if (pipe(ends) || (child = fork()) < 0) return false;
  setpgid(child, child); /* In both, so that neither has to wait for the other. */
  if (child) {
    close(ends[0]);
    supervise(ends[1]);
  }
  dup2(ends[0], STDIN_FILENO);
  close(ends[0]);
  close(ends[1]);
  return true;
}
