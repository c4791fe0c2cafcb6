#include "variants.h"

#include <ctype.h>
#include <limits.h>

#include "device_rules.h"
#include "families.h"

#define NODES_SHOWN 8

bool clmlc_has_feature(const capabilities *device, const char *feature) {
  const struct {
    const char *name;
    bool present;
  } features[] = {{"images", device->images},
                  {"fp64", device->fp64},
                  {"int64", device->int64},
                  {"rounded_division", device->rounded_division},
                  {"pocl", device->pocl}};
  for (size_t i = 0; i < COUNT_OF(features); i++) {
    if (same_text(feature, features[i].name)) return features[i].present;
  }
  return false;
}

static bool same_target(const plan *a, const plan *b) {
  return same_text(a->target, b->target) && same_text(a->precision, b->precision);
}

static bool is_separator(char letter) { return letter == ' ' || letter == '-' || letter == '_'; }

/* Whether `typed` differs from `name` only in case, spaces, hyphens and underscores. */
static bool spells(const char *typed, size_t length, const char *name) {
  for (const char *end = typed + length;; typed++, name++) {
    while (typed < end && is_separator(*typed)) typed++;
    while (is_separator(*name)) name++;
    if (typed == end || !*name) return typed == end && !*name;
    if (tolower((unsigned char)*typed) != tolower((unsigned char)*name)) return false;
  }
}

static bool is_wanted(const plan *candidate, const char *wanted) {
  if (!wanted) return true;
  size_t length = strcspn(wanted, ":");
  const char *precision = wanted[length] ? wanted + length + 1 : NULL;
  return (!length || spells(wanted, length, "auto") || spells(wanted, length, candidate->target)) &&
         (!precision || spells(precision, strlen(precision), candidate->precision));
}

/* The functions on shortfalls return whether there is one, and add it to `reasons`. */

static bool needs_python(const plan *candidate, clmlc_error *reasons) {
  bool found = false;
  size_t shown = 0;
  for (size_t i = 0; i < candidate->steps.count; i++) {
    const step *call = &candidate->steps.at[i];
    if (call->kind != STEP_CALL) continue;
    if (!found) clmlc_add(reasons, "Python, for the %s backend", call->name);
    found = true;
    for (size_t n = 0; n < call->nodes.count && shown < NODES_SHOWN; n++) {
      clmlc_add(reasons, "%s '%s'", shown++ ? "," : " in the nodes", call->nodes.at[n]);
    }
  }
  for (size_t i = 0; i < candidate->tensors.count && !found; i++) {
    found = candidate->tensors.at[i].storage == STORAGE_HOST;
    if (found) clmlc_add(reasons, "Python, for values that are not numeric tensors");
  }
  return found;
}

static bool needs_feature(const plan *candidate, const capabilities *device, clmlc_error *reasons) {
  for (size_t i = 0; i < candidate->features.count; i++) {
    const char *feature = candidate->features.at[i];
    if (clmlc_has_feature(device, feature)) continue;
    clmlc_add(reasons, "%s", feature);
    return true;
  }
  return false;
}

/* The end of the comment, the name or else the character at `code`. */
static const char *token_end(const char *code) {
  if (!strncmp(code, "//", 2)) return code + strcspn(code, "\n");
  if (!strncmp(code, "/*", 2)) {
    const char *close = strstr(code + 2, "*/");
    return close ? close + 2 : code + strlen(code);
  }
  const char *end = code;
  while (isalnum((unsigned char)*end) || *end == '_') end++;
  return end == code ? code + 1 : end;
}

static bool uses_int64(const char *code) {
  static const char *const words[] = {CLMLC_INT64_WORDS};
  for (const char *end; *code; code = end) {
    end = token_end(code);
    for (size_t i = 0; i < COUNT_OF(words); i++) {
      size_t length = strlen(words[i]);
      if (strncmp(code, words[i], length)) continue;
      if (code + length == end || isdigit((unsigned char)code[length])) return true;
    }
  }
  return false;
}

