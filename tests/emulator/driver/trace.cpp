#include "driver/trace.h"

#include <fmt/ranges.h>
#include <unistd.h>

#include <bit>
#include <fstream>

#include "support/error.h"

namespace emulator {
namespace {

std::string file_of(const ptx::Module& syntax) { return fmt::format("{:016x}.ptx", syntax.hash); }

std::string to_json(int line, const InstructionTraffic& traffic) {
  uint64_t bytes = 0;
  for (const auto& [sector, used] : traffic.coverage) bytes += std::popcount(used);
  return fmt::format(R"({{"line": {}, "touched": {}, "needed": {}, "sectors": {}, "bytes": {}}})",
                     line, traffic.sectors_touched, traffic.sectors_needed, traffic.coverage.size(),
                     bytes);
}

void write(const std::filesystem::path& path, std::ios::openmode mode, std::string_view text) {
  std::ofstream file(path, mode);
  if (!(file << text << std::flush)) {
    fail(CUDA_ERROR_UNKNOWN, "cannot write the trace's file {}", path.string());
  }
}

}  // namespace

Trace::Trace(std::filesystem::path folder) : folder_(std::move(folder)) {
  std::error_code error;
  std::filesystem::create_directories(folder_, error);
  if (error) {
    fail(CUDA_ERROR_INVALID_VALUE, "cannot make the folder `{}` for PLIANT_EMULATOR_TRACE: {}",
         folder_.string(), error.message());
  }
}

void Trace::add_module(const ptx::Module& syntax, std::string_view text) const {
  write(folder_ / file_of(syntax), std::ios::trunc, text);
  add_event(fmt::format(R"({{"event": "load", "module": "{}"}})", file_of(syntax)));
}

void Trace::add_launch(const ptx::Module& syntax, const Launch& launch,
                       const Traffic& traffic) const {
  std::vector<std::string> accesses;
  for (const auto& [line, each] : traffic) accesses.push_back(to_json(line, each));
  add_event(fmt::format(R"({{"event": "launch", "module": "{}", "kernel": "{}", "grid": {}, )"
                        R"("block": {}, "accesses": [{}]}})",
                        file_of(syntax), launch.kernel->name, launch.grid_shape, launch.block_shape,
                        fmt::join(accesses, ", ")));
}

void Trace::add_wait() const { add_event(R"({"event": "wait"})"); }

void Trace::add_event(std::string_view json) const {
  write(folder_ / fmt::format("{}.jsonl", getpid()), std::ios::app, fmt::format("{}\n", json));
}

}  // namespace emulator
