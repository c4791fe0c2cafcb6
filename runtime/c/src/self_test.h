/* Runs the self-test of an optional instruction, and remembers the verdict. */
#ifndef CLMLC_SELF_TEST_H
#define CLMLC_SELF_TEST_H

#include "cache.h"
#include "device.h"

typedef struct {
  const char *source, *options;
  const char *hardware; /* Tells apart devices that have one name and one driver. */
} self_test;

/* `retry` ignores a failure that is remembered. */
bool clmlc_passes(const device *on, const cache *verdicts, const self_test *test, bool retry);

#endif
