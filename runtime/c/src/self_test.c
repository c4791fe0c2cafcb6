/* Intel's CPU runtime does not tell a program what it compiles for, and aborts on an instruction
 * that it cannot select. It works in a fork, so there the test runs in a child. Other drivers do
 * not, and their spellings are written to give a build error where they do not suit. */
#include "self_test.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "device_rules.h"

#define TIMEOUT_MS 30000

typedef enum { UNKNOWN, FAILED = 'n', PASSED = 'y' } verdict;

static verdict run(const device *on, const self_test *test) {
  const cl_icd_dispatch *api = &on->api;
  const char *source = test->source;
  cl_int answers[CLMLC_SELF_TEST_ITEMS] = {0};
  size_t items = COUNT_OF(answers), required[3] = {0};
  cl_command_queue queue = api->clCreateCommandQueue(on->context, on->id, 0, NULL);
  cl_mem buffer =
      api->clCreateBuffer(on->context, CL_MEM_COPY_HOST_PTR, sizeof answers, answers, NULL);
  cl_program program = api->clCreateProgramWithSource(on->context, 1, &source, NULL, NULL);
  bool is_ready = queue && buffer && program;
  bool is_built = is_ready && !api->clBuildProgram(program, 1, &on->id, test->options, NULL, NULL);
  cl_kernel kernel = is_built ? api->clCreateKernel(program, "self_test", NULL) : NULL;
  if (kernel) {
    api->clGetKernelWorkGroupInfo(kernel, on->id, CL_KERNEL_COMPILE_WORK_GROUP_SIZE,
                                  sizeof required, required, NULL);
  }
  size_t group = larger(required[0], 1);
  bool passed =
      kernel && !api->clSetKernelArg(kernel, 0, sizeof buffer, &buffer) &&
      !api->clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &items, &group, 0, NULL, NULL) &&
      !api->clEnqueueReadBuffer(queue, buffer, CL_TRUE, 0, sizeof answers, answers, 0, NULL, NULL);
  for (size_t i = 0; i < items; i++) passed &= answers[i] == 1;
  if (kernel) api->clReleaseKernel(kernel);
  if (program) api->clReleaseProgram(program);
  if (buffer) api->clReleaseMemObject(buffer);
  if (queue) api->clReleaseCommandQueue(queue);
  return passed ? PASSED : is_ready ? FAILED : UNKNOWN;
}

static void leave(void) { _exit(0); }

/* However the child ends, none of the application's handlers may run, and nothing is printed. */
static void become_quiet(void) {
  static const int crashes[] = {SIGABRT, SIGBUS, SIGFPE, SIGILL, SIGSEGV, SIGTRAP};
  for (size_t i = 0; i < COUNT_OF(crashes); i++) signal(crashes[i], SIG_DFL);
  setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
  atexit(leave);
  int nowhere = open("/dev/null", O_WRONLY);
  dup2(nowhere, STDOUT_FILENO);
  dup2(nowhere, STDERR_FILENO);
}

/* The answer comes through a pipe, because the application may take every child's status. */
static verdict run_in_child(const device *on, const self_test *test) {
  int ends[2];
  if (pipe(ends)) return UNKNOWN;
  pid_t child = fork();
  if (child == 0) {
    int out = fcntl(ends[1], F_DUPFD, STDERR_FILENO + 1);
    become_quiet();
    char found = (char)run(on, test);
    _exit(write(out, &found, 1) != 1);
  }
  close(ends[1]);
  char answer = UNKNOWN;
  if (child > 0) {
    struct pollfd waiting = {ends[0], POLLIN, 0};
    int ready;
    while ((ready = poll(&waiting, 1, TIMEOUT_MS)) < 0 && errno == EINTR) continue;
    if (ready <= 0) kill(child, SIGKILL);
    if (ready > 0 && read(ends[0], &answer, 1) != 1) answer = FAILED;
    while (waitpid(child, NULL, 0) < 0 && errno == EINTR) continue;
  }
  close(ends[0]);
  return (verdict)answer;
}

static verdict recall(const cache *verdicts, span key) {
  span file, value;
  if (!clmlc_cache_get(verdicts, key, &file, &value)) return UNKNOWN;
  verdict stored = (verdict)((const char *)value.data)[0];
  clmlc_unmap_file(&file);
  return stored;
}

static void remember(const cache *verdicts, span key, verdict found) {
  char letter = (char)found;
  clmlc_cache_put(verdicts, key, (span){&letter, 1});
}

bool clmlc_passes(const device *on, const cache *verdicts, const self_test *test, bool retry) {
  /* No query shows that Intel's runtime has been told to compile for another processor. */
  const char *processor = getenv("CL_CONFIG_CPU_TARGET_ARCH");
  text identity = {0};
  clmlc_print(&identity, "self-test\n%s\n%s\n%s\n%s\n%s\n%s", on->description, on->driver,
              test->hardware, processor ? processor : "", test->options, test->source);
  span key = {identity.data, identity.length};
  verdict found = identity.failed ? FAILED : recall(verdicts, key);
  if (!identity.failed && (found == UNKNOWN || (found == FAILED && retry))) {
    /* If a driver crashes the process all the same, it is not given a second chance. */
    if (!on->is_intel_cpu) remember(verdicts, key, FAILED);
    found = on->is_intel_cpu ? run_in_child(on, test) : run(on, test);
    remember(verdicts, key, found);
  }
  free(identity.data);
  return found == PASSED;
}