/* Read from the source, because stored plans do not list it among their features. */
static bool needs_int64(const plan *candidate, const capabilities *device, clmlc_error *reasons) {
  for (size_t i = 0; !device->int64 && i < candidate->programs.count; i++) {
    if (!uses_int64(candidate->programs.at[i])) continue;
    clmlc_add(reasons, "int64 (an embedded profile has it only with cles_khr_int64)");
    return true;
  }
  return false;
}

static bool exceeds_limit(const plan *candidate, const capabilities *device, clmlc_error *reasons) {
  for (size_t i = 0; i < candidate->steps.count; i++) {
    size_list group = candidate->steps.at[i].local_size;
    size_t size = clmlc_product(group.at, group.count);
    if (size <= device->max_work_group) continue;
    clmlc_add(reasons, "work-groups of %zu (the limit is %zu)", size, device->max_work_group);
    return true;
  }
  for (size_t i = 0; i < candidate->tensors.count; i++) {
    const tensor *value = &candidate->tensors.at[i];
    bool fits =
        value->width <= device->max_image_width && value->height <= device->max_image_height;
    if (!value->width || fits) continue;
    clmlc_add(reasons, "images of %zux%zu (the limit is %zux%zu)", value->width, value->height,
              device->max_image_width, device->max_image_height);
    return true;
  }
  return false;
}

static bool falls_short(const plan *candidate, const capabilities *device, clmlc_error *reasons) {
  clmlc_add(reasons, "\n  %s:%s needs ", candidate->target, candidate->precision);
  return needs_python(candidate, reasons) || needs_feature(candidate, device, reasons) ||
         needs_int64(candidate, device, reasons) || exceeds_limit(candidate, device, reasons);
}

static int suitability(const plan *candidate, const capabilities *device) {
  const char *name = candidate->target;
  if (candidate->kind != device->kind) return INT_MIN;
  if (candidate->kind == KIND_GPU) return -clmlc_distance(name, device->identification);
  return 2 * (candidate->vector_lanes == device->vector_lanes) + same_text(name, "cpu");
}

static const plan *plan_of(const artifact *contents, size_t variant_number) {
  return &contents->plans.at[contents->variants.at[variant_number].plan];
}

static bool no_such_variant(const artifact *contents, const char *wanted, clmlc_error *error) {
  clmlc_fail(error, CLMLC_ERROR_ARGUMENT, "this artifact has no variant for %s; it has", wanted);
  for (size_t i = 0; i < contents->variants.count; i++) {
    const plan *held = plan_of(contents, i);
    if (i && same_target(held, plan_of(contents, i - 1))) continue;
    clmlc_add(error, "%s %s:%s", i ? "," : "", held->target, held->precision);
  }
  return false;
}

bool clmlc_choose_variants(const artifact *contents, const capabilities *device, const char *wanted,
                           size_t *chosen, size_t *count, clmlc_error *error) {
  clmlc_error reasons = {CLMLC_OK, ""};
  const plan *best = NULL;
  size_t supported = 0;
  for (size_t i = 0; i < contents->variants.count; i++) {
    const plan *candidate = plan_of(contents, i);
    if (!is_wanted(candidate, wanted) || falls_short(candidate, device, &reasons)) continue;
    chosen[supported++] = i;
    if (!best || suitability(candidate, device) > suitability(best, device)) best = candidate;
  }
  if (!best && !reasons.message[0]) return no_such_variant(contents, wanted, error);
  if (!best) {
    return clmlc_fail(error, CLMLC_ERROR_UNSUPPORTED,
                      "no variant of this artifact runs here; choose another device, or compile "
                      "the model for this one with --no-host-fallback%s",
                      reasons.message);
  }
  *count = 0;
  for (size_t i = 0; i < supported; i++) {
    if (same_target(plan_of(contents, chosen[i]), best)) chosen[(*count)++] = chosen[i];
  }
  return true;
}
