#pragma once

#include <nanobind/nanobind.h>

#include <cstdint>
#include <deque>
#include <memory>
#include <unordered_map>
#include <vector>

#include "python/arrays.h"
#include "python/executable.h"

namespace pliant::python {

/// The fast path of `pliant.jit`: among the executables of calls that nest their leaves alike,
/// finds the one for these leaves and runs it.
class Dispatcher {
 public:
  /// For each leaf, the axes whose sizes only an executable's own signature can judge.
  using SymbolicAxes = std::vector<std::vector<size_t>>;

  explicit Dispatcher(bool x64) : x64_(x64) {}

  /// Offers `executable` to all calls whose leaves have these types and, but for `axes`, sizes.
  void add(const nb::list& leaves, const SymbolicAxes& axes, std::shared_ptr<Executable> executable,
           int64_t label);
  /// Gives `(label, results)`, or None if no executable accepts the leaves. It is for the caller to
  /// find out why, and to trace again or to tell the user.
  nb::object call(const nb::list& leaves);

 private:
  using Key = std::vector<int64_t>;
  struct KeyHash {
    size_t operator()(const Key& key) const;
  };
  struct Candidate {
    std::shared_ptr<Executable> executable;
    int64_t label = 0;
  };
  struct Table {
    SymbolicAxes axes;
    /// Those with one key differ in the sizes that they accept.
    std::unordered_map<Key, std::vector<Candidate>, KeyHash> candidates;
  };

  static void make_key(const Arguments& arguments, const SymbolicAxes& axes, Key& key);
  static nb::object try_candidates(const std::vector<Candidate>& candidates, bool is_last_table,
                                   Arguments& arguments, const nb::list& leaves);

  bool x64_;
  /// Oldest first, so that a call keeps meeting the same executable.
  std::deque<Table> tables_;
};

}  // namespace pliant::python
