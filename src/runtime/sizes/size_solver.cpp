#include "runtime/sizes/size_solver.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "runtime/device.h"
#include "shape/arithmetic.h"
#include "support/error.h"

namespace pliant::runtime {
namespace {

using shape::Size;

/// As Python prints a tuple: "(n, 3)", "(n,)", "()".
template <class T>
std::string tuple_text(const std::vector<T>& sizes) {
  return fmt::format("({}{})", fmt::join(sizes, ", "), sizes.size() == 1 ? "," : "");
}

std::string spec(const shape::Parameter& parameter) {
  return fmt::format("`{}: {}`", parameter.name, tuple_text(parameter.type.shape));
}

[[gnu::noinline]] int64_t read_from_device(const Tensor& scalar) {
  return read_integer(scalar.dtype, device_for(scalar.device).to_host(scalar).data.get());
}

}  // namespace

int64_t read_integer(DType dtype, const std::byte* address) {
  const int unused_bits = 64 - bit_width(dtype);
  int64_t value = 0;
  std::memcpy(&value, address, byte_width(dtype));
  return is_signed(dtype) ? (value << unused_bits) >> unused_bits : value;
}

SizeSolver::SizeSolver(const shape::Signature& signature, std::span<const Size> sizes)
    : signature_(signature) {
  std::vector<Given> givens;
  for (size_t i = 0; i < signature.parameters.size(); ++i) {
    const shape::Parameter& parameter = signature.parameters[i];
    for (size_t axis = 0; axis < parameter.type.shape.size(); ++axis) {
      givens.push_back({i, axis, parameter.type.shape[axis]});
    }
    if (parameter.value) givens.push_back({i, std::nullopt, *parameter.value});
  }
  plan_solutions(givens);
  for (const Given& given : givens) {
    for (const std::string& symbol : given.size.symbols()) {
      if (code_.is_declared(symbol)) continue;
      fail("cannot solve for `{}` from {}: no argument has a size that is linear in it alone",
           symbol, spec(signature.parameters[given.parameter]));
    }
    comparisons_.push_back({given, code_.add(given.size)});
  }
  comparisons_end_ = code_.instruction_count();
  for (const shape::Requirement& requirement : signature.requirements) {
    checks_.push_back({code_.add(requirement.constraint.lhs), code_.add(requirement.constraint.rhs),
                       code_.instruction_count()});
  }
  for (const Size& size : sizes) sizes_.push_back(code_.add(size));
}

/// Solves each symbol from the easiest given that determines it, and leaves the others in `givens`.
void SizeSolver::plan_solutions(std::vector<Given>& givens) {
  constexpr int kHardest = 2;
  for (int difficulty = 0; difficulty <= kHardest;) {
    std::vector<Given> rest;
    for (Given& given : givens) {
      if (!plan_solution(given, difficulty)) rest.push_back(std::move(given));
    }
    difficulty = rest.size() < givens.size() ? 0 : difficulty + 1;
    givens = std::move(rest);
  }
}

/// The difficulty is 0 for `n`, 1 for `2*n + m`, and 2 for `m*n`, whose slope may turn out 0.
bool SizeSolver::plan_solution(const Given& given, int max_difficulty) {
  std::vector<std::string> unknown = given.size.symbols();
  std::erase_if(unknown, [&](const std::string& symbol) { return code_.is_declared(symbol); });
  if (unknown.size() != 1) return false;
  const std::optional<Size> slope = given.size.coefficient(unknown[0]);
  if (!slope) return false;
  const Size rest = given.size - *slope * Size::symbol(unknown[0]);
  const int difficulty = (*slope != 1 || rest != 0 ? 1 : 0) + (slope->is_constant() ? 0 : 1);
  if (difficulty > max_difficulty) return false;
  solutions_.push_back({given, unknown[0], code_.declare(unknown[0]), code_.add(*slope),
                        code_.add(rest), code_.instruction_count()});
  return true;
}

Table<int64_t> SizeSolver::solve(std::span<const Tensor> arguments,
                                 std::pmr::memory_resource* tables) const {
  check_types(arguments);
  Table<int64_t> registers(code_.initial_registers().size(), tables);
  std::ranges::copy(code_.initial_registers(), registers.begin());
  size_t position = 0;
  // Gives whether every quotient on the way was defined.
  const auto run_to = [&](size_t end) {
    const SizeProgram::Faults faults = code_.run(registers, std::exchange(position, end), end);
    if (faults.overflow)
      fail("a size or byte count overflows 64 bits where {}", describe(arguments));
    return !faults.zero_divisor;
  };

  bool defined = true;
  for (const Solution& solution : solutions_) {
    defined &= run_to(solution.code_end);
    registers[solution.result] = solve_symbol(solution, registers, arguments);
    if (registers[solution.result] < 0) fail_solution(solution, registers, arguments);
  }
  defined &= run_to(comparisons_end_);
  if (!defined) fail("an argument's size is divided by 0 where {}", describe(arguments));
  for (const auto& [given, expected] : comparisons_) {
    if (read(given, arguments) != registers[expected]) fail_comparison(given, arguments);
  }
  for (size_t i = 0; i < checks_.size(); ++i) {
    const shape::Requirement& requirement = signature_.requirements[i];
    const auto [lhs, rhs, code_end] = checks_[i];
    if (!run_to(code_end) || !shape::Constraint::holds(requirement.constraint.relation,
                                                       registers[lhs], registers[rhs])) {
      fail_requirement(requirement, arguments);
    }
  }
  run_to(code_.instruction_count());
  return sizes_in(registers, tables);
}

bool SizeSolver::accepts(std::span<const Tensor> arguments) const {
  check_types(arguments);
  std::vector<int64_t> registers = code_.initial_registers();
  return try_solving(registers, arguments) &&
         std::ranges::all_of(comparisons_, [&](const Comparison& comparison) {
           return read(comparison.given, arguments) == registers[comparison.expected];
         });
}

std::optional<Table<int64_t>> SizeSolver::solve_with(std::string_view symbol, int64_t value,
                                                     std::span<const Tensor> arguments,
                                                     std::pmr::memory_resource* tables) const {
  const std::vector<int64_t>& initial = code_.initial_registers();
  Table<int64_t> registers(initial.begin(), initial.end(), tables);
  if (!try_solving(registers, arguments, symbol, value) ||
      code_.run(registers, checks_end(), code_.instruction_count()).overflow) {
    return std::nullopt;
  }
  return sizes_in(registers, tables);
}

bool SizeSolver::try_solving(std::span<int64_t> registers, std::span<const Tensor> arguments,
                             std::string_view symbol, int64_t value) const {
  size_t position = 0;
  const auto runs_to = [&](size_t end) {
    const SizeProgram::Faults faults = code_.run(registers, std::exchange(position, end), end);
    return !faults.overflow && !faults.zero_divisor;
  };
  for (const Solution& solution : solutions_) {
    if (!runs_to(solution.code_end)) return false;
    registers[solution.result] =
        solution.symbol == symbol ? value : solve_symbol(solution, registers, arguments);
    if (registers[solution.result] < 0) return false;
  }
  if (!runs_to(checks_end())) return false;
  for (size_t i = 0; i < checks_.size(); ++i) {
    if (!shape::Constraint::holds(signature_.requirements[i].constraint.relation,
                                  registers[checks_[i].lhs], registers[checks_[i].rhs])) {
      return false;
    }
  }
  return true;
}

Table<int64_t> SizeSolver::sizes_in(std::span<const int64_t> registers,
                                    std::pmr::memory_resource* tables) const {
  Table<int64_t> values(sizes_.size(), tables);
  std::ranges::transform(sizes_, values.begin(), [&](Register size) { return registers[size]; });
  return values;
}

void SizeSolver::check_types(std::span<const Tensor> arguments) const {
  const std::vector<shape::Parameter>& parameters = signature_.parameters;
  if (arguments.size() != parameters.size()) {
    fail(ErrorKind::Type, "the program takes {} argument{} but got {}{}", parameters.size(),
         parameters.size() == 1 ? "" : "s", arguments.size(),
         arguments.size() < parameters.size()
             ? fmt::format(": {} is missing", spec(parameters[arguments.size()]))
             : "");
  }
  for (size_t i = 0; i < parameters.size(); ++i) {
    const shape::Parameter& parameter = parameters[i];
    const Tensor& argument = arguments[i];
    if (argument.dtype != parameter.type.dtype) {
      fail(ErrorKind::Type, "{} must have dtype {} but has dtype {}", spec(parameter),
           numpy_name(parameter.type.dtype), numpy_name(argument.dtype));
    }
    if (argument.dims.size() != parameter.type.shape.size()) {
      fail("{} must have rank {} but has shape {}", spec(parameter), parameter.type.rank(),
           tuple_text(argument.dims));
    }
    if (!argument.has_byte_count()) {
      fail("{} has shape {}, whose byte count is negative or overflows 64 bits", spec(parameter),
           tuple_text(argument.dims));
    }
  }
}

/// Negative if there is no solution.
int64_t SizeSolver::solve_symbol(const Solution& solution, std::span<const int64_t> registers,
                                 std::span<const Tensor> arguments) {
  const int64_t slope = registers[solution.slope];
  int64_t multiple = 0;
  const bool fits =
      !__builtin_sub_overflow(read(solution.given, arguments), registers[solution.rest], &multiple);
  const bool divides = fits && slope != 0 && shape::floor_modulo(multiple, slope) == 0;
  return divides ? shape::floor_divide(multiple, slope) : -1;
}

void SizeSolver::fail_solution(const Solution& solution, std::span<const int64_t> registers,
                               std::span<const Tensor> arguments) const {
  const std::string seen = describe(solution.given, arguments);
  if (registers[solution.slope] == 0 &&
      read(solution.given, arguments) == registers[solution.rest]) {
    fail("{}, which does not determine {}", seen, solution.symbol);
  }
  const Size others = solution.given.size.substitute({{solution.symbol, 1}});
  const std::string sources = describe_sources({&others, 1}, arguments);
  fail("{}, which no integer {} >= 0 gives{}{}", seen, solution.symbol,
       sources.empty() ? "" : " where ", sources);
}

void SizeSolver::fail_comparison(const Given& given, std::span<const Tensor> arguments) const {
  const shape::Parameter& parameter = signature_.parameters[given.parameter];
  if (!given.size.is_constant()) {
    fail("{} but {}", describe_sources({&given.size, 1}, arguments), describe(given, arguments));
  }
  if (!given.axis) {
    fail("`{}` must be {} but is {}", parameter.name, given.size, read(given, arguments));
  }
  fail("{} must have size {} along axis {} but has shape {}", spec(parameter), given.size,
       *given.axis, tuple_text(arguments[given.parameter].dims));
}

void SizeSolver::fail_requirement(const shape::Requirement& requirement,
                                  std::span<const Tensor> arguments) const {
  const shape::Constraint& constraint = requirement.constraint;
  const std::string sources =
      describe_sources(std::vector{constraint.lhs, constraint.rhs}, arguments);
  fail("`{}` is required by {}, but {}", to_string(constraint), requirement.origin,
       sources.empty() ? "never holds" : sources);
}

int64_t SizeSolver::read(const Given& given, std::span<const Tensor> arguments) {
  const Tensor& argument = arguments[given.parameter];
  if (given.axis) return argument.dims[*given.axis];
  if (argument.device != DeviceKind::Cpu) [[unlikely]]
    return read_from_device(argument);
  return read_integer(argument.dtype, argument.data.get());
}

std::string SizeSolver::describe(const Given& given, std::span<const Tensor> arguments) const {
  const shape::Parameter& parameter = signature_.parameters[given.parameter];
  const int64_t value = read(given, arguments);
  if (given.axis) return fmt::format("{} has {}={}", spec(parameter), given.size, value);
  return fmt::format("`{}` gives {}={}", parameter.name, given.size, value);
}

std::string SizeSolver::describe_sources(std::span<const Size> sizes,
                                         std::span<const Tensor> arguments) const {
  std::vector<std::string> parts;
  for (const Solution& solution : solutions_) {
    if (std::ranges::any_of(sizes, [&](const Size& size) { return size.uses(solution.symbol); })) {
      parts.push_back(describe(solution.given, arguments));
    }
  }
  return fmt::to_string(fmt::join(parts, " and "));
}

std::string SizeSolver::describe(std::span<const Tensor> arguments) const {
  std::vector<Size> symbols;
  for (const Solution& solution : solutions_) symbols.push_back(Size::symbol(solution.symbol));
  return symbols.empty() ? "all sizes are fixed" : describe_sources(symbols, arguments);
}

shape::Bindings symbols_of_call(const shape::Signature& signature,
                                std::span<const Tensor> arguments) {
  const std::vector<std::string> names = signature.symbols();
  std::vector<shape::Size> symbols;
  for (const std::string& name : names) symbols.push_back(shape::Size::symbol(name));
  const Table<int64_t> values = SizeSolver(signature, symbols).solve(arguments);
  shape::Bindings bindings;
  for (size_t i = 0; i < names.size(); ++i) bindings[names[i]] = values[i];
  return bindings;
}

}  // namespace pliant::runtime
