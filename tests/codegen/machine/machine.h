#pragma once

#include <sys/types.h>

#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "support/target/target.h"

namespace pliant::test {

/// The instruction sets that a Machine can run here. NEON is always among them.
std::vector<Isa> runnable_isas();

/// Runs generated code with denormals flushed: on this CPU if it can, and else under QEMU.
class Machine {
 public:
  explicit Machine(Isa isa);
  ~Machine();
  Machine(const Machine&) = delete;
  Machine& operator=(const Machine&) = delete;

  Isa isa() const { return isa_; }

  /// Memory that both the test and the code can reach, and that faults right after its last byte.
  std::span<std::byte> allocate(size_t bytes);
  /// A copy of `contents` in such memory.
  std::span<std::byte> place(std::span<const std::byte> contents);
  /// Takes back all that has been allocated.
  void clear() { slots_used_ = 0; }

  /// The address of the import table, as the code sees it.
  int64_t imports() const { return imports_; }

  /// Calls the code's entry with up to eight integers or addresses. Throws if QEMU dies.
  void call(std::string_view code, std::vector<int64_t> arguments);
  /// Calls a `runtime::cpu::KernelFunction`.
  void launch(std::string_view code, std::span<const int64_t> arguments, int64_t begin, int64_t end,
              std::byte* scratch = nullptr);

 private:
  void start_guest(int memory_file);

  Isa isa_;
  std::byte* memory_ = nullptr;
  int slots_used_ = 0;
  int64_t imports_ = 0;
  pid_t guest_ = 0;  ///< 0 if the code runs on this CPU
  int socket_ = -1;
};

inline int64_t address_of(std::span<const std::byte> memory) {
  return reinterpret_cast<int64_t>(memory.data());
}

}  // namespace pliant::test
