#include "spellings.h"

#include <stdio.h>

#include "device_rules.h"
#include "self_test.h"

/* Each list of texts ends with NULL. A source is a list of pieces, since C limits a literal. */
typedef struct {
  const char *name;
  const char *const *needs, *const *pieces;
} spelling;

typedef struct {
  const char *prefix;
  const spelling *spellings; /* The fastest first, and then one without a name. */
  const char *const *self_test;
} instruction;

static const instruction instructions[] = {CLMLC_INSTRUCTIONS};
static const char *const no_pieces[] = {NULL};

typedef char every_instruction_has_room[COUNT_OF(instructions) <= MAX_INSTRUCTIONS ? 1 : -1];

#define SEPARATORS " ,\t\n"

static bool is_word(const char *start, size_t length, const char *word) {
  return strlen(word) == length && !strncmp(start, word, length);
}

static bool has_word(const char *words, const char *word) {
  for (size_t length; *(words += strspn(words, SEPARATORS)); words += length) {
    length = strcspn(words, SEPARATORS);
    if (is_word(words, length, word)) return true;
  }
  return false;
}

static void print_pieces(text *out, const char *const *pieces) {
  for (; *pieces; pieces++) clmlc_print(out, "%s", *pieces);
}

static void print_guard(const device *on, text *out) {
  if (clmlc_has_feature(&on->offers, "pocl") && on->offers.vector_lanes >= 16)
    clmlc_print(out, "%s", CLMLC_POCL_GUARD);
}

static void print_processor_flags(text *out) {
#if defined(__APPLE__) && defined(__aarch64__)
  clmlc_print(out, " asimddp");
#endif
  FILE *file = fopen("/proc/cpuinfo", "r");
  if (!file) return;
  char *line = NULL;
  for (size_t room = 0; getline(&line, &room, file) > 1;) {
    bool is_list =
        !strncmp(line, "flags", strlen("flags")) || !strncmp(line, "Features", strlen("Features"));
    if (is_list) clmlc_print(out, " %s", line);
  }
  free(line);
  fclose(file);
}

/* The words that a spelling can need, besides the device's features. */
static void print_offers(const device *on, text *out) {
  size_t size = 0;
  on->api.clGetDeviceInfo(on->id, CL_DEVICE_EXTENSIONS, 0, NULL, &size);
  char *extensions = calloc(size + 1, 1);
  if (extensions) on->api.clGetDeviceInfo(on->id, CL_DEVICE_EXTENSIONS, size, extensions, NULL);
  clmlc_print(out, "%s%s", extensions ? extensions : "", on->is_intel_cpu ? " intel_cpu" : "");
  free(extensions);
  if (on->is_sm_80) clmlc_print(out, " sm_80");
  if (on->offers.kind != KIND_CPU) return;
  for (size_t lanes = 8; lanes <= 16 && lanes <= on->offers.vector_lanes; lanes *= 2)
    clmlc_print(out, " lanes_%zu", lanes);
  print_processor_flags(out);
}

static bool may_have(const device *on, const char *offers, const spelling *candidate) {
  const char *const *need = candidate->needs;
  while (*need && (has_word(offers, *need) || clmlc_has_feature(&on->offers, *need))) need++;
  return !*need;
}

static bool is_form(const char *start, size_t length) {
  for (size_t i = 0; i < COUNT_OF(instructions); i++) {
    for (const spelling *each = instructions[i].spellings; each->name; each++) {
      if (is_word(start, length, each->name)) return true;
    }
  }
  return is_word(start, length, CLMLC_PORTABLE);
}

static bool check_setting(const char *asked, clmlc_error *error) {
  for (size_t length; *(asked += strspn(asked, SEPARATORS)); asked += length) {
    length = strcspn(asked, SEPARATORS);
    if (is_form(asked, length)) continue;
    return clmlc_fail(error, CLMLC_ERROR_ARGUMENT, "%s has '%.*s'; choose from %s", CLMLC_SETTING,
                      (int)length, asked, CLMLC_FORMS);
  }
  return true;
}

static bool choose(const device *on, const cache *verdicts, const char *options,
                   const instruction *wanted, const char *const **pieces, clmlc_error *error) {
  const char *asked = getenv(CLMLC_SETTING);
  if (!asked) asked = "";
  if (!check_setting(asked, error)) return false;
  bool asks_portable = has_word(asked, CLMLC_PORTABLE), asks_spelling = false;
  for (const spelling *each = wanted->spellings; each->name; each++)
    asks_spelling |= has_word(asked, each->name);
  bool is_forced = asks_spelling && !asks_portable;

  text offers = {0};
  print_offers(on, &offers);
  if (offers.failed) {
    free(offers.data);
    return clmlc_out_of_memory(error);
  }
  const char *problem = "it lacks the instruction";
  for (const spelling *each = wanted->spellings; each->name && !*pieces; each++) {
    bool is_allowed = has_word(asked, each->name) || !(asks_spelling || asks_portable);
    if (!is_allowed || !may_have(on, offers.data, each)) continue;
    text source = {0};
    print_guard(on, &source);
    print_pieces(&source, each->pieces);
    print_pieces(&source, wanted->self_test);
    self_test test = {source.data, options, offers.data};
    if (!source.failed && clmlc_passes(on, verdicts, &test, is_forced)) *pieces = each->pieces;
    problem = "the self-test failed";
    free(source.data);
  }
  free(offers.data);
  if (!*pieces && is_forced) {
    return clmlc_fail(error, CLMLC_ERROR_UNSUPPORTED,
                      "%s cannot use %s: %s; unset %s, or set it to %s", on->description, asked,
                      problem, CLMLC_SETTING, CLMLC_PORTABLE);
  }
  if (!*pieces) *pieces = no_pieces;
  return true;
}

bool clmlc_complete_source(const device *on, const cache *verdicts, const char *options,
                           spellings *chosen, const char *source, text *out, clmlc_error *error) {
  print_guard(on, out);
  for (size_t i = 0; i < COUNT_OF(instructions); i++) {
    const char *const **pieces = &chosen->pieces[i];
    if (!strstr(source, instructions[i].prefix)) continue;
    if (!*pieces && !choose(on, verdicts, options, &instructions[i], pieces, error)) return false;
    print_pieces(out, *pieces);
  }
  clmlc_print(out, "%s", source);
  return !out->failed || clmlc_out_of_memory(error);
}

void clmlc_print_forms(const spellings *chosen, text *out) {
  for (size_t i = 0; i < COUNT_OF(instructions); i++) {
    const spelling *each = instructions[i].spellings;
    while (each->name && each->pieces != chosen->pieces[i]) each++;
    clmlc_print(out, " %s", each->name ? each->name : chosen->pieces[i] ? CLMLC_PORTABLE : "?");
  }
}
