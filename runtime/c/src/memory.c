#include "memory.h"

#include <sys/mman.h>

#include "device_rules.h"

#define HUGE_PAGE ((size_t)2 << 20)
#define MIB 1048576.0

/* Zeroed, aligned bytes. Huge pages spare kernels most of their TLB misses. */
static unsigned char *host_pages(resources *owner, size_t size, clmlc_error *error) {
  bool huge = size >= HUGE_PAGE / 2;
  size_t length = huge ? round_up(size, HUGE_PAGE) + HUGE_PAGE : size;
  unsigned char *pages = mmap(NULL, length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANON, -1, 0);
  if (pages == MAP_FAILED) {
    clmlc_out_of_memory(error);
    return NULL;
  }
  if (!clmlc_own(owner, OWNED_PAGES, pages, length, error)) return NULL;
  if (!huge) return pages;
#ifdef MADV_HUGEPAGE
  madvise(pages, length, MADV_HUGEPAGE);
#endif
  return pages + (HUGE_PAGE - (uintptr_t)pages % HUGE_PAGE) % HUGE_PAGE;
}

static bool keep(resources *owner, place made, cl_int status, place *out, clmlc_error *error) {
  if (!clmlc_driver_did(owner->on, status, "allocate the model's memory", error)) return false;
  if (!clmlc_own(owner, OWNED_MEMORY, made.handle, 0, error)) return false;
  *out = made;
  return true;
}

bool clmlc_create_buffer(resources *owner, size_t size, place *out, clmlc_error *error) {
  const device *on = owner->on;
  place made = {.size = round_up(size ? size : 1, PLACEMENT_ALIGNMENT)};
  if (made.size > on->largest_buffer) {
    return clmlc_fail(error, CLMLC_ERROR_MEMORY,
                      "the model needs %.0f MiB of memory in one piece, and the device allows "
                      "%.0f MiB; use a smaller batch or another device",
                      (double)made.size / MIB, (double)on->largest_buffer / MIB);
  }
  cl_mem_flags flags = CL_MEM_READ_WRITE;
  if (on->shares_memory) {
    flags |= CL_MEM_USE_HOST_PTR;
    made.host = host_pages(owner, made.size, error);
    if (!made.host) return false;
  }
  cl_int status;
  made.handle = on->api.clCreateBuffer(on->context, flags, made.size, made.host, &status);
  return keep(owner, made, status, out, error);
}

bool clmlc_create_part(resources *owner, place whole, size_t offset, size_t size, place *out,
                       clmlc_error *error) {
  cl_buffer_region extent = {offset, size ? size : 1};
  place made = {.host = whole.host ? whole.host + offset : NULL, .size = extent.size};
  cl_int status;
  made.handle = owner->on->api.clCreateSubBuffer(whole.handle, 0, CL_BUFFER_CREATE_TYPE_REGION,
                                                 &extent, &status);
  return keep(owner, made, status, out, error);
}

static bool create_image(resources *owner, image form, cl_image_desc layout, const void *texels,
                         place *out, clmlc_error *error) {
  const device *on = owner->on;
  cl_image_format format = {CL_RGBA, same_text(form.dtype, "float16") ? CL_HALF_FLOAT : CL_FLOAT};
  cl_mem_flags flags = texels ? CL_MEM_READ_ONLY | CL_MEM_COPY_HOST_PTR : CL_MEM_READ_WRITE;
  layout.image_type = CL_MEM_OBJECT_IMAGE2D;
  layout.image_width = form.width;
  layout.image_height = form.height;
  place made = {0};
  cl_int status;
  made.handle =
      on->api.clCreateImage(on->context, flags, &format, &layout, (void *)texels, &status);
  return keep(owner, made, status, out, error);
}

bool clmlc_create_image(resources *owner, image form, const void *texels, place *out,
                        clmlc_error *error) {
  return create_image(owner, form, (cl_image_desc){0}, texels, out, error);
}

