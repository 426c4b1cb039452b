#include "cli/samples.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <charconv>
#include <cstring>
#include <random>

#include "support/error.h"

namespace pliant::cli {
namespace {

constexpr int64_t kUsualSize = 256;

shape::Bindings bind_symbols(const shape::Signature& signature,
                             std::span<const std::string> sizes) {
  const std::vector<std::string> symbols = signature.symbols();
  shape::Bindings bindings;
  for (const std::string& symbol : symbols) bindings[symbol] = kUsualSize;
  for (const std::string_view setting : sizes) {
    const size_t equals = std::min(setting.find('='), setting.size());
    const std::string_view number = setting.substr(std::min(equals + 1, setting.size()));
    int64_t value = 0;
    const auto [end, error] = std::from_chars(number.begin(), number.end(), value);
    if (error != std::errc() || end != number.end() || value < 0) {
      fail("--size takes a name and a count, as in n=100, not {:?}", setting);
    }
    const auto found = bindings.find(setting.substr(0, equals));
    if (found == bindings.end()) {
      fail("there is no size {:?}; the program has {}", setting.substr(0, equals),
           symbols.empty() ? "only fixed ones" : fmt::to_string(fmt::join(symbols, ", ")));
    }
    found->second = value;
  }
  return bindings;
}

template <class T>
void randomize(const Tensor& tensor, std::minstd_rand& random) {
  std::ranges::generate(tensor.elements<T>(),
                        [&] { return std::uniform_real_distribution<T>()(random); });
}

}  // namespace

std::vector<Tensor> sample_arguments(const shape::Signature& signature,
                                     std::span<const std::string> sizes) {
  const shape::Bindings bindings = bind_symbols(signature, sizes);
  std::minstd_rand random;  // NOLINT(bugprone-random-generator-seed): runs are to be alike
  std::vector<Tensor> arguments;
  for (const shape::Parameter& parameter : signature.parameters) {
    std::vector<int64_t> dims;
    for (const shape::Size& size : parameter.type.shape) dims.push_back(evaluate(size, bindings));
    const Tensor& tensor =
        arguments.emplace_back(Tensor::zeros(parameter.type.dtype, std::move(dims)));
    if (parameter.value) {
      const int64_t value = evaluate(*parameter.value, bindings);
      std::memcpy(tensor.data.get(), &value, tensor.byte_count());
    }
    if (tensor.dtype == DType::F32) randomize<float>(tensor, random);
    if (tensor.dtype == DType::F64) randomize<double>(tensor, random);
  }
  return arguments;
}

}  // namespace pliant::cli
