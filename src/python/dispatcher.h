#pragma once

#include <nanobind/nanobind.h>

#include <cstdint>
#include <deque>
#include <map>
#include <memory>
#include <string>
#include <unordered_map>
#include <vector>

#include "python/arrays.h"
#include "python/executable.h"

namespace pliant::python {

/// The fast path of `pliant.jit`. It holds the executables of one function for one pytree of
/// arguments, finds the one for a call's leaves, and runs it.
///
/// The key of a call has each leaf's type and fixed sizes, with -1 for a symbolic one. So `f32[5,
/// 3]` and `f32[8, 3]` both find the executables for `f32[n, 3]`, whose requirements decide among
/// them.
class Dispatcher {
 public:
  /// For each leaf, the axes whose sizes only an executable's own signature can judge.
  using SymbolicAxes = std::vector<std::vector<size_t>>;
  /// What an executable has guessed about sizes that depend on data, by the origin of the guard
  /// that checks it. Executables that make the same guess have the same text for it.
  using Guesses = std::map<std::string, std::string>;

  explicit Dispatcher(bool x64) : x64_(x64) {}

  /// Offers `executable` to all calls whose leaves have these types and, but for `axes`, sizes.
  void add(const nb::list& leaves, const SymbolicAxes& axes, std::shared_ptr<Executable> executable,
           int64_t label, Guesses guesses);
  /// Returns `(label, results)`. A guess that proves wrong rules out every executable that makes
  /// it, so each guess restarts the call at most once.
  ///
  /// If no executable is left, it returns `(None, broken)`, with the label and the origin of each
  /// guard that broke. It is for the caller to trace again or to tell the user.
  nb::object call(const nb::list& leaves);

 private:
  using Key = std::vector<int64_t>;
  struct KeyHash {
    size_t operator()(const Key& key) const;
  };
  struct Candidate {
    std::shared_ptr<Executable> executable;
    int64_t label = 0;
    Guesses guesses;
  };
  struct WrongGuess {
    int64_t label = 0;
    std::string origin;
    std::string text;
  };
  /// The executables that have the same symbolic axes.
  struct Table {
    SymbolicAxes axes;
    /// The candidates with one key differ in their guards.
    std::unordered_map<Key, std::vector<Candidate>, KeyHash> candidates;
  };

  static void make_key(const Arguments& arguments, const SymbolicAxes& axes, Key& key);
  static nb::object try_candidates(const std::vector<Candidate>& candidates, bool is_last_table,
                                   Arguments& arguments, const nb::list& leaves,
                                   std::vector<WrongGuess>& wrong);

  bool x64_;
  DeviceKind device_ = DeviceKind::Cpu;  ///< of all the executables, as they have the same options
  /// The oldest comes first, so that the same call always runs the same executable.
  std::deque<Table> tables_;
  KnownLeaves known_;
};

}  // namespace pliant::python
