#include "python/dispatcher.h"

#include <algorithm>
#include <ranges>
#include <utility>

#include "runtime/call_error.h"
#include "support/error.h"
#include "support/hash.h"

namespace pliant::python {

size_t Dispatcher::KeyHash::operator()(const Key& key) const {
  return hash_bytes({reinterpret_cast<const char*>(key.data()), key.size() * sizeof(int64_t)});
}

void Dispatcher::make_key(const Arguments& arguments, const SymbolicAxes& axes, Key& key) {
  const std::span<const Tensor> tensors = arguments.tensors();
  internal_check(tensors.size() == axes.size(), "the leaves are of another tree");
  key.clear();
  key.reserve(6 * tensors.size());
  for (size_t i = 0; i < tensors.size(); ++i) {
    const std::vector<int64_t>& dims = tensors[i].dims;
    key.insert(key.end(), {static_cast<int64_t>(tensors[i].dtype), arguments.weak_type_tag(i),
                           static_cast<int64_t>(dims.size())});
    const auto sizes = key.insert(key.end(), dims.begin(), dims.end());
    for (const size_t axis : axes[i]) {
      if (axis < dims.size()) sizes[axis] = -1;
    }
  }
}

void Dispatcher::add(const nb::list& leaves, const SymbolicAxes& axes,
                     std::shared_ptr<Executable> executable, int64_t label, Guesses guesses) {
  device_ = executable->device();
  Arguments arguments(leaves.size(), x64_, device_);
  for (const nb::handle leaf : leaves) arguments.add(leaf);
  Key key;
  make_key(arguments, axes, key);
  const auto found = std::ranges::find(tables_, axes, &Table::axes);
  Table& table = found != tables_.end() ? *found : tables_.emplace_back(Table{axes, {}});
  std::vector<Candidate>& candidates = table.candidates[key];
  if (std::ranges::count(candidates, label, &Candidate::label) == 0) {
    candidates.push_back({std::move(executable), label, std::move(guesses)});
  }
}

// Another thread may add to the tables while a program runs, which invalidates iterators.
// NOLINTBEGIN(modernize-loop-convert)
nb::object Dispatcher::call(const nb::list& leaves) {
  if (tables_.empty()) return nb::make_tuple(nb::none(), nb::list());
  Arguments arguments(leaves.size(), x64_, device_, &known_);
  try {
    for (const nb::handle leaf : leaves) arguments.add(leaf);
  } catch (const nb::python_error& error) {
    if (!error.matches(PyExc_Exception)) throw;
    return nb::make_tuple(nb::none(), nb::list());
  }
  Key key;
  std::vector<WrongGuess> wrong;
  for (size_t i = 0; i < tables_.size(); ++i) {
    make_key(arguments, tables_[i].axes, key);
    const auto found = tables_[i].candidates.find(key);
    if (found == tables_[i].candidates.end()) continue;
    nb::object result =
        try_candidates(found->second, i + 1 == tables_.size(), arguments, leaves, wrong);
    if (result.is_valid()) return result;
  }
  nb::list broken;
  for (const auto& [label, origin, text] : wrong) {
    broken.append(nb::make_tuple(label, nb::str(origin.data(), origin.size())));
  }
  return nb::make_tuple(nb::none(), broken);
}

nb::object Dispatcher::try_candidates(const std::vector<Candidate>& candidates, bool is_last_table,
                                      Arguments& arguments, const nb::list& leaves,
                                      std::vector<WrongGuess>& wrong) {
  for (size_t i = 0; i < candidates.size(); ++i) {
    const auto makes = [&](const WrongGuess& guess) {
      return std::ranges::count(std::views::values(candidates[i].guesses), guess.text) > 0;
    };
    if (std::ranges::any_of(wrong, makes)) continue;
    Executable& executable = *candidates[i].executable;
    const int64_t label = candidates[i].label;
    // The last candidate usually fits, so it is spared a check that its run would repeat.
    const bool is_last = is_last_table && i + 1 == candidates.size();
    if (!is_last && !executable.compiled()->accepts(arguments.tensors())) continue;
    try {
      return nb::make_tuple(label, executable.run(arguments, leaves));
    } catch (const runtime::BrokenGuard& error) {
      const Guesses& guesses = candidates[i].guesses;
      if (const auto found = guesses.find(error.origin()); found != guesses.end()) {
        wrong.push_back({label, found->first, found->second});
      }
    } catch (const runtime::CallError&) {
      throw;
    } catch (const UserError& error) {
      if (error.kind() != ErrorKind::Value || arguments.are_spent) throw;
    }
  }
  return {};
}
// NOLINTEND(modernize-loop-convert)

}  // namespace pliant::python
