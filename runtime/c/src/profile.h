/* Notes what a run spends its time on, and writes that as a clmlc profile, version 1. */
#ifndef CLMLC_PROFILE_H
#define CLMLC_PROFILE_H

#include "device.h"

typedef struct trace_row trace_row;

/* Making rows of what a run notes is left until someone asks, to keep the run honest. */
typedef struct {
  const device *on;
  const plan *source;
  uint64_t start_ns, stop_ns; /* The stop is 0 unless the run succeeded. */
  trace_row *rows;
  size_t count, capacity;
  bool incomplete;
} trace;

void clmlc_start_trace(trace *run, const device *on, const plan *source);
void clmlc_free_trace(trace *run);

/* Times are those of clmlc_now_ns. The trace takes the event over. */
void clmlc_trace_launch(trace *run, const region *part, const step *launch, cl_event event,
                        uint64_t enqueued_ns);
void clmlc_trace_transfer(trace *run, const port *end, bool inwards, uint64_t start_ns);
void clmlc_trace_native(trace *run, const region *part, const clmlc_native_row *row,
                        uint64_t origin_ns);

bool clmlc_write_profile(const trace *run, text *out, clmlc_error *error);

#endif
