#include "inventory.h"

#include <stdio.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "device.h"
#include "json.h"
#include "process.h"

#define MOST_CACHES 8

/* A file's text up to its first empty line, which in /proc/cpuinfo ends the first core. */
static void print_paragraph(text *out, const char *key, const char *path) {
  FILE *file = fopen(path, "r");
  char *line = NULL;
  clmlc_print(out, "\"%s\": \"", key);
  for (size_t room = 0; file && getline(&line, &room, file) > 1;) clmlc_json_escaped(out, line);
  clmlc_print(out, "\"");
  free(line);
  if (file) fclose(file);
}

static void print_caches(text *out) {
  static const char *const files[] = {"level", "type", "size"};
  clmlc_print(out, ", \"caches\": [");
  for (int index = 0; index < MOST_CACHES; index++) {
    char path[64];
    int length = snprintf(path, sizeof path, "/sys/devices/system/cpu/cpu0/cache/index%d/", index);
    if (access(path, F_OK)) break;
    clmlc_print(out, "%s{", index ? ", " : "");
    for (size_t i = 0; i < COUNT_OF(files); i++) {
      snprintf(path + length, sizeof path - (size_t)length, "%s", files[i]);
      if (i) clmlc_print(out, ", ");
      print_paragraph(out, files[i], path);
    }
    clmlc_print(out, "}");
  }
  clmlc_print(out, "]");
}

bool print_inventory(const clmlc_options *options, text *out, clmlc_error *error) {
  struct utsname system;
  clmlc_print(out, "{\"format\": \"clmlc-devices\", \"version\": 1, \"processor\": {");
  print_paragraph(out, "cpuinfo", "/proc/cpuinfo");
  clmlc_json_text(out, "machine", uname(&system) ? "" : system.machine);
  clmlc_json_number(out, "cores", (uint64_t)usable_cores());
  print_caches(out);
  clmlc_print(out, "}, \"devices\": ");
  if (!clmlc_print_devices(options, out, error)) return false;
  clmlc_print(out, "}\n");
  return !out->failed || clmlc_out_of_memory(error);
}
