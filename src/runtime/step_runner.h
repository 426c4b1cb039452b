#pragma once

#include <algorithm>
#include <array>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <span>
#include <utility>
#include <variant>
#include <vector>

#include "runtime/call.h"
#include "runtime/call_error.h"
#include "runtime/interrupts.h"
#include "runtime/observer.h"

namespace pliant::runtime {

/// What a device does for the steps of one call. An executor may queue its work, as long as that is
/// done in order, and `read` and `finish` wait for it.
template <class T>
concept DeviceExecutor =
    requires(T& executor, const Node& node, std::byte* address, void* host, int64_t bytes,
             Observer::Timing& timing, Interrupts::Check check) {
      { executor.frame() } -> std::convertible_to<const Frame&>;
      /// Runs the Launch of a node, and gives whether that may have taken long.
      { executor.launch(node) } -> std::same_as<bool>;
      /// Run the other dispatches. A new kind needs only an overload, and no change to the
      /// StepRunner.
      executor.run(std::declval<Matmul>());
      executor.run(std::declval<ArgSort>());
      executor.run(std::declval<Compact>());
      /// Run a whole Chain in strips, or the iterations of a While side by side. Each may decline
      /// and give false, and the steps within are then run one after another.
      { executor.try_run(std::declval<Chain>()) } -> std::same_as<bool>;
      { executor.try_run(std::declval<While>(), node, check) } -> std::same_as<bool>;
      /// Copies within the device's memory. The ranges may overlap, and `bytes` may be 0.
      executor.copy(address, address, bytes);
      /// Copies a scalar from the device to the host.
      executor.read(host, address, bytes);
      /// Runs a custom call, with its arrays in the host's memory.
      executor.call_host(*node.handler);
      /// For an observed step that has just been started, fills in when it ended and how it ran.
      executor.finish(timing);
    };

/// The checks that a step makes on the host. Each throws a CallError if it fails.
void start_epoch(EpochMemory& memory, const DefineSize& definition, int64_t value,
                 std::string_view location);
void check_size(const CheckSize& check, const Program& program, std::span<const int64_t> sizes);
[[noreturn]] void fail_assertion(const Assert& assertion, std::span<const int32_t> numbers,
                                 std::string_view location);

/// Interprets a program's control steps (program/control.h) on the host, and hands its dispatches
/// to a device's executor. It never touches the memory of an array, so all devices share it.
///
/// A While with no trip count that the executor does not take as a whole, for example, runs as
///
///     run the condition
///     while executor.read(predicate):
///         run the body, swap the double buffers, and run the condition
template <DeviceExecutor Executor>
class StepRunner {
 public:
  /// The executor is made from the last arguments. `epochs` is null if the steps define no size.
  template <class... Arguments>
  StepRunner(Call& call, EpochMemory* epochs, Interrupts::Check check, Arguments&&... arguments)
      : executor_(std::forward<Arguments>(arguments)...),
        call_(call),
        epochs_(epochs),
        interrupts_(check) {}

  [[gnu::always_inline]] void run(std::span<const Node> nodes) {
    if (frame().observer != nullptr) [[unlikely]] {
      run_observed(nodes);
      return;
    }
    for (const Node& node : nodes) {
      // Most steps are launches, and a tiny one would feel the cost of `visit`.
      if (const auto* launch = std::get_if<Launch>(&node.step->action)) {
        run(*launch, node);
      } else {
        run(node);
      }
    }
  }

 private:
  const Frame& frame() const { return executor_.frame(); }

  template <class T>
  T read(const Address& address, int64_t bytes = sizeof(T)) {
    T value{};
    executor_.read(&value, frame().at(address), bytes);
    return value;
  }

  [[gnu::noinline]] void run_observed(std::span<const Node> nodes) {
    for (const Node& node : nodes) {
      Observer::Timing timing{node.step, Observer::Clock::now()};
      run(node);
      if (!node.regions.empty() && !std::holds_alternative<Chain>(node.step->action)) continue;
      executor_.finish(timing);
      frame().observer->record(timing, frame().sizes);
    }
  }

