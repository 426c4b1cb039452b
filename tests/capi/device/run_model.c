// Runs a model on one set of inputs after another, as a device would; see tests/python/devices.py.
//
// It writes the name of the target on a line. Then, while there are bytes to read, it reads each
// input's sizes and elements, and writes how often the call allocated, and each output's sizes and
// elements. Numbers are int64.

#include <pliant/pliant.h>
#include <stdio.h>
#include <stdlib.h>

long allocation_count(void);

static void check(pliant_status status) {
  if (status == PLIANT_OK) return;
  fprintf(stderr, "%s\n", pliant_error_message());
  exit(status);
}

static void* read_bytes(size_t bytes) {
  void* memory = malloc(bytes + 1);
  if (fread(memory, 1, bytes, stdin) != bytes) abort();
  return memory;
}

static pliant_array read_array(const pliant_port* port) {
  const int64_t* dims = read_bytes(port->rank * sizeof(int64_t));
  size_t bytes = pliant_dtype_size(port->dtype);
  for (size_t axis = 0; axis < port->rank; ++axis) bytes *= dims[axis];
  return (pliant_array){port->dtype, port->rank, dims, read_bytes(bytes), bytes};
}

int main(int argc, char** argv) {
  pliant_model* model;
  const pliant_model_info* info;
  pliant_session* session;
  check(pliant_model_load(argc == 2 ? argv[1] : NULL, &model));
  check(pliant_model_describe(model, &info));
  check(pliant_session_create(model, NULL, &session));
  puts(info->target);

  pliant_array inputs[info->input_count + 1];
  pliant_array outputs[info->output_count + 1];
  while (ungetc(getchar(), stdin) != EOF) {
    for (size_t i = 0; i < info->input_count; ++i) inputs[i] = read_array(&info->inputs[i]);
    const long before = allocation_count();
    check(
        pliant_session_run(session, inputs, info->input_count, outputs, info->output_count, NULL));
    const int64_t allocations = allocation_count() - before;
    fwrite(&allocations, sizeof allocations, 1, stdout);
    for (size_t i = 0; i < info->output_count; ++i) {
      fwrite(outputs[i].dims, sizeof(int64_t), outputs[i].rank, stdout);
      fwrite(outputs[i].data, 1, outputs[i].bytes, stdout);
    }
    for (size_t i = 0; i < info->input_count; ++i) {
      free((void*)inputs[i].dims);
      free(inputs[i].data);
    }
  }
  pliant_session_free(session);
  pliant_model_free(model);
  return 0;
}
