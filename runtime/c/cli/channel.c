#include "channel.h"

#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#define DATA "data "
#define LINE_BYTES (3 << 14)

static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
static unsigned char digit_values[256];
static FILE *answers;

void append(heap *to, span bytes) {
  if (to->size + bytes.size >= to->capacity) {
    size_t capacity = to->size + bytes.size + to->size / 2 + 1;
    unsigned char *grown = realloc(to->data, capacity);
    if (!grown) {
      to->failed = true;
      return;
    }
    to->data = grown;
    to->capacity = capacity;
  }
  if (bytes.size) memcpy(to->data + to->size, bytes.data, bytes.size);
  to->size += bytes.size;
}

bool open_channel(void) {
  for (unsigned char i = 0; digits[i]; i++) digit_values[(unsigned char)digits[i]] = i;
  answers = fdopen(fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0), "w");
  return answers && dup2(STDERR_FILENO, STDOUT_FILENO) >= 0;
}

static span decode_in_place(char *encoded) {
  unsigned char *bytes = (unsigned char *)encoded;
  size_t size = 0, length = strcspn(encoded, "=");
  for (size_t i = 0, bits = 0, count = 0; i < length; i++) {
    bits = bits << 6 | digit_values[bytes[i]];
    if ((count += 6) >= 8) bytes[size++] = (unsigned char)(bits >> (count -= 8));
  }
  return (span){bytes, size};
}

char *receive(heap *received) {
  static char *line;
  static size_t room;
  /* A line without its end was cut off. */
  for (ssize_t length; (length = getline(&line, &room, stdin)) > 0 && line[length - 1] == '\n';) {
    line[strcspn(line, "\r\n")] = '\0';
    if (strncmp(line, DATA, strlen(DATA))) return line;
    append(received, decode_in_place(line + strlen(DATA)));
  }
  return NULL;
}

static void send_line_of(const unsigned char *bytes, size_t size) {
  static char line[LINE_BYTES / 3 * 4];
  size_t length = 0;
  for (size_t i = 0; i < size; i += 3) {
    size_t count = smaller(3, size - i);
    uint32_t bits = 0;
    for (size_t b = 0; b < 3; b++) bits = bits << 8 | (b < count ? bytes[i + b] : 0);
    for (size_t d = 0; d < 4; d++)
      line[length++] = d <= count ? digits[bits >> (18 - 6 * d) & 63] : '=';
  }
  fprintf(answers, DATA "%.*s\n", (int)length, line);
}

void send_data(span bytes) {
  for (size_t done = 0; done < bytes.size; done += LINE_BYTES) {
    send_line_of((const unsigned char *)bytes.data + done, smaller(LINE_BYTES, bytes.size - done));
  }
}

void send_words(const char *first, const char *rest) {
  fprintf(answers, "%s%s\n", first, rest);
  fflush(answers);
}
