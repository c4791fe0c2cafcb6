#include "families.h"

#include <strings.h>

#include "device_rules.h"

#define DIGITS "0123456789"
#define WORD_CHARACTERS DIGITS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"

enum { GENERATION = 100, OTHER_GENERATION = 1000, NEWER_GENERATION = 10000 };
enum { OTHER_MODEL = 100000, GENERIC, OTHER_FAMILY };

static const family families[] = {CLMLC_FAMILIES};

static bool starts_as(const char *text, size_t length, const char *word) {
  return strlen(word) == length && !strncasecmp(text, word, length);
}

/* Of the model that `text` starts with, or 0. */
static int number_of(const family *within, const char *text) {
  for (const model_alias *alias = within->model_aliases; alias->name; alias++) {
    if (starts_as(text, strspn(text, WORD_CHARACTERS), alias->name)) return alias->number;
  }
  return strspn(text, DIGITS) == 3 ? atoi(text) : 0;
}

/* 0 if none is stated. */
static int model_of(const family *within, const char *identification) {
  for (const char *const *prefix = within->model_prefixes; *prefix; prefix++) {
    for (const char *at = identification; (at = strstr(at, *prefix)); at++) {
      if (at != identification && strchr(WORD_CHARACTERS, at[-1])) continue;
      const char *name = at + strlen(*prefix);
      name += strcspn(name, WORD_CHARACTERS);
      while (!strncmp(name, "tm", 2)) name += 2 + strcspn(name + 2, WORD_CHARACTERS);
      int number = number_of(within, name);
      if (number) return number;
    }
  }
  return 0;
}

const family *clmlc_family_of(const char *identification) {
  for (size_t i = 0; i < COUNT_OF(families); i++) {
    for (const char *const *word = families[i].words; *word; word++) {
      if (strstr(identification, *word)) return &families[i];
    }
    if (model_of(&families[i], identification)) return &families[i];
  }
  return NULL;
}

/* An older target avoids more driver bugs, so it also suits a model that is not stated. */
static int between_models(int target, int device) {
  int newer_by = target / GENERATION - device / GENERATION;
  return NEWER_GENERATION * (newer_by > 0) + OTHER_GENERATION * abs(newer_by) +
         abs(target - device);
}

int clmlc_distance(const char *target, const char *identification) {
  size_t length = strcspn(target, "-");
  const char *suffix = target + length + (target[length] == '-');
  const family *own = clmlc_family_of(identification);
  bool in_family = own && starts_as(target, length, own->name);
  if (starts_as(target, length, "gpu") ||
      !(in_family || clmlc_contains(identification, target, length))) {
    return same_text(target, "gpu") ? GENERIC : OTHER_FAMILY;
  }
  int number = in_family && *own->model_prefixes ? number_of(own, suffix) : 0;
  if (number) return between_models(number, model_of(own, identification));
  return *suffix && clmlc_contains(identification, suffix, strlen(suffix)) ? 0 : OTHER_MODEL;
}
