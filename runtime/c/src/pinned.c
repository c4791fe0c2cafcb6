#include "pinned.h"

#include "device_rules.h"

#define ALIGNMENT 256

static unsigned char *take(const device *on, pinned *copies, size_t size) {
  size_t padded = round_up(size, ALIGNMENT);
  if (!on->has_own_memory || !size || padded > CLMLC_MOST_PINNED_BYTES) return NULL;
  copies->wanted = smaller(copies->wanted + padded, CLMLC_MOST_PINNED_BYTES);
  if (copies->used + padded > copies->room.size) return NULL;
  copies->used += padded;
  return copies->room.host + copies->used - padded;
}

bool clmlc_send_pinned(const device *on, pinned *copies, place to, span contents) {
  unsigned char *bytes = take(on, copies, contents.size);
  if (!bytes) return false;
  memcpy(bytes, contents.data, contents.size);
  return !on->api.clEnqueueWriteBuffer(on->queue, to.handle, CL_FALSE, 0, contents.size, bytes, 0,
                                       NULL, NULL);
}

const void *clmlc_fetch_pinned(const device *on, pinned *copies, place from, size_t size) {
  unsigned char *bytes = take(on, copies, size);
  bool started = bytes && !on->api.clEnqueueReadBuffer(on->queue, from.handle, CL_FALSE, 0, size,
                                                       bytes, 0, NULL, NULL);
  return started ? bytes : NULL;
}

void clmlc_reset_pinned(const device *on, pinned *copies) {
  size_t size = smaller(2 * copies->wanted, CLMLC_MOST_PINNED_BYTES);
  if (copies->wanted > copies->room.size) {
    clmlc_release_pinned(on, copies);
    place *room = &copies->room;
    room->handle = on->api.clCreateBuffer(on->context, CL_MEM_ALLOC_HOST_PTR, size, NULL, NULL);
    if (room->handle) {
      room->host =
          on->api.clEnqueueMapBuffer(on->queue, room->handle, CL_TRUE, CL_MAP_READ | CL_MAP_WRITE,
                                     0, size, 0, NULL, NULL, NULL);
    }
    if (room->host) room->size = size;
  }
  copies->used = copies->wanted = 0;
}

void clmlc_release_pinned(const device *on, pinned *copies) {
  place room = copies->room;
  if (room.host) {
    on->api.clEnqueueUnmapMemObject(on->queue, room.handle, room.host, 0, NULL, NULL);
    on->api.clFinish(on->queue);
  }
  if (room.handle) on->api.clReleaseMemObject(room.handle);
  *copies = (pinned){0};
}
