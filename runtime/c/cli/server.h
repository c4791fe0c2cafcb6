/* Holds sessions for a `clmlc` command on another machine. tools/remote/ is the other end. */
#ifndef CLMLC_SERVER_H
#define CLMLC_SERVER_H

#include "support.h"

/* Answers requests until standard input ends. Returns the exit status. */
int serve(clmlc_options options);

#endif
