#include "npy.h"

#include <ctype.h>

#define MAGIC "\223NUMPY"
#define MAGIC_SIZE 6
#define LENGTH_AT 8
#define HEADER_ALIGNMENT 64

static const struct {
  char kind;
  const char *dtype;
} dtypes[] = {
    {'f', "float16"}, {'f', "float32"}, {'f', "float64"},   {'b', "bool"},       {'i', "int8"},
    {'i', "int16"},   {'i', "int32"},   {'i', "int64"},     {'u', "uint8"},      {'u', "uint16"},
    {'u', "uint32"},  {'u', "uint64"},  {'c', "complex64"}, {'c', "complex128"},
};

typedef struct {
  size_t swapped_size; /* Of each big-endian number, or 0. */
  bool fortran_order;
} storage;

static const char *skip_spaces(const char *next) { return next + strspn(next, " "); }

/* What follows `'key':` in the header's dictionary, or an empty text. */
static const char *value_of(const char *header, const char *key) {
  const char *found = strstr(header, key);
  const char *colon = found ? strchr(found, ':') : NULL;
  return colon ? skip_spaces(colon + 1) : "";
}

static bool parse_dtype(const char *next, npy_array *out, storage *form) {
  if (!(*next == '\'' || *next == '"') || !next[1] || !strchr("<>|=", next[1]) || !next[2]) {
    return false;
  }
  char kind = next[2], *end;
  out->element_size = strtoul(next + 3, &end, 10);
  if (*end != *next) return false;
  if (next[1] == '>' && kind != 'V') form->swapped_size = out->element_size / (kind == 'c' ? 2 : 1);
  for (size_t i = 0; i < COUNT_OF(dtypes); i++) {
    if (dtypes[i].kind == kind && clmlc_dtype_size(dtypes[i].dtype) == out->element_size) {
      out->dtype = dtypes[i].dtype;
      return true;
    }
  }
  bool one_byte = out->element_size == 1;
  return kind == 'V' ? one_byte || out->element_size == 2 : kind == 'f' && one_byte;
}

static bool parse_shape(const char *next, npy_array *out) {
  if (*next != '(') return false;
  for (next = skip_spaces(next + 1); *next != ')';) {
    if (!isdigit((unsigned char)*next) || out->rank == MAX_RANK) return false;
    char *end;
    unsigned long long extent = strtoull(next, &end, 10);
    if (extent >= MAX_SIZE) return false;
    out->shape[out->rank++] = (size_t)extent;
    next = skip_spaces(end + (*end == 'L'));
    next = skip_spaces(next + (*next == ','));
  }
  return true;
}

static const char *header_problem(const char *header, npy_array *out, storage *form) {
  const char *order = value_of(header, "fortran_order");
  form->fortran_order = !strncmp(order, "True", strlen("True"));
  if (!parse_shape(value_of(header, "shape"), out) ||
      !(form->fortran_order || !strncmp(order, "False", strlen("False")))) {
    return "its header is malformed";
  }
  if (!parse_dtype(value_of(header, "descr"), out, form)) {
    return "its dtype is not a plain number or bool";
  }
  out->bytes = clmlc_multiply(clmlc_product(out->shape, out->rank), out->element_size);
  return NULL;
}

static void copy_from_fortran_order(const unsigned char *from, const npy_array *to) {
  size_t count = to->bytes / to->element_size;
  for (size_t i = 0; i < count; i++) {
    size_t stored = 0, rest = i;
    for (size_t axis = to->rank; axis--; rest /= to->shape[axis]) {
      stored = stored * to->shape[axis] + rest % to->shape[axis];
    }
    memcpy((char *)to->data + i * to->element_size, from + stored * to->element_size,
           to->element_size);
  }
}

static void swap_bytes(unsigned char *data, size_t bytes, size_t size) {
  for (unsigned char *number = data; number < data + bytes; number += size) {
    for (size_t i = 0; i < size / 2; i++) {
      unsigned char byte = number[i];
      number[i] = number[size - 1 - i];
      number[size - 1 - i] = byte;
    }
  }
}

static bool unreadable(const char *name, const char *problem, clmlc_error *error) {
  return clmlc_fail(error, CLMLC_ERROR_FILE, "%s is not a readable .npy file: %s", name, problem);
}

bool npy_parse(span file, const char *name, npy_array *out, clmlc_error *error) {
  const unsigned char *bytes = file.data;
  memset(out, 0, sizeof *out);
  if (file.size < LENGTH_AT + 4 || memcmp(bytes, MAGIC, MAGIC_SIZE) != 0) {
    return unreadable(name, "numpy.save did not write it", error);
  }
  unsigned version = bytes[MAGIC_SIZE];
  if (version < 1 || version > 3) return unreadable(name, "its version is unknown", error);
  size_t header_at = LENGTH_AT + (version == 1 ? 2 : 4);
  size_t header_size = (size_t)little_endian(bytes + LENGTH_AT, header_at - LENGTH_AT);
  if (header_size > file.size - header_at) return unreadable(name, "it is truncated", error);

  char *header = strndup((const char *)bytes + header_at, header_size);
  if (!header) return clmlc_out_of_memory(error);
  storage form = {0, false};
  const char *problem = header_problem(header, out, &form);
  free(header);
  if (problem) return unreadable(name, problem, error);

  size_t data_at = header_at + header_size;
  if (out->bytes > file.size - data_at) return unreadable(name, "it is truncated", error);
  out->data = malloc(out->bytes + 1);
  if (!out->data) return clmlc_out_of_memory(error);
  if (form.fortran_order) {
    copy_from_fortran_order(bytes + data_at, out);
  } else {
    memcpy(out->data, bytes + data_at, out->bytes);
  }
  if (form.swapped_size) swap_bytes(out->data, out->bytes, form.swapped_size);
  return true;
}

bool npy_read(const char *path, npy_array *out, clmlc_error *error) {
  span file;
  if (!clmlc_map_file(path, &file, error)) return false;
  bool parsed = npy_parse(file, path, out, error);
  clmlc_unmap_file(&file);
  return parsed;
}

bool npy_write(const char *path, const clmlc_tensor *value, clmlc_error *error) {
  char kind = 'V';
  for (size_t i = 0; i < COUNT_OF(dtypes); i++) {
    if (same_text(dtypes[i].dtype, value->dtype)) kind = dtypes[i].kind;
  }
  size_t size = clmlc_dtype_size(value->dtype);
  text header = {0};
  clmlc_print(&header, "{'descr': '%c%c%zu', 'fortran_order': False, 'shape': (",
              size == 1 || kind == 'V' ? '|' : '<', kind, size);
  for (size_t i = 0; i < value->rank; i++) clmlc_print(&header, "%zu,", value->shape[i]);
  clmlc_print(&header, "), }");
  size_t used = LENGTH_AT + 2 + header.length + 1;
  clmlc_print(&header, "%*s\n", (int)(round_up(used, HEADER_ALIGNMENT) - used), "");
  unsigned char version_and_length[] = {1, 0, (unsigned char)header.length,
                                        (unsigned char)(header.length >> 8)};
  span parts[] = {{MAGIC, MAGIC_SIZE},
                  {version_and_length, sizeof version_and_length},
                  {header.data, header.length},
                  {value->data, value->bytes}};
  bool written = header.failed ? clmlc_out_of_memory(error)
                               : clmlc_write_file(path, parts, COUNT_OF(parts), error);
  free(header.data);
  return written;
}
