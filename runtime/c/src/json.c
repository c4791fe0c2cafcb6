#include "json.h"

#include <inttypes.h>

void clmlc_json_escaped(text *out, const char *value) {
  while (*value) {
    int plain = 0;
    while ((unsigned char)value[plain] >= ' ' && !strchr("\"\\", value[plain])) plain++;
    clmlc_print(out, "%.*s", plain, value);
    value += plain;
    if (*value) clmlc_print(out, "\\u%04x", (unsigned)*value++);
  }
}

void clmlc_json_text(text *out, const char *key, const char *value) {
  clmlc_print(out, ", \"%s\": \"", key);
  clmlc_json_escaped(out, value);
  clmlc_print(out, "\"");
}

void clmlc_json_texts(text *out, const char *key, text_list values) {
  clmlc_print(out, ", \"%s\": [", key);
  for (size_t i = 0; i < values.count; i++) {
    clmlc_print(out, "%s\"", i ? ", " : "");
    clmlc_json_escaped(out, values.at[i]);
    clmlc_print(out, "\"");
  }
  clmlc_print(out, "]");
}

void clmlc_json_sizes(text *out, const char *key, size_list values) {
  clmlc_print(out, ", \"%s\": [", key);
  for (size_t i = 0; i < values.count; i++) clmlc_print(out, "%s%zu", i ? ", " : "", values.at[i]);
  clmlc_print(out, "]");
}

void clmlc_json_number(text *out, const char *key, uint64_t value) {
  clmlc_print(out, ", \"%s\": %" PRIu64, key, value);
}
