/* Greedy decoding: prints the ids of the tokens that follow a prompt's. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "clmlc.h"

#define MAX_INPUTS 3

static void fail(const char *problem) {
  fprintf(stderr, "generate: %s\n", problem);
  exit(1);
}

static int64_t *numbers(size_t count) {
  int64_t *made = calloc(count, sizeof *made);
  if (!made) fail("out of memory");
  return made;
}

static size_t whole_number(const char *word) {
  char *end;
  long long number = strtoll(word, &end, 10);
  if (end == word || *end || number < 0 || number > INT32_MAX) {
    fail("the count and the token ids must be whole numbers");
  }
  return (size_t)number;
}

/* The most tokens that one run takes. */
static size_t longest_run(const clmlc_session *session) {
  const clmlc_description *about = clmlc_describe(session);
  size_t longest = 1;
  for (size_t s = 0; s < about->signature_count; s++) {
    for (size_t i = 0; i < about->signatures[s].input_count; i++) {
      clmlc_range range;
      if (!strcmp(about->signatures[s].inputs[i].name, "input_ids") &&
          clmlc_input_range(session, s, i, 1, &range, NULL) == CLMLC_OK && range.high > longest) {
        longest = range.high;
      }
    }
  }
  return longest;
}

static int64_t likeliest(const clmlc_tensor *logits) {
  if (strcmp(logits->dtype, "float32") || logits->rank < 2 || !logits->bytes) {
    fail("the first output must be float32 logits");
  }
  size_t words = logits->shape[logits->rank - 1], best = 0;
  const float *last = (const float *)logits->data + logits->bytes / sizeof(float) - words;
  for (size_t word = 1; word < words; word++) {
    if (last[word] > last[best]) best = word;
  }
  return (int64_t)best;
}

typedef struct {
  int64_t *ids, *positions, *mask; /* Each as long as the whole text. */
} text;

/* Feeds the tokens that the caches lack, up to `end`, and gives the next one. */
static int64_t step(clmlc_session *session, text all, size_t end) {
  const clmlc_signature *signature = clmlc_describe(session)->signatures;
  size_t start = clmlc_state_length(session);
  const size_t added[] = {1, end - start}, whole[] = {1, end};
  clmlc_tensor inputs[MAX_INPUTS];
  for (size_t i = 0; i < signature->input_count; i++) {
    const char *name = signature->inputs[i].name;
    const int64_t *data = !strcmp(name, "input_ids")        ? all.ids + start
                          : !strcmp(name, "position_ids")   ? all.positions + start
                          : !strcmp(name, "attention_mask") ? all.mask
                                                            : NULL;
    if (!data || i == MAX_INPUTS) {
      fail("the inputs must be among input_ids, position_ids and attention_mask");
    }
    const size_t *shape = data == all.mask ? whole : added;
    inputs[i] = (clmlc_tensor){name, "int64", 2, shape, shape[1] * sizeof *data, data};
  }
  const clmlc_tensor *outputs;
  size_t count;
  clmlc_error error;
  if (clmlc_run(session, inputs, signature->input_count, &outputs, &count, &error) != CLMLC_OK) {
    fail(error.message);
  }
  if (!count || clmlc_state_length(session) != end) fail("the model is no decoder with caches");
  return likeliest(outputs);
}

int main(int count, char **words) {
  if (count < 4) {
    fputs("usage: generate ARTIFACT COUNT TOKEN_ID...\n", stderr);
    return 2;
  }
  size_t prompt = (size_t)count - 3, total = prompt + whole_number(words[2]);
  text all = {numbers(total), numbers(total), numbers(total)};
  for (size_t i = 0; i < total; i++) {
    if (i < prompt) all.ids[i] = (int64_t)whole_number(words[3 + i]);
    all.positions[i] = (int64_t)i;
    all.mask[i] = 1;
  }

  clmlc_session *session;
  clmlc_error error;
  if (clmlc_open(words[1], NULL, &session, &error) != CLMLC_OK) fail(error.message);
  if (!clmlc_describe(session)->state_count) fail("compile the model with --state auto");
  size_t piece = longest_run(session);
  for (size_t end = piece; end < prompt; end += piece) step(session, all, end);
  for (size_t end = prompt; end < total; end++) {
    all.ids[end] = step(session, all, end);
    printf("%" PRId64 "\n", all.ids[end]);
    fflush(stdout);
  }
  clmlc_close(session);
  free(all.ids);
  free(all.positions);
  free(all.mask);
  return 0;
}
