/* Requests and answers, as lines of text, since adb on Windows alters other bytes.
 *
 * Either is any number of lines "data BASE64", and then one line of words. An answer's first word
 * is "ok", or "error" with the message as its data. */
#ifndef CLMLC_CHANNEL_H
#define CLMLC_CHANNEL_H

#include "files.h"

typedef struct {
  unsigned char *data;
  size_t size, capacity;
  bool failed; /* Some bytes are missing, for lack of memory. */
} heap;

void append(heap *to, span bytes);

/* Takes standard output for itself. What a driver prints then goes to standard error. */
bool open_channel(void);

/* Adds the request's data to `received`. Its words last until the next call; NULL at the end. */
char *receive(heap *received);

void send_data(span bytes);
void send_words(const char *first, const char *rest);

#endif
