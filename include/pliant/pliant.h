/// Runs `.pliant` files at any input size, with no compiler and no Python.
///
/// A function that can fail gives a status, and `pliant_error_message` then names the cause. A
/// `.pliant` file holds machine code: load only what you would link against.
#ifndef PLIANT_PLIANT_H
#define PLIANT_PLIANT_H

// NOLINTBEGIN(modernize-*, readability-identifier-naming): this is C.
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

// ---- Errors and settings

typedef int32_t pliant_status;
enum {
  PLIANT_OK,
  PLIANT_INVALID_ARGUMENT,  ///< a null pointer, or a wrong count, type or shape
  PLIANT_BUFFER_TOO_SMALL,
  PLIANT_OUT_OF_MEMORY,
  PLIANT_CANNOT_READ,   ///< the system refuses the file
  PLIANT_INVALID_FILE,  ///< it is truncated, altered or of another kind
  PLIANT_UNSUPPORTED,   ///< a newer format, another CPU, no GPU, or a call that needs all of Pliant
  PLIANT_RUN_FAILED,    ///< the data broke one of the program's checks, or the GPU failed
  PLIANT_INTERNAL_ERROR,
};

/// About this thread's last failure. It lasts until the next.
const char* pliant_error_message(void);

/// Such as "0.1.0".
const char* pliant_version(void);

/// Caps the threads of the whole process, the caller's included. With 0, all CPUs that it may use.
pliant_status pliant_set_threads(int threads);

// ---- Arrays

/// Elements lie as in NumPy. A bool is one byte, 0 or 1, and so is a type of fewer than 8 bits.
typedef int32_t pliant_dtype;
// clang-format off
enum {
  PLIANT_BOOL, PLIANT_I8, PLIANT_I16, PLIANT_I32, PLIANT_I64, PLIANT_U8, PLIANT_U16, PLIANT_U32,
  PLIANT_U64, PLIANT_F16, PLIANT_BF16, PLIANT_F32, PLIANT_F64, PLIANT_I2, PLIANT_I4, PLIANT_U2,
  PLIANT_U4, PLIANT_F4E2M1FN, PLIANT_F6E2M3FN, PLIANT_F6E3M2FN, PLIANT_F8E3M4, PLIANT_F8E4M3,
  PLIANT_F8E4M3B11FNUZ, PLIANT_F8E4M3FN, PLIANT_F8E4M3FNUZ, PLIANT_F8E5M2, PLIANT_F8E5M2FNUZ,
  PLIANT_F8E8M0FNU, PLIANT_C64, PLIANT_C128,
};
// clang-format on

/// As NumPy names it, and the bytes of an element. For a number that is no type, null and 0.
const char* pliant_dtype_name(pliant_dtype dtype);
size_t pliant_dtype_size(pliant_dtype dtype);

/// Dense, row-major, and aligned to its elements.
typedef struct pliant_array {
  pliant_dtype dtype;
  size_t rank;
  const int64_t* dims;
  void* data;
  size_t bytes;  ///< at `data`; an input may have more than its shape needs
} pliant_array;

typedef struct pliant_buffer {
  void* data;
  size_t bytes;
} pliant_buffer;

// ---- Models

/// A loaded file. Any number of threads may use it at once.
typedef struct pliant_model pliant_model;

/// Picks the best code in the file for the device that `PLIANT_DEVICE` names, or else for this CPU.
/// If the file has none that fits, it picks the other device's. It checks all but weights of more
/// than 1 MiB, which the first run reads and checks; the file is open until then. If it has been
/// damaged or overwritten by that time, every run gives PLIANT_INVALID_FILE. Later changes to it do
/// not matter.
pliant_status pliant_model_load(const char* path, pliant_model** model);
/// The same for bytes that outlive the model and its sessions, and do not change. They are copied
/// only if they are not aligned to 16 bytes; 64 is fastest.
pliant_status pliant_model_load_memory(const void* bytes, size_t size, pliant_model** model);
/// The same two for the device "cpu" or "cuda", and no other. Null leaves the choice as above.
/// Inputs and outputs are in the host's memory on either, and a run returns when they are complete.
pliant_status pliant_model_load_on(const char* path, const char* device, pliant_model** model);
pliant_status pliant_model_load_memory_on(const void* bytes, size_t size, const char* device,
                                          pliant_model** model);
