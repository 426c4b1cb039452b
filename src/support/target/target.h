#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "support/target/extensions.h"

namespace pliant {

struct DeviceTraits;
struct IsaFeatures;

/// Each kind has a back end in the compiler and a device in the runtime.
enum class DeviceKind : uint8_t { Cpu, Cuda };

/// "cpu" or "cuda".
std::string_view name(DeviceKind device);
std::optional<DeviceKind> device_named(std::string_view name);
/// What `PLIANT_DEVICE` names, or else the CPU. Throws a UserError for an unknown name.
DeviceKind default_device();

/// An instruction set that Pliant generates code for.
enum class Isa : uint8_t {
  Sse2,    ///< x86-64's baseline
  Avx2,    ///< x86-64-v3: AVX2, FMA, F16C, BMI2
  Avx512,  ///< x86-64-v4: AVX-512 F, BW, CD, DQ, VL
  Neon,    ///< Armv8.0-A
  Sm80,    ///< PTX for NVIDIA GPUs of compute capability 8.0 and later
};

/// "sse2", "avx2", "avx512", "neon" or "sm_80".
std::string_view name(Isa isa);
/// "sse2, avx2"
std::string names_of(std::span<const Isa> isas);
std::optional<Isa> isa_named(std::string_view name);
/// What `--target` asks for, without repeats. Each name is that of an instruction set, or of an
/// architecture for all of its own, or "host"; or several with commas. Throws a UserError.
std::vector<Isa> parse_targets(std::span<const std::string> names);

/// The sets of extensions that real CPUs with this instruction set have, from the fullest down to
/// the empty one. A saved file has a program for each that makes a difference to it.
std::vector<Extensions> extension_levels(Isa isa);

bool host_supports(Isa isa);
/// The best that this CPU runs.
Isa host_isa();
Extensions host_extensions();
/// What a compile for this kind of device is for, unless it is told an instruction set.
Isa default_isa(DeviceKind device);
/// The position of the target to run: the best for `default_device()`, or else the best for the
/// other kind, or else 0. Of a CPU's targets, only those count that this CPU runs.
size_t best_for_host(std::span<const Isa> isas);

/// What code is generated for. The first two fields are independent, so that any CPU can test the
/// schedules of every width: LLVM splits or widens vectors to fit the registers.
struct Target {
  Isa isa = Isa::Avx2;
  int vector_bits = 256;  ///< 128, 256 or 512
  /// From 0, for code that is quick to generate, to 3, for code that is quick to run.
  int optimization_level = 2;
  /// Those that the compiler may use. In a Program, those that its kernels do use.
  Extensions extensions;

  /// The instruction set with its own width, and no extensions.
  static Target native(Isa isa);

  /// "avx2", or "avx2 with avx_vnni".
  std::string name() const;
  DeviceKind device() const;
  const DeviceTraits& traits() const;
  const IsaFeatures& features() const;

  int vector_bytes() const { return vector_bits / 8; }
  /// The number of vector registers to plan for. A target with another set's width takes that
  /// set's number too, so that it tests the same register tiles. SSE2 always keeps its own.
  int vector_registers() const;
};

bool host_supports(const Target& target);

}  // namespace pliant
