/* Describes the inputs and outputs of variants, and finds the one that a run's inputs fit. */
#ifndef CLMLC_SIGNATURES_H
#define CLMLC_SIGNATURES_H

#include "formulas.h"
#include "resources.h"

/* A variant that was chosen. */
typedef struct {
  const plan *source;
  clmlc_signature signature;
  /* If sizes vary, the formulas with each symbol at its least and at its greatest, and for the
   * inputs that fitted last. */
  int64_t *lowest, *highest, *numbers;
} candidate;

bool clmlc_make_candidate(resources *owner, const artifact *contents, const variant *source,
                          candidate *out, clmlc_error *error);

clmlc_range clmlc_range_of(const candidate *held, size_t input, size_t axis);

/* The first of `candidates` that `inputs` fit. Those with fixed sizes come before the others. */
bool clmlc_match_inputs(const candidate *candidates, size_t candidate_count,
                        const clmlc_tensor *inputs, size_t input_count, size_t *match,
                        clmlc_error *error);

#endif