/// Reads all weights and compares them with their checksum, so that no run has to.
pliant_status pliant_model_check_weights(const pliant_model* model);
/// Its sessions stay usable. Null is ignored.
void pliant_model_free(pliant_model* model);

/// An input or an output.
typedef struct pliant_port {
  const char* name;
  pliant_dtype dtype;
  size_t rank;
  const int64_t* dims;       ///< -1 for a size that may vary
  const char* const* sizes;  ///< each as an expression: "3", "batch", "2*n + 1"
  /// For a donated input, the output that can be computed in its memory; else -1.
  int64_t donated_to;
  bool is_updated;  ///< whether each call overwrites this input with its next value
} pliant_port;

typedef struct pliant_model_info {
  const char* name;
  const char* target;  ///< of the code that runs: "sse2", "avx2", "avx512", "neon" or "sm_80"
  size_t input_count;
  const pliant_port* inputs;
  size_t output_count;
  const pliant_port* outputs;
  size_t requirement_count;
  const char* const* requirements;  ///< on the sizes: "n >= 8"
} pliant_model_info;

/// The description lives as long as the model.
pliant_status pliant_model_describe(const pliant_model* model, const pliant_model_info** info);

// ---- Sessions

/// The memory that one call after another reuses. One thread at a time may use a session.
typedef struct pliant_session pliant_session;

/// Is called only on the thread that is using the session.
typedef struct pliant_allocator {
  /// Null is a refusal.
  void* (*allocate)(void* context, size_t bytes, size_t alignment);
  void (*release)(void* context, void* memory, size_t bytes);
  void* context;
} pliant_allocator;

/// The session's arrays come from `allocator`, unless that is null.
pliant_status pliant_session_create(const pliant_model* model, const pliant_allocator* allocator,
                                    pliant_session** session);
/// Null is ignored.
void pliant_session_free(pliant_session* session);

typedef struct pliant_needs {
  /// For temporary arrays, with the present number of threads. A GPU has them in its own memory.
  size_t workspace_bytes;
  /// Whether data decides some sizes. Their arrays are not counted, and come from the allocator.
  bool depends_on_data;
} pliant_needs;

/// Checks a call without running it, and gives the memory that it needs. An input's `data` may be
/// null, unless its value is a size. Each output gets all but its `data`; a size that depends on
/// data is -1, and `bytes` is then 0. An output's `dims` last until the session's next measure.
pliant_status pliant_session_measure(pliant_session* session, const pliant_array* inputs,
                                     size_t input_count, pliant_array* outputs, size_t output_count,
                                     pliant_needs* needs);

/// Has later calls keep their temporary arrays in the caller's memory, or with null `data` in the
/// session's again. Sessions that never run at once may share a workspace.
pliant_status pliant_session_set_workspace(pliant_session* session, pliant_buffer workspace);

/// Runs the model, and fills `outputs`.
///
/// `buffers` is null, or has a place for each output. An output whose place has null `data` lies in
/// the session's memory. That, and all `dims`, last until the next run, to which they may be given.
/// To donate an input, give its memory as the place of its `donated_to` output.
///
/// After PLIANT_BUFFER_TOO_SMALL for an output, its `bytes` say what it needs.
pliant_status pliant_session_run(pliant_session* session, const pliant_array* inputs,
                                 size_t input_count, pliant_array* outputs, size_t output_count,
                                 const pliant_buffer* buffers);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif
// NOLINTEND(modernize-*, readability-identifier-naming)

#endif
