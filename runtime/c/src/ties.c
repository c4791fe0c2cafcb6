#include "ties.h"

static void move_to_end(port *ports, size_t count, size_t moved) {
  port last = ports[moved];
  memmove(ports + moved, ports + moved + 1, (count - 1 - moved) * sizeof *ports);
  ports[count - 1] = last;
}

static void follow(size_t *position, size_t count, size_t moved) {
  if (*position == NONE || *position < moved) return;
  *position = *position == moved ? count - 1 : *position - 1;
}

static void move_ports(plan *owner, size_t input, size_t output) {
  size_t inputs = owner->inputs.count, outputs = owner->outputs.count;
  move_to_end((port *)owner->inputs.at, inputs, input);
  move_to_end((port *)owner->outputs.at, outputs, output);
  for (size_t i = 0; owner->sizing && i < owner->sizing->symbols.count; i++) {
    follow(&((symbol *)owner->sizing->symbols.at)[i].port, inputs, input);
  }
  for (size_t i = 0; i < owner->ties.count; i++) {
    tie *each = (tie *)&owner->ties.at[i];
    follow(&each->input, inputs, input);
    follow(&each->output, outputs, output);
    for (size_t axis = 0; axis < each->starts.count; axis++) {
      follow(&((start_size *)each->starts.at)[axis].input, inputs, input);
    }
  }
}

void clmlc_put_state_last(plan *owner) {
  for (size_t i = 0; i < owner->ties.count; i++) {
    const tie *each = &owner->ties.at[i];
    ((tensor *)input_tensor(owner, each->input))->in_state = true;
    if (each->in_place) ((tensor *)output_tensor(owner, each->output))->in_state = true;
    move_ports(owner, each->input, each->output);
  }
}
