#include "arguments.h"

#include <stdio.h>

#define USAGE "usage: clmlc-run [OPTION]... ARTIFACT [INPUT_DIR OUTPUT_DIR]\n"
#define MOST_RUNS 10000000

static const char help[] = USAGE
    "\n"
    "Runs a .clmlc file on INPUT_DIR/input_0.npy, ..., and writes OUTPUT_DIR/output_0.npy, ...\n"
    "Without the folders, describes its inputs and outputs. State is numbered after them;\n"
    "every run starts from its files, or afresh if there are none.\n\n"
    "  --device DEVICE   an index, cpu, gpu, or part of a platform's or device's name\n"
    "  --target TARGET   the variant to run, such as adreno-740 or adreno-740:fp16\n"
    "  --runs N          warm up, run N times, and print the median latency\n"
    "  --profile FILE    write the last run's profile, for `clmlc profile FILE`\n"
    "  --cache DIR       where to keep driver binaries and CLML tuning\n"
    "  --opencl PATHS    the OpenCL libraries to use, separated by ':'\n"
    "  --clml FILE       the CLML library (default: libclmlc_clml.so beside this program)\n"
    "  --no-clml         run the portable kernels of every region\n"
    "  --clml-tune       tune the native regions that have no tuning cache yet\n\n"
    "Without an artifact:\n"
    "  --devices         describe the devices and the processor as JSON\n"
    "  --serve           take requests from `clmlc --device adb` or `ssh:HOST`\n";

static void malformed(const char *problem, const char *word) {
  fprintf(stderr, USAGE "clmlc-run: error: %s%s; see --help\n", problem, word);
  exit(2);
}

static size_t parse_runs(const char *word) {
  char *end;
  double runs = strtod(word, &end);
  bool in_range = !*end && runs >= 1 && runs <= MOST_RUNS;
  /* 1.000 is one in some countries, and a thousand in others. */
  bool ambiguous = strchr(word, '.') && !strpbrk(word, "eE") && strlen(strchr(word, '.')) == 4;
  if (!in_range || ambiguous || runs != (double)(size_t)runs) malformed("--runs cannot be ", word);
  return (size_t)runs;
}

/* Where the value of the option that `word` starts with goes, or NULL. */
static const char **destination(const char *word, arguments *given, const char **runs) {
  const struct {
    const char *name, **value;
  } options[] = {
      {"--device", &given->options.device},
      {"--target", &given->options.target},
      {"--runs", runs},
      {"--profile", &given->profile},
      {"--cache", &given->options.cache_dir},
      {"--opencl", &given->options.opencl},
      {"--clml", &given->options.clml_library},
  };
  size_t length = strcspn(word, "=");
  for (size_t i = 0; i < COUNT_OF(options); i++) {
    const char *name = options[i].name;
    if (strlen(name) == length && !strncmp(word, name, length)) return options[i].value;
  }
  return NULL;
}

arguments parse_arguments(int count, char **words) {
  arguments given = {0};
  const char *runs = NULL, **value;
  const char **paths[] = {&given.artifact, &given.input_dir, &given.output_dir};
  size_t path_count = 0;
  for (int i = 1; i < count; i++) {
    const char *word = words[i], *equals = strchr(word, '=');
    if (same_text(word, "--help") || same_text(word, "-h")) {
      fputs(help, stdout);
      exit(0);
    } else if (same_text(word, "--no-clml")) {
      given.no_clml = true;
    } else if (same_text(word, "--clml-tune")) {
      given.options.clml_tune = true;
    } else if (same_text(word, "--devices")) {
      given.lists_devices = true;
    } else if (same_text(word, "--serve")) {
      given.serves = true;
    } else if ((value = destination(word, &given, &runs))) {
      if (!equals && i + 1 == count) malformed("a value must follow ", word);
      *value = equals ? equals + 1 : words[++i];
    } else if (word[0] == '-') {
      malformed("unknown option ", word);
    } else if (path_count < COUNT_OF(paths)) {
      *paths[path_count++] = word;
    } else {
      malformed("unexpected argument ", word);
    }
  }
  if (given.lists_devices || given.serves) {
    if (path_count) malformed("unexpected argument ", given.artifact);
    return given;
  }
  bool describes = path_count == 1 && !runs && !given.profile;
  if (!describes && path_count != COUNT_OF(paths))
    malformed("give an artifact and two folders", "");
  given.runs = runs ? parse_runs(runs) : 0;
  given.options.profile = given.profile != NULL;
  return given;
}
