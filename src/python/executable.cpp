#include "python/executable.h"

#include <algorithm>
#include <utility>

#include "python/gil.h"
#include "python/packed_copies.h"
#include "runtime/call_error.h"
#include "support/error.h"
#include "support/nibbles.h"
#include "tune/generate.h"

namespace pliant::python {
namespace {

/// Returns `work()`, which runs without the GIL, and in turn with XLA if they share the GPU.
template <class Work>
auto unlocked_and_in_turn(const Arguments& arguments, const Work& work) {
  const Unlocked unlocked;
  std::optional<Turn> turn;
  if (arguments.bridge() != nullptr) turn.emplace(arguments.bridge()->xla_stream);
  return work();
}

/// The call may have read other data in the place of such an argument.
void check_none_is_lost(const Arguments& arguments, const shape::Signature& signature) {
  for (size_t i = 0; i < signature.parameters.size(); ++i) {
    if (!arguments.is_lost(i)) continue;
    throw runtime::CallError(fmt::format(
        "`{}` was deleted or donated while the call was reading it", signature.parameters[i].name));
  }
}

}  // namespace

void check_signals() {
  const Locked locked;
  if (PyErr_CheckSignals() != 0) throw nb::python_error();
}

Executable::Executable(program::Program program,
                       std::shared_ptr<const compiler::Compilation> source)
    : executable_(std::make_shared<runtime::Executable>(std::move(program))),
      source_(std::move(source)),
      wrappers_(executable_->program().signature.results.size(), ResultWrapper(false)),
      has_aliases_(std::ranges::any_of(executable_->program().signature.parameters,
                                       &shape::Parameter::holds_result)) {}

Executable::Executable(program::SavedFile file, std::optional<DeviceKind> device)
    : Executable(device ? file.program(*device) : file.program(), nullptr) {
  file_ = std::move(file);
}

std::vector<program::Program> Executable::programs_for(std::vector<Isa> targets) const {
  const program::Program& own = program();
  const Unlocked unlocked;
  if (!file_) {
    if (targets.empty()) targets = {own.target.isa};
    return tune::generate(*source_, targets, &own);
  }
  file_->check_weights();  // A new checksum would hide the damage.
  if (targets.empty()) targets.assign(file_->targets().begin(), file_->targets().end());
  std::vector<program::Program> programs;
  for (const Isa isa : targets)
    std::ranges::move(file_->programs(isa), std::back_inserter(programs));
  return programs;
}

void Executable::adopt(const Executable& other) {
  internal_check(source_ == other.source_, "a program is replaced by another function's");
  replaced_.push_back(std::exchange(executable_, other.executable_));
}

void Executable::set_weak_results(const std::vector<bool>& weak) {
  if (weak.size() != wrappers_.size()) {
    fail("the program has {} results, but {} are described", wrappers_.size(), weak.size());
  }
  for (size_t i = 0; i < weak.size(); ++i) wrappers_[i] = ResultWrapper(weak[i]);
}

void Executable::read_leaves(const nb::list& leaves, Arguments& arguments) const {
  const std::vector<shape::Parameter>& parameters = program().signature.parameters;
  if (leaves.size() != parameters.size()) {
    std::vector<std::string_view> names;
    for (const shape::Parameter& parameter : parameters) names.push_back(parameter.name);
    fail(ErrorKind::Type, "{} takes {} array{} ({}) but was given {}", program().name, names.size(),
         names.size() == 1 ? "" : "s", fmt::join(names, ", "), leaves.size());
  }
  for (size_t i = 0; i < parameters.size(); ++i) {
    try {
      arguments.add(leaves[i], parameters[i].type.dtype);
    } catch (const nb::python_error& error) {
      for (const auto& [type, kind] : {std::pair(PyExc_TypeError, ErrorKind::Type),
                                       std::pair(PyExc_ValueError, ErrorKind::Value),
                                       std::pair(PyExc_MemoryError, ErrorKind::Memory),
                                       std::pair(PyExc_NotImplementedError, ErrorKind::Type)}) {
        if (error.matches(type)) {
          fail(kind, "`{}`: {}", parameters[i].name, nb::str(error.value()).c_str());
        }
      }
      throw;
    }
  }
}

nb::list Executable::call(const nb::list& leaves, bool x64) {
  Arguments arguments(leaves.size(), x64, device(), &known_);
  read_leaves(leaves, arguments);
  return run(arguments, leaves);
}

profile::Profile Executable::measure(const nb::list& leaves, bool x64, double seconds) const {
  Arguments arguments(leaves.size(), x64, device());
  read_leaves(leaves, arguments);
  const runtime::Executable& executable = *executable_;
  const runtime::CallContext context{.packed = packed_copies(arguments, leaves),
                                     .check_interrupt = check_signals};
  return unlocked_and_in_turn(arguments, [&] {
    return profile::measure(executable, arguments.tensors(), seconds, context);
  });
}

std::vector<std::shared_ptr<std::byte>> Executable::packed_copies(const Arguments& arguments,
                                                                  const nb::list& leaves) const {
  std::vector<std::shared_ptr<std::byte>> copies;
  for (const uint32_t i : executable_->packed_arguments()) {
    // The runtime has yet to check the arguments.
    const Tensor& tensor = arguments.tensors()[i];
    if (bit_width(tensor.dtype) != 4 || tensor.byte_count() % kNibbleBlock != 0) continue;
    copies.resize(leaves.size());
    copies[i] = packed_copy(leaves[i], tensor);
  }
  return copies;
}

std::vector<Tensor> Executable::run_unlocked(const Arguments& arguments, const nb::list& leaves,
                                             runtime::CallContext context) {
  context.packed = packed_copies(arguments, leaves);
  context.check_interrupt = check_signals;
  context.keeps_results_on_device = arguments.bridge() != nullptr;
  release_dropped_results();
  const runtime::Executable& executable = *executable_;
  std::vector<Tensor> results = unlocked_and_in_turn(
      arguments, [&] { return executable.run(arguments.tensors(), {}, context); });
  if (arguments.bridge() != nullptr) check_none_is_lost(arguments, program().signature);
  // A call is counted after its run, since one that breaks a guard runs again in another program.
  if (profile_) [[unlikely]]
    profile_->add(program().signature, arguments.tensors());
  return results;
}

nb::list Executable::run_with_aliases(Arguments& arguments, const nb::list& leaves) {
  const std::vector<shape::Parameter>& parameters = program().signature.parameters;
  std::vector<nb::object> unchanged(wrappers_.size());
  for (size_t i = 0; i < parameters.size(); ++i) {
    const size_t result = parameters[i].result;
    if (parameters[i].aliasing == shape::Aliasing::Shared &&
        leaves[i].type().is(jax_hooks().array_type) &&
        arguments.weak_type_tag(i) == static_cast<int64_t>(wrappers_[result].is_weak())) {
      arguments.lend(i);
      unchanged[result] = leaves[i];
    }
  }

  Donation donation(parameters, leaves, arguments, device(), donations_);
  const auto claim = [&] {
    const Locked locked;
    arguments.are_spent = true;
    return donation.claim();
  };
  std::vector<Tensor> results =
      run_unlocked(arguments, leaves, {.donated = donation.writable_leaves(), .claim = claim});
  std::vector<nb::object> traded(results.size());
  donation.finish(results, traded);
  nb::list arrays;
  for (size_t i = 0; i < results.size(); ++i) {
    nb::object array = wrappers_[i].is_weak() || !traded[i] ? unchanged[i] : traded[i];
    arrays.append(array ? array : wrappers_[i].wrap(std::move(results[i]), arguments.bridge()));
  }
  return arrays;
}

nb::list Executable::run(Arguments& arguments, const nb::list& leaves) {
  if (has_aliases_) return run_with_aliases(arguments, leaves);
  std::vector<Tensor> results = run_unlocked(arguments, leaves, {});
  nb::list arrays;
  for (size_t i = 0; i < results.size(); ++i) {
    arrays.append(wrappers_[i].wrap(std::move(results[i]), arguments.bridge()));
  }
  return arrays;
}

}  // namespace pliant::python