  [[gnu::noinline]] void run(const Node& node) {
    std::visit([&](const auto& action) { this->run(action, node); }, node.step->action);
  }

  [[gnu::always_inline]] void run(const Launch& /*launch*/, const Node& node) {
    if (executor_.launch(node)) interrupts_.poll();
  }

  void run(const auto& dispatch, const Node& /*node*/) {
    executor_.run(dispatch);
    interrupts_.poll();
  }

  void run(const Chain& chain, const Node& node) {
    if (!executor_.try_run(chain)) run(node.regions[0]);
    interrupts_.poll();
  }

  void run(const While& loop, const Node& node) {
    if (executor_.try_run(loop, node, interrupts_.check())) return;
    const std::span<const Node> condition = node.regions[0], body = node.regions[1];
    const std::span<std::byte*> buffers = frame().buffers;
    bool is_swapped = false;
    Interrupts::Pace pace(interrupts_);
    const auto goes_on = [&](int64_t trips) {
      if (loop.trip_count) return trips < frame().sizes[*loop.trip_count];
      run(condition);
      return read<uint8_t>(loop.predicate) != 0;
    };
    for (int64_t trips = 0; goes_on(trips); ++trips) {
      run(body);
      for (const auto& [current, next] : loop.double_buffers)
        std::swap(buffers[current], buffers[next]);
      is_swapped = !is_swapped;
      pace.step();
    }
    if (!is_swapped) return;
    // After an odd number of iterations, the last value is in the memory that belongs to `next`.
    for (const auto& [current, next] : loop.double_buffers) {
      std::swap(buffers[current], buffers[next]);
      const SizeId bytes = call_.prepared.program.buffers[current].bytes;
      executor_.copy(buffers[current], buffers[next], frame().sizes[bytes]);
    }
  }

  void run(const Case& choice, const Node& node) {
    // It is read as unsigned, so that a negative index is out of range too.
    const uint32_t index = choice.known_index
                               ? static_cast<uint32_t>(frame().sizes[*choice.known_index])
                               : read<uint32_t>(choice.index);
    run(node.regions[std::min<size_t>(index, node.regions.size() - 1)]);
  }

  void run(const Copy& copy, const Node& /*node*/) {
    executor_.copy(frame().at(copy.to), frame().at(copy.from), frame().sizes[copy.bytes]);
  }

  void run(const DefineSize& definition, const Node& node) {
    const auto count = read<std::array<std::byte, sizeof(int64_t)>>(definition.count,
                                                                    byte_width(definition.dtype));
    start_epoch(*epochs_, definition, read_integer(definition.dtype, count.data()),
                node.step->location);
  }

  void run(const CheckSize& check, const Node& /*node*/) {
    check_size(check, call_.prepared.program, frame().sizes);
  }

  void run(const Assert& assertion, const Node& node) {
    if (read<uint8_t>(assertion.operands[0]) != 0) return;
    std::vector<int32_t> numbers;
    for (const Address& at : std::span(assertion.operands).subspan(1))
      numbers.push_back(read<int32_t>(at));
    fail_assertion(assertion, numbers, node.step->location);
  }

  void run(const Put& put, const Node& /*node*/) {
    // Without epochs, the program reads no cell.
    if (epochs_ != nullptr) epochs_->put(put, frame().at(put.from));
  }

  void run(const Get& get, const Node& /*node*/) {
    if (!epochs_->get(get)) throw CallError("a cell holds less than is read from it");
  }

  void run(const CustomCall& /*call*/, const Node& node) {
    executor_.call_host(*node.handler);
    interrupts_.poll();
  }

  Executor executor_;
  Call& call_;
  EpochMemory* epochs_;
  Interrupts interrupts_;
};

}  // namespace pliant::runtime
