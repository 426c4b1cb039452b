// What XLA asks of NVML, the CUDA runtime and cuDNN as it starts and compiles. The real ones need
// private parts of the real driver. Each function gives 0 for success.

#include <cstdio>

// NOLINTBEGIN(readability-identifier-naming): these are NVIDIA's names.
extern "C" {

int nvmlInit_v2() { return 0; }
int nvmlShutdown() { return 0; }

int nvmlSystemGetDriverVersion(char* text, unsigned length) {
  std::snprintf(text, length, "580.0.0");
  return 0;
}

int cudaGetDeviceCount(int* count) {
  *count = 1;
  return 0;
}

int cudaRuntimeGetVersion(int* version) {
  *version = 13'000;
  return 0;
}

int cudaPeekAtLastError() { return 0; }

int cudnnCreate(void** handle) {
  static char context = 0;
  *handle = &context;
  return 0;
}

int cudnnDestroy(void* /*handle*/) { return 0; }

/// The version 9.99.0, which is later than any that XLA may have been built with.
int cudnnGetProperty(int part, int* number) {
  *number = part == 0 ? 9 : part == 1 ? 99 : 0;
  return 0;
}

}  // extern "C"
// NOLINTEND(readability-identifier-naming)
