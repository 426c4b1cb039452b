#pragma once

#include <array>
#include <atomic>
#include <deque>
#include <memory>
#include <mutex>
#include <span>
#include <string>
#include <vector>

#include "runtime/cuda/driver/gpu.h"
#include "runtime/cuda/queue.h"

namespace pliant::runtime::cuda {

/// A module of PTX, which the driver compiles for its GPU. Any number of threads may use it.
class Module {
 public:
  Module() = default;
  ~Module();
  Module(const Module&) = delete;
  Module& operator=(const Module&) = delete;

  bool is_loaded() const { return is_loaded_; }
  /// Compiles the kernel's PTX and gets all its entries, unless that has been done. An entry that
  /// was first asked for at its launch would make that launch wait for the GPU.
  void load(const Kernel& kernel);
  /// Queues one of the entries, with a grid that is not empty.
  void launch(const Gpu& gpu, std::string_view entry, const Grid& grid, void** parameters) const;

 private:
  struct Function {
    std::string name;
    api::Function handle = nullptr;
    mutable std::atomic<int> most_shared_bytes = 0;  ///< dynamic ones, as the driver allows them
  };

  void allow_shared_bytes(const Gpu& gpu, const Function& function, int bytes) const;

  mutable std::mutex mutex_;
  std::atomic<bool> is_loaded_ = false;
  std::string name_;
  api::Library library_ = nullptr;
  std::deque<Function> functions_;
  /// The driver may put off compiling, so the options that it is given live as long as the library.
  std::array<char, 512> log_{};
  std::array<api::JitOption, 2> option_names_ = {api::JitOption::ErrorLog,
                                                 api::JitOption::ErrorLogBytes};
  std::array<void*, 2> option_values_{};
};

using Modules = std::vector<std::shared_ptr<Module>>;

/// A loaded module for each kernel. The driver takes 10 to 90 ms to compile one, so that is done on
/// several threads, and programs that have the same PTX share its module, also one after another.
/// Throws a UserError if the driver refuses one.
Modules load_modules(std::span<const Kernel> kernels);

/// The kernels that this process has queued.
int64_t launch_count();

}  // namespace pliant::runtime::cuda
