/* Feeds a decoder one token at a time on the fake driver, and prints the bytes that each copies. */
#include "support.h"

#include <stdio.h>

#include "fake_driver.h"

#define TOKENS 40

int main(int count, char **words) {
  static const int64_t zeros[TOKENS];
  fake = (fake_device){"A processor", true, 8, 4096, 0, 0, 0};
  setenv("CLMLC_CACHE_MIB", "0", 1);
  clmlc_session *session;
  if (count != 2 || clmlc_open(words[1], NULL, &session, NULL)) return 1;
  for (size_t length = 1; length <= TOKENS; length++) {
    const size_t one[] = {1, 1}, all[] = {1, length};
    const clmlc_tensor *outputs,
        inputs[] = {{NULL, "int64", 2, one, 8, zeros}, {NULL, "int64", 2, all, 8 * length, zeros}};
    fake_copied_bytes = 0;
    if (clmlc_run(session, inputs, 2, &outputs, NULL, NULL)) return 1;
    printf("%zu\n", fake_copied_bytes);
  }
  clmlc_close(session);
  return 0;
}
