#pragma once

#include <string>

/// A stand-in for libcublasLt.so.13, which multiplies on the host what it copies from the emulator.
/// It checks Pliant's descriptors by the rules of the library's manual. It cannot show which
/// products the real library accepts.
struct CublasDouble {
  enum class Refusal { Nothing, Descriptor, Heuristic, NoAlgorithm, Matmul };

  /// As it starts it has no algorithms, so that other tests run Pliant's own kernels.
  Refusal refusal = Refusal::NoAlgorithm;
  int heuristics = 0, matmuls = 0;  ///< the calls of each, refused ones too
  int live_descriptors = 0;
  bool used_tf32 = false;  ///< in the last matmul
  std::string fault;       ///< the last rule that a call broke
};

extern "C" CublasDouble* cublas_double();
