/* What a session holds, for the parts of clmlc-run that look inside one. */
#ifndef CLMLC_SESSION_H
#define CLMLC_SESSION_H

#include "executable.h"

struct clmlc_session {
  span mapping; /* Empty if the caller holds the artifact. */
  engine shared;
  clmlc_description description;
  /* These three are by signature. */
  candidate *candidates;
  clmlc_signature *signatures;
  executable *executables;
  bool profiling;
  trace last_run;
  text profile;
};

/* The executable that fits `inputs`, ready to run on them, or NULL. */
executable *clmlc_executable_for(clmlc_session *session, const clmlc_tensor *inputs,
                                 size_t input_count, clmlc_error *error);

#endif
