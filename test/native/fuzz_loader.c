/* A libFuzzer target: opens, runs and profiles its input on the fake driver, or reads it as .npy.
 */
#include "support.h"

#include "fake_driver.h"
#include "npy.h"

#define CHECKSUM_AT 12
#define FILE_SIZE_AT 16
#define HEADER_SIZE 32

static const fake_device devices[] = {
    {"QUALCOMM Adreno(TM) 740", false, 1, 1024, 16384, 64, 4096},
    {"Mali-G71", false, 4, 384, 16384, 0},
    {"A processor", true, 8, 4096, 0, 0},
};

static void put(unsigned char *bytes, uint64_t value, size_t size) {
  for (size_t i = 0; i < size; i++) bytes[i] = (unsigned char)(value >> 8 * i);
}

static void run_signature(clmlc_session *session, const clmlc_signature *signature) {
  static const char zeros[FAKE_LARGEST_BUFFER];
  clmlc_tensor *inputs = calloc(signature->input_count + 1, sizeof *inputs);
  bool small = true;
  for (size_t i = 0; i < signature->input_count; i++) {
    inputs[i] = signature->inputs[i];
    if (!inputs[i].data) inputs[i].data = zeros;
    small = small && inputs[i].bytes <= sizeof zeros;
  }
  const clmlc_tensor *outputs;
  const char *profile;
  size_t count;
  if (small && !clmlc_run(session, inputs, signature->input_count, &outputs, &count, NULL)) {
    for (size_t i = 0; i < count; i++) {
      if (outputs[i].bytes) (void)((const volatile char *)outputs[i].data)[outputs[i].bytes - 1];
    }
    if (clmlc_profile(session, &profile, NULL) != CLMLC_OK) abort();
  }
  free(inputs);
}

static void try_artifact(const unsigned char *data, size_t size) {
  const clmlc_options options = {.profile = true};
  clmlc_session *session;
  for (size_t d = 0; d < COUNT_OF(devices); d++) {
    fake = devices[d];
    clmlc_status status = clmlc_open_memory(data, size, &options, &session, NULL);
    if (status == CLMLC_ERROR_ARTIFACT) return;
    if (status != CLMLC_OK) continue;
    const clmlc_description *about = clmlc_describe(session);
    for (size_t i = 0; i < about->signature_count; i++)
      run_signature(session, &about->signatures[i]);
    clmlc_close(session);
  }
}

int LLVMFuzzerInitialize(int *count, char ***words) { return setenv("CLMLC_CACHE_MIB", "0", 1); }

int LLVMFuzzerTestOneInput(const unsigned char *data, size_t size) {
  npy_array array;
  clmlc_error error;
  if (npy_parse((span){data, size}, "the input", &array, &error)) free(array.data);

  /* A mutation would stop at the checksum, so the size and the checksum are made to match. */
  unsigned char *sealed = memcpy(malloc(size ? size : 1), data, size);
  if (size >= HEADER_SIZE) {
    put(sealed + FILE_SIZE_AT, size, 8);
    put(sealed + CHECKSUM_AT, clmlc_crc32(0, sealed + FILE_SIZE_AT, size - FILE_SIZE_AT), 4);
  }
  try_artifact(sealed, size);
  free(sealed);
  return 0;
}
