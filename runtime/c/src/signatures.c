/* Describes the inputs and outputs of variants, and finds the one that a run's inputs fit. */
#include "variants.h"

static clmlc_tensor describe_port(const plan *owner, const port *end) {
  const tensor *value = &owner->tensors.at[end->tensor];
  return (clmlc_tensor){.name = end->name,
                        .dtype = value->dtype,
                        .rank = value->shape.count,
                        .shape = value->shape.at,
                        .bytes = clmlc_stored_bytes(value)};
}

/* Points the inputs that were compiled in at their values. */
static bool fix_inputs(const artifact *contents, const variant *source, clmlc_tensor *inputs,
                       size_t input_count) {
  for (size_t f = 0; f < source->fixed.count; f++) {
    span value = contents->constants.at[source->fixed.at[f].constant].contents;
    size_t i = 0;
    while (i < input_count && !same_text(inputs[i].name, source->fixed.at[f].name)) i++;
    if (i == input_count || inputs[i].bytes != value.size) return false;
    inputs[i].data = value.data;
  }
  return true;
}

bool clmlc_make_signature(const artifact *contents, const variant *source, clmlc_signature *out,
                          clmlc_error *error) {
  const plan *owner = &contents->plans.at[source->plan];
  size_t input_count = owner->inputs.count;
  clmlc_tensor *tensors = calloc(input_count + owner->outputs.count + 1, sizeof *tensors);
  if (!tensors) return clmlc_out_of_memory(error);
  for (size_t i = 0; i < input_count; i++) tensors[i] = describe_port(owner, &owner->inputs.at[i]);
  if (!fix_inputs(contents, source, tensors, input_count)) {
    free(tensors);
    return clmlc_fail(error, CLMLC_ERROR_ARTIFACT,
                      "the artifact fixes an input that it does not have; compile it again");
  }
  for (size_t i = 0; i < owner->outputs.count; i++) {
    tensors[input_count + i] = describe_port(owner, &owner->outputs.at[i]);
  }
  *out = (clmlc_signature){input_count, tensors, owner->outputs.count, tensors + input_count};
  return true;
}

static bool same_type(const clmlc_tensor *a, const clmlc_tensor *b) {
  return same_text(a->dtype, b->dtype) && a->rank == b->rank &&
         (!a->rank || !memcmp(a->shape, b->shape, a->rank * sizeof *a->shape));
}

static bool fits(const clmlc_tensor *given, const clmlc_tensor *expected) {
  return same_type(given, expected) &&
         (!expected->data || !given->bytes || !memcmp(given->data, expected->data, given->bytes));
}

static void add_type(clmlc_error *error, const clmlc_tensor *value) {
  clmlc_add(error, "%s[", value->dtype);
  for (size_t i = 0; i < value->rank; i++) clmlc_add(error, "%s%zu", i ? "x" : "", value->shape[i]);
  clmlc_add(error, "]");
}

/* Returns whether the inputs differ from `expected`, and adds how to `reasons`. */
static bool differ(const clmlc_signature *expected, const clmlc_tensor *inputs, size_t count,
                   clmlc_error *reasons) {
  if (count != expected->input_count) {
    clmlc_add(reasons, "\n  %zu inputs were given, for %zu", count, expected->input_count);
    return true;
  }
  for (size_t i = 0; i < count; i++) {
    if (fits(&inputs[i], &expected->inputs[i])) continue;
    clmlc_add(reasons, "\n  input %zu, '%s', ", i, expected->inputs[i].name);
    if (same_type(&inputs[i], &expected->inputs[i])) {
      clmlc_add(reasons, "differs from the value that was compiled in");
    } else {
      clmlc_add(reasons, "is ");
      add_type(reasons, &inputs[i]);
      clmlc_add(reasons, " and should be ");
      add_type(reasons, &expected->inputs[i]);
    }
    return true;
  }
  return false;
}

static bool check_input(const clmlc_tensor *input, size_t position, clmlc_error *error) {
  if (!input->dtype || (input->rank && !input->shape) || (input->bytes && !input->data)) {
    return clmlc_fail(error, CLMLC_ERROR_ARGUMENT, "input %zu lacks its dtype, shape or data",
                      position);
  }
  size_t element_size = clmlc_dtype_size(input->dtype);
  size_t bytes = clmlc_multiply(clmlc_product(input->shape, input->rank), element_size);
  if (element_size && input->bytes != bytes) {
    return clmlc_fail(error, CLMLC_ERROR_ARGUMENT,
                      "input %zu has %zu bytes, and its dtype and shape make %zu", position,
                      input->bytes, bytes);
  }
  return true;
}

bool clmlc_match_inputs(const clmlc_signature *signatures, size_t signature_count,
                        const clmlc_tensor *inputs, size_t input_count, size_t *match,
                        clmlc_error *error) {
  for (size_t i = 0; i < input_count; i++) {
    if (!check_input(&inputs[i], i, error)) return false;
  }
  clmlc_error reasons = {CLMLC_OK, ""};
  for (*match = 0; *match < signature_count; ++*match) {
    if (!differ(&signatures[*match], inputs, input_count, &reasons)) return true;
  }
  return clmlc_fail(error, CLMLC_ERROR_INPUT,
                    "the inputs are not those that the artifact was compiled for:%s",
                    reasons.message);
}