static size_t texel_bytes(const tensor *value) {
  return TEXEL_LANES * clmlc_dtype_size(value->dtype);
}

static bool images_fit_over_arena(const plan *source, const device *on) {
  if (!on->pitch_alignment || !source->arena_bytes_with_images) return false;
  for (size_t i = 0; i < source->tensors.count; i++) {
    const tensor *value = &source->tensors.at[i];
    if (value->storage != STORAGE_ARENA || !value->width) continue;
    if (!value->row_pitch || value->row_pitch % (on->pitch_alignment * texel_bytes(value))) {
      return false;
    }
  }
  return true;
}

typedef struct {
  resources *owner;
  const plan *source;
  place arena;
  bool overlay;    /* Images lie over the arena. */
  bool separate;   /* There is no arena, but a buffer for each planned offset. */
  size_t *sizes;   /* By tensor: the largest at its offset. */
  size_t *offsets; /* By tensor: where it lies on this device. */
  size_t growth;   /* Of the arena, by those offsets. */
} layout;

typedef struct {
  size_t planned, alignment, tensor;
} start;

/* By offset, and then the strictest alignment first. */
static int compare_starts(const void *first, const void *second) {
  const start *a = first, *b = second;
  if (a->planned != b->planned) return a->planned < b->planned ? -1 : 1;
  return (a->alignment < b->alignment) - (a->alignment > b->alignment);
}

/* A buffer for each offset keeps a view with its source. */
static void consider_separating(layout *in, const start *sorted, size_t count) {
  uint64_t total = 0;
  for (size_t first = 0, end; first < count; first = end) {
    size_t largest = 0;
    for (end = first; end < count && sorted[end].planned == sorted[first].planned; end++)
      largest = larger(largest, in->source->tensors.at[sorted[end].tensor].nbytes);
    for (size_t i = first; i < end; i++) in->sizes[sorted[i].tensor] = largest;
    total += largest;
  }
  in->separate = total <= (uint64_t)in->source->arena_bytes + CLMLC_MOST_SEPARATE_BYTES;
}

/* Moves the planned offsets to the device's alignment. No gap between two of them shrinks, so
 * tensors that were apart stay so. A view starts where its source does, and moves with it. */
static bool align_offsets(layout *in, clmlc_error *error) {
  const device *on = in->owner->on;
  size_t count = 0, total = in->source->tensors.count;
  start *starts = clmlc_allocate(in->owner, total, sizeof *starts, error);
  in->offsets = clmlc_allocate(in->owner, total, sizeof *in->offsets, error);
  in->sizes = clmlc_allocate(in->owner, total, sizeof *in->sizes, error);
  if (!starts || !in->offsets || !in->sizes) return false;
  for (size_t i = 0; i < total; i++) {
    const tensor *value = &in->source->tensors.at[i];
    if (value->storage != STORAGE_ARENA || (value->width && !in->overlay)) continue;
    size_t wanted = value->width ? on->base_alignment * texel_bytes(value) : 0;
    if (wanted < on->part_alignment) wanted = on->part_alignment;
    starts[count++] = (start){value->offset, wanted, i};
  }
  qsort(starts, count, sizeof *starts, compare_starts);
  for (size_t i = 0; i < count; i++) {
    if (!i || starts[i].planned != starts[i - 1].planned) {
      size_t moved = round_up(starts[i].planned + in->growth, starts[i].alignment);
      in->growth = moved - starts[i].planned;
    }
    if (in->growth > MAX_SIZE) return clmlc_out_of_memory(error);
    in->offsets[starts[i].tensor] = starts[i].planned + in->growth;
  }
  if (on->habits.has_slow_sub_buffers && !in->overlay) consider_separating(in, starts, count);
  return true;
}

static bool can_share_place(const layout *in, const tensor *a, const tensor *b) {
  if (!a->width || !b->width) {
    return a->width == b->width && a->offset == b->offset &&
           (in->separate || a->nbytes == b->nbytes);
  }
  if (!in->overlay) return a->image != NONE && a->image == b->image;
  return a->offset == b->offset && a->width == b->width && a->height == b->height &&
         a->row_pitch == b->row_pitch && same_text(a->dtype, b->dtype);
}

