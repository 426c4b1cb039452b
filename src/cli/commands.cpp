#include "cli/commands.h"

#include <algorithm>
#include <filesystem>
#include <system_error>
#include <utility>

#include "cli/arguments.h"
#include "cli/array_files.h"
#include "cli/request_files.h"
#include "compiler/compiler.h"
#include "compiler/report/explain.h"
#include "ir/text.h"
#include "profile/random_arguments.h"
#include "profile/report.h"
#include "program/format/file_format.h"
#include "runtime/executable.h"
#include "support/error.h"
#include "support/files.h"
#include "tune/generate.h"
#include "tune/sizes.h"

namespace pliant::cli {
namespace {

namespace fs = std::filesystem;

void write_results(const Request& request, std::span<const NamedArray> results) {
  const std::vector<FileContents> files = to_files(request.output, results);
  for (const FileContents& file : files) check_is_no_input(file.path, request);
  if (names_a_folder(request.output)) {
    std::error_code error;
    fs::create_directories(request.output, error);
    if (error) {
      fail(ErrorKind::File, "cannot make the folder {}: {}", request.output, error.message());
    }
  }
  write_files(files);
}

compiler::Options options_with_profile(const Request& request) {
  compiler::Options options = request.options;
  if (request.profile.empty()) return options;
  options.fdo_profile = read_file(request.profile);
  if (options.fdo_profile.empty()) fail("the profile {} is empty", request.profile);
  return options;
}

/// If the source is a `.pliant` file with several targets, this also puts their names in `targets`.
program::Program load_or_compile(const Request& request, std::string* targets = nullptr) {
  const std::string bytes = read_source(request);
  if (!program::is_serialized_program(bytes)) {
    return tune::generate({read_function(bytes, request), options_with_profile(request)});
  }
  if (request.has_compiler_options)
    fail("{} is compiled already, so --option does not apply", request.source);
  if (request.options.vector_bits)
    fail("{} is compiled already, so --vector-bits does not apply", request.source);
  return naming_the_file(request.source, [&] {
    const program::SavedFile file = program::SavedFile::copy_of(bytes);
    if (targets != nullptr && file.targets().size() > 1) *targets = names_of(file.targets());
    if (request.options.isa) return file.program(request.options.target().isa);
    return request.options.device ? file.program(*request.options.device) : file.program();
  });
}

shape::Bindings sizes_to_bench(const shape::Signature& signature, const Request& request) {
  constexpr int64_t kUsualSize = 256;
  const tune::Calls calls = tune::parse_sizes(request.sizes);
  check_names(calls, signature);
  shape::Bindings sizes;
  for (const std::string& symbol : signature.symbols()) sizes[symbol] = kUsualSize;
  for (const auto& [name, spans] : calls.sizes) {
    if (spans.size() != 1 || spans[0].low != spans[0].high || spans[0].low < 0) {
      fail("bench times one call, so --size takes a name and a count, as in {}=100", name);
    }
    sizes[name] = spans[0].low;
  }
  return sizes;
}

void add_names(std::span<const compiler::Pass> passes, std::vector<std::string>& names) {
  for (const compiler::Pass& pass : passes) {
    if (std::ranges::count(names, pass.name) == 0) names.emplace_back(pass.name);
  }
}

std::vector<compiler::Pass> select_passes(const std::vector<std::string>& names,
                                          const compiler::Options& options) {
  const std::vector<compiler::Pass> pipeline = compiler::pipeline(options);
  std::vector<compiler::Pass> passes;
  for (std::string name : names) {
    std::erase(name, ' ');
    const auto pass = std::ranges::find(pipeline, name, &compiler::Pass::name);
    if (name == "all") {
      std::ranges::copy_if(pipeline, std::back_inserter(passes), [&](const compiler::Pass& each) {
        return !each.is_optional || !options.run_backend_only;
      });
    } else if (pass != pipeline.end()) {
      passes.push_back(*pass);
    } else {
      std::vector<std::string> known;
      add_names(pipeline, known);
      fail("unknown pass {:?}; the passes are {}", name, fmt::join(known, ", "));
    }
  }
  return passes;
}

}  // namespace

void compile(const Request& request) {
  ir::Function function = read_function(read_source(request), request);
  const compiler::Compilation compilation(std::move(function), options_with_profile(request));
  write_program(request, compilation, tune::generate(compilation));
}

void run(const Request& request) {
  if (request.output == "-")
    fail("results cannot go to the standard output: name a file or a folder");
  const runtime::Executable executable(load_or_compile(request));
  std::vector<NamedArray> results;
  const std::vector<shape::Parameter>& parameters = executable.program().signature.parameters;
  const std::vector<Tensor> arguments = read_arguments(request.inputs, parameters);
  for (Tensor& tensor :
       executable.run(arguments, {}, {.donated = std::vector(arguments.size(), true)})) {
    results.push_back({fmt::format("result{}", results.size()), std::move(tensor)});
  }
  for (size_t i = 0; i < parameters.size(); ++i) {
    if (parameters[i].aliasing != shape::Aliasing::Updated) continue;
    results.push_back({fmt::format("updated{}", i), arguments[i]});
  }
  write_results(request, results);
  for (const auto& [label, tensor] : results) {
    fmt::print("{}: {}[{}]\n", label, name(tensor.dtype), fmt::join(tensor.dims, ", "));
  }
}

void bench(const Request& request) {
  if (!request.inputs.empty() && !request.sizes.empty()) {
    fail("the inputs have their sizes, so --size does not apply");
  }
  if (!request.trace.empty()) check_is_no_input(request.trace, request);
  const runtime::Executable executable(load_or_compile(request));
  const shape::Signature& signature = executable.program().signature;
  const std::vector<Tensor> arguments =
      request.inputs.empty() ? profile::RandomArguments(signature, /*has_negatives=*/false)
                                   .at(sizes_to_bench(signature, request))
                             : read_arguments(request.inputs, signature.parameters);
  const profile::Profile measured =
      profile::measure(executable, arguments, request.seconds.value_or(1));
  fmt::print("{}", profile::to_table(measured));
  if (!request.trace.empty()) write_file(request.trace, profile::to_trace(measured));
}

void explain(const Request& request) {
  std::string targets;
  fmt::print("{}", compiler::explain(load_or_compile(request, &targets)));
  if (!targets.empty()) fmt::print("\nThe file has code for {}.\n", targets);
}

void optimize(const Request& request) {
  const std::vector<compiler::Pass> passes = select_passes(request.passes, request.options);
  ir::Function function = read_function(read_source(request), request);
  // The other passes know only the native types.
  if (!passes.empty())
    select_passes({"expand_types"}, request.options)[0].run(function, request.options);
  for (const compiler::Pass& pass : passes) pass.run(function, request.options);
  write_output(request, ir::print(function));
}

std::vector<std::string> pass_names() {
  std::vector<std::string> names;
  for (const DeviceKind device : {DeviceKind::Cpu, DeviceKind::Cuda})
    add_names(compiler::pipeline({.device = device}), names);
  return names;
}

}  // namespace pliant::cli
