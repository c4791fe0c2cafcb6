/* Prints JSON. */
#ifndef CLMLC_JSON_H
#define CLMLC_JSON_H

#include "artifact.h"

/* The inside of a string. */
void clmlc_json_escaped(text *out, const char *value);

/* Members of an object, each with a comma in front. */
void clmlc_json_text(text *out, const char *key, const char *value);
void clmlc_json_texts(text *out, const char *key, text_list values);
void clmlc_json_sizes(text *out, const char *key, size_list values);
void clmlc_json_number(text *out, const char *key, uint64_t value);

#endif
