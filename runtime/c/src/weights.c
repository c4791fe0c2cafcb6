#include "weights.h"

/* Constants share large allocations, which can have huge pages. */
#define SLAB_BYTES ((size_t)256 << 20)

struct uploaded {
  place buffer;
  size_t needed; /* The size that the buffer has to have, until it has been made. */
  place image;
  const tensor *texture; /* The tensor that the image was made for. */
};

typedef struct {
  place memory;
  size_t used;
  size_t outstanding; /* Of all the buffers that are still to be made. */
} slab;

bool clmlc_start_weights(resources *owner, const artifact *contents, weights *out,
                         clmlc_error *error) {
  uploaded *constants = clmlc_allocate(owner, contents->constants.count, sizeof *constants, error);
  *out = (weights){owner, contents, constants};
  return constants != NULL;
}

static bool place_texture(weights *held, const tensor *value, place *out, clmlc_error *error) {
  uploaded *entry = &held->constants[value->constant];
  const tensor *made = entry->texture;
  if (!made || made->width != value->width || made->height != value->height ||
      !same_text(made->dtype, value->dtype)) {
    image form = {value->width, value->height, value->dtype};
    const void *texels = held->contents->constants.at[value->constant].contents.data;
    if (!clmlc_create_image(held->owner, form, texels, &entry->image, error)) return false;
    entry->texture = value;
  }
  *out = entry->image;
  return true;
}

static bool upload(weights *held, size_t number, slab *current, clmlc_error *error) {
  uploaded *entry = &held->constants[number];
  const device *on = held->owner->on;
  if (current->used + entry->needed > current->memory.size) {
    size_t limit = on->habits.has_slow_sub_buffers ? 0 : smaller(SLAB_BYTES, on->largest_buffer);
    size_t size = larger(entry->needed, smaller(current->outstanding, limit));
    if (!clmlc_create_buffer(held->owner, size, &current->memory, error)) return false;
    current->used = 0;
  }
  place part = current->memory;
  bool is_whole = part.size == entry->needed;
  if (!(is_whole || clmlc_create_part(held->owner, current->memory, current->used, entry->needed,
                                      &part, error)) ||
      !clmlc_write_buffer(on, part, held->contents->constants.at[number].contents, error)) {
    return false;
  }
  current->used += entry->needed;
  current->outstanding -= smaller(entry->needed, current->outstanding);
  entry->buffer = part;
  entry->needed = 0;
  return true;
}

/* Notes which buffers are missing or too small, and returns their total size. */
static size_t note_missing(weights *held, const plan *source, size_list numbers) {
  size_t total = 0;
  for (size_t i = 0; i < numbers.count; i++) {
    const tensor *value = &source->tensors.at[numbers.at[i]];
    if (value->storage != STORAGE_CONSTANT || value->width) continue;
    uploaded *entry = &held->constants[value->constant];
    size_t stored = held->contents->constants.at[value->constant].contents.size;
    size_t alignment = held->owner->on->part_alignment;
    size_t size = round_up(larger(larger(value->nbytes, stored), 1), alignment);
    if (size <= larger(entry->buffer.size, entry->needed)) continue;
    total = smaller(total + size - entry->needed, MAX_SIZE);
    entry->needed = size;
  }
  return total;
}

bool clmlc_place_weights(weights *held, const plan *source, size_list numbers, place *places,
                         clmlc_error *error) {
  slab current = {.outstanding = note_missing(held, source, numbers)};
  for (size_t i = 0; i < numbers.count; i++) {
    const tensor *value = &source->tensors.at[numbers.at[i]];
    if (value->storage != STORAGE_CONSTANT) continue;
    if (value->width) {
      if (!place_texture(held, value, &places[numbers.at[i]], error)) return false;
    } else {
      uploaded *entry = &held->constants[value->constant];
      if (entry->needed && !upload(held, value->constant, &current, error)) return false;
      places[numbers.at[i]] = entry->buffer;
    }
  }
  return true;
}
