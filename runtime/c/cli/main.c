/* clmlc-run: runs an artifact from .npy files to .npy files. */
#include "support.h"

#include <ctype.h>
#include <errno.h>
#include <signal.h>
#include <stdio.h>

#include "arguments.h"
#include "folders.h"
#include "npy.h"
#include "process.h"

#define WARM_UP_RUNS 3

typedef struct {
  npy_array *arrays;
  clmlc_tensor *tensors;
  size_t count;
} inputs;

/* Names come from the model, and must not drive the terminal. */
static void print_name(const char *name) {
  for (; *name; name++) putchar(iscntrl((unsigned char)*name) ? '?' : *name);
}

static void print_start(const char *role, size_t number, const clmlc_tensor *value) {
  printf("%s_%zu.npy: ", role, number);
  print_name(value->name);
  printf(" %s[", value->dtype);
}

/* Returns whether a size varies. */
static bool print_inputs(const clmlc_session *session, size_t signature) {
  const clmlc_signature *each = &clmlc_describe(session)->signatures[signature];
  bool varies = false;
  for (size_t i = 0; i < each->input_count; i++) {
    print_start("input", i, &each->inputs[i]);
    clmlc_range sizes;
    for (size_t d = 0; clmlc_input_range(session, signature, i, d, &sizes, NULL) == CLMLC_OK; d++) {
      printf("%s%zu", d ? "x" : "", sizes.low);
      if (sizes.high != sizes.low) printf("..%zu", sizes.high);
      varies = varies || sizes.high != sizes.low;
    }
    printf("]\n");
  }
  return varies;
}

static void print_outputs(const clmlc_tensor *outputs, size_t count, bool zero_is_unknown) {
  for (size_t i = 0; i < count; i++) {
    print_start("output", i, &outputs[i]);
    for (size_t d = 0; d < outputs[i].rank; d++) {
      if (d) putchar('x');
      if (zero_is_unknown && !outputs[i].shape[d]) {
        putchar('?');
      } else {
        printf("%zu", outputs[i].shape[d]);
      }
    }
    printf("]\n");
  }
}

static void print_choices(const clmlc_description *about, bool with_clml) {
  printf("device: %s\nvariant: %s:%s\n", about->device, about->target, about->precision);
  if (with_clml || about->region_count) printf("clml: %s\n", about->clml);
  for (size_t i = 0; with_clml && i < about->region_count; i++) {
    const clmlc_region *region = &about->regions[i];
    printf("region ");
    print_name(region->name);
    printf(": %s (%s)\n", region->native ? "native" : "portable", region->note);
  }
}

static void describe(const clmlc_session *session, bool with_clml) {
  const clmlc_description *about = clmlc_describe(session);
  print_choices(about, with_clml);
  for (size_t i = 0; i < about->signature_count; i++) {
    const clmlc_signature *each = &about->signatures[i];
    if (about->signature_count > 1) printf("signature %zu:\n", i);
    bool varies = print_inputs(session, i);
    print_outputs(each->outputs, each->output_count, varies);
  }
}

/* Raw bytes stand for the model's dtype, if that is one that NumPy cannot name. */
static const char *dtype_of(const npy_array *array, const char *expected) {
  if (array->dtype) return array->dtype;
  return clmlc_dtype_size(expected) == array->element_size ? expected : "void";
}

static bool read_inputs(const char *folder, const clmlc_signature *expected, inputs *out,
                        clmlc_error *error) {
  out->arrays = calloc(expected->input_count + 1, sizeof *out->arrays);
  out->tensors = calloc(expected->input_count + 1, sizeof *out->tensors);
  if (!out->arrays || !out->tensors) return clmlc_out_of_memory(error);
  for (; out->count < expected->input_count; out->count++) {
    const clmlc_tensor *wanted = &expected->inputs[out->count];
    npy_array *array = &out->arrays[out->count];
    char *path = numbered_path(folder, "input", out->count);
    bool read = path ? npy_read(path, array, error) : clmlc_out_of_memory(error);
    free(path);
    if (!read) {
      clmlc_add(error, " (it is for the input '%s')", wanted->name);
      return false;
    }
    out->tensors[out->count] = (clmlc_tensor){.dtype = dtype_of(array, wanted->dtype),
                                              .rank = array->rank,
                                              .shape = array->shape,
                                              .bytes = array->bytes,
                                              .data = array->data};
  }
  return true;
}