static bool place_in_arena(const layout *in, size_t number, place *out, clmlc_error *error) {
  const tensor *value = &in->source->tensors.at[number];
  size_t offset = in->offsets[number];
  if (!value->width) {
    if (in->separate) return clmlc_create_buffer(in->owner, in->sizes[number], out, error);
    return clmlc_create_part(in->owner, in->arena, offset, value->nbytes, out, error);
  }
  image form = {value->width, value->height, value->dtype};
  if (!in->overlay) {
    if (value->image != NONE) form = in->source->images.at[value->image];
    return clmlc_create_image(in->owner, form, NULL, out, error);
  }
  place rows;
  size_t size = value->row_pitch * value->height;
  if (!clmlc_create_part(in->owner, in->arena, offset, size, &rows, error)) return false;
  cl_image_desc over_rows = {.image_row_pitch = value->row_pitch};
  over_rows.buffer = rows.handle;
  return create_image(in->owner, form, over_rows, NULL, out, error);
}

bool clmlc_place_tensors(resources *owner, const plan *source, place *places, clmlc_error *error) {
  layout in = {owner, source, .overlay = images_fit_over_arena(source, owner->on)};
  if (!align_offsets(&in, error)) return false;
  size_t arena_bytes = in.overlay ? source->arena_bytes_with_images : source->arena_bytes;
  /* An empty tensor at the very end still needs a byte to be a sub-buffer. */
  if (!in.separate && !clmlc_create_buffer(owner, arena_bytes + in.growth + 1, &in.arena, error)) {
    return false;
  }
  const tensor *tensors = source->tensors.at;
  size_t *distinct = clmlc_allocate(owner, source->tensors.count, sizeof *distinct, error);
  size_t distinct_count = 0;
  bool placed = distinct != NULL;
  for (size_t i = 0; placed && i < source->tensors.count; i++) {
    if (tensors[i].storage == STORAGE_ARENA) {
      size_t d = 0;
      while (d < distinct_count && !can_share_place(&in, &tensors[distinct[d]], &tensors[i])) d++;
      if (d < distinct_count) {
        places[i] = places[distinct[d]];
      } else {
        distinct[distinct_count++] = i;
        placed = place_in_arena(&in, i, &places[i], error);
      }
    } else if (tensors[i].storage != STORAGE_CONSTANT && !tensors[i].in_state) {
      placed = clmlc_create_buffer(owner, tensors[i].nbytes, &places[i], error);
    }
  }
  return placed;
}

bool clmlc_write_buffer(const device *on, place to, span contents, clmlc_error *error) {
  if (!contents.size) return true;
  if (to.host) {
    memmove(to.host, contents.data, contents.size);
    return true;
  }
  cl_int status = on->api.clEnqueueWriteBuffer(on->queue, to.handle, CL_TRUE, 0, contents.size,
                                               contents.data, 0, NULL, NULL);
  return clmlc_driver_did(on, status, "take a tensor", error);
}

bool clmlc_read_buffer(const device *on, place from, void *to, size_t size, clmlc_error *error) {
  if (!size) return true;
  if (from.host) {
    memcpy(to, from.host, size);
    return true;
  }
  cl_int status =
      on->api.clEnqueueReadBuffer(on->queue, from.handle, CL_TRUE, 0, size, to, 0, NULL, NULL);
  return clmlc_driver_did(on, status, "return a tensor", error);
}

bool clmlc_copy_buffer(const device *on, place from, place to, size_t size, clmlc_error *error) {
  if (!size || from.host) return clmlc_write_buffer(on, to, (span){from.host, size}, error);
  cl_int status =
      on->api.clEnqueueCopyBuffer(on->queue, from.handle, to.handle, 0, 0, size, 0, NULL, NULL);
  return clmlc_driver_did(on, status, "copy a tensor", error);
}