static void free_inputs(inputs *fed) {
  for (size_t i = 0; i < fed->count; i++) free(fed->arrays[i].data);
  free(fed->arrays);
  free(fed->tensors);
}

static int compare_times(const void *a, const void *b) {
  double first = *(const double *)a, second = *(const double *)b;
  return (first > second) - (first < second);
}

static bool measure(clmlc_session *session, const inputs *fed, size_t runs, clmlc_error *error) {
  double *times = calloc(WARM_UP_RUNS + runs, sizeof *times);
  if (!times) return clmlc_out_of_memory(error);
  bool ran = true;
  for (size_t i = 0; ran && i < WARM_UP_RUNS + runs; i++) {
    const clmlc_tensor *outputs;
    uint64_t start = clmlc_now_ns();
    ran = clmlc_run(session, fed->tensors, fed->count, &outputs, NULL, error) == CLMLC_OK;
    times[i] = (double)(clmlc_now_ns() - start) / 1e6;
  }
  double *timed = times + WARM_UP_RUNS;
  qsort(timed, runs, sizeof *timed, compare_times);
  if (ran)
    printf("latency: %.4f ms median, %.4f ms best, of %zu runs\n", timed[runs / 2], *timed, runs);
  free(times);
  return ran;
}

static bool write_profile(clmlc_session *session, const char *path, clmlc_error *error) {
  const char *json;
  if (clmlc_profile(session, &json, error) != CLMLC_OK) return false;
  span contents = {json, strlen(json)};
  fflush(stdout);
  hold_termination();
  bool written = clmlc_write_file(path, &contents, 1, error);
  release_termination();
  return written;
}

static bool run(clmlc_session *session, const arguments *given, const inputs *fed,
                clmlc_error *error) {
  const clmlc_tensor *outputs;
  size_t count;
  if (clmlc_run(session, fed->tensors, fed->count, &outputs, &count, error) != CLMLC_OK ||
      !write_outputs(given->output_dir, outputs, count, error)) {
    return false;
  }
  print_choices(clmlc_describe(session), given->options.clml_library != NULL);
  print_outputs(outputs, count, false);
  /* A first run includes the driver's lazy work, so a profile is of a later one. */
  size_t runs = given->runs ? given->runs : given->profile != NULL;
  if (runs && !measure(session, fed, runs, error)) return false;
  return !given->profile || write_profile(session, given->profile, error);
}

/* A bare name is a file here, and not one for the system to search for. */
static char *clml_library(const arguments *given) {
  const char *named = given->options.clml_library;
  if (given->no_clml) return NULL;
  if (!named) return file_beside_program("libclmlc_clml.so");
  text path = {0};
  clmlc_print(&path, "%s%s", strchr(named, '/') ? "" : "./", named);
  return path.data;
}

int main(int count, char **words) {
  arguments given = parse_arguments(count, words);
  char *library = clml_library(&given);
  given.options.clml_library = library;
  limit_driver_threads();
  signal(SIGXFSZ, SIG_IGN); /* A write past the limit on a file's size then fails as any other. */

  clmlc_session *session = NULL;
  clmlc_error error;
  inputs fed = {0};
  bool succeeded = clmlc_open(given.artifact, &given.options, &session, &error) == CLMLC_OK;
  if (succeeded && !given.input_dir) {
    describe(session, given.options.clml_library != NULL);
  } else if (succeeded) {
    succeeded = read_inputs(given.input_dir, clmlc_describe(session)->signatures, &fed, &error) &&
                refuse_overwrites(&given, fed.count, &error) && run(session, &given, &fed, &error);
  }
  if (succeeded && fflush(stdout)) {
    succeeded = clmlc_fail(&error, CLMLC_ERROR_FILE, "cannot write to standard output: %s",
                           strerror(errno));
  }
  if (!succeeded) fprintf(stderr, "clmlc-run: error: %s\n", error.message);
  clmlc_close(session);
  free_inputs(&fed);
  free(library);
  return succeeded ? 0 : 1;
}
