#include "cli/commands.h"

#include <algorithm>
#include <filesystem>
#include <string_view>
#include <system_error>
#include <utility>

#include "cli/arguments.h"
#include "cli/array_files.h"
#include "cli/samples.h"
#include "compiler/compiler.h"
#include "compiler/explain.h"
#include "import/import.h"
#include "ir/text.h"
#include "ir/verifier.h"
#include "profile/report.h"
#include "runtime/executable.h"
#include "runtime/file_format.h"
#include "support/error.h"
#include "support/files.h"

namespace pliant::cli {
namespace {

namespace fs = std::filesystem;

std::string read_source(const Request& request) {
  constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
  std::string bytes = read_file(request.source == "-" ? "/dev/stdin" : request.source);
  if (bytes.starts_with(kByteOrderMark)) bytes.erase(0, kByteOrderMark.size());
  return bytes;
}

void check_is_no_input(const fs::path& output, const Request& request) {
  const auto is_output = [&](const std::string& input) {
    std::error_code ignored;
    return fs::is_regular_file(input, ignored) && fs::equivalent(input, output, ignored);
  };
  if (is_output(request.source) || std::ranges::any_of(request.inputs, is_output)) {
    fail("{} is an input, and would be overwritten: choose another output", output.string());
  }
}

void write_output(const Request& request, std::string_view bytes) {
  if (request.output == "-") {
    fmt::print("{}", bytes);
    return;
  }
  check_is_no_input(request.output, request);
  write_file(request.output, bytes);
}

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

/// Pliant's IR starts with `func @`, where MLIR has `module` or `func.func`.
bool is_ir_text(std::string_view text) {
  size_t start = text.find_first_not_of(" \t\r\n");
  while (start != std::string_view::npos && text[start] == '#') {
    start = text.find_first_not_of(" \t\r\n", text.find('\n', start));
  }
  return start != std::string_view::npos && text.substr(start).starts_with("func ");
}

/// Calls `read`, and puts the file's name before what it has to say against the contents.
template <class Read>
auto naming_the_file(const Request& request, const Read& read) {
  try {
    return read();
  } catch (const UserError& error) {
    fail(error.kind(), "{}: {}", request.source, error.what());
  }
}

ir::Function read_function(std::string_view bytes, const Request& request) {
  if (runtime::is_serialized_program(bytes)) {
    fail("{} is compiled already: give the module that it came from", request.source);
  }
  if (!is_ir_text(bytes)) return importer::import_module(bytes, {.source_name = request.source});
  return naming_the_file(request, [&] {
    ir::Function function = ir::parse(bytes);
    ir::verify(function);
    return function;
  });
}

runtime::Program load_or_compile(const Request& request) {
  const std::string bytes = read_source(request);
  if (!runtime::is_serialized_program(bytes)) {
    return compiler::compile(read_function(bytes, request), request.options);
  }
  if (request.has_named_options)
    fail("{} is compiled already, so --option does not apply", request.source);
  if (request.options.isa || request.options.vector_bits) {
    fail("{} is compiled already, so --isa and --vector-bits do not apply", request.source);
  }
  return naming_the_file(request, [&] { return runtime::deserialize(bytes); });
}

std::vector<compiler::Pass> select_passes(const std::vector<std::string>& names) {
  const std::span<const compiler::Pass> pipeline = compiler::pipeline();
  std::vector<compiler::Pass> passes;
  for (std::string name : names) {
    std::erase(name, ' ');
    const auto pass = std::ranges::find(pipeline, name, &compiler::Pass::name);
    if (name == "all") {
      passes.insert(passes.end(), pipeline.begin(), pipeline.end());
    } else if (pass != pipeline.end()) {
      passes.push_back(*pass);
    } else {
      fail("unknown pass {:?}; the passes are {}", name, fmt::join(pass_names(), ", "));
    }
  }
  return passes;
}

}  // namespace

void compile(const Request& request) {
  ir::Function function = read_function(read_source(request), request);
  write_output(request,
               runtime::serialize(compiler::compile(std::move(function), request.options)));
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
  const std::vector<Tensor> arguments = request.inputs.empty()
                                            ? sample_arguments(signature, request.sizes)
                                            : read_arguments(request.inputs, signature.parameters);
  const profile::Profile measured = profile::measure(executable, arguments, request.seconds);
  fmt::print("{}", profile::to_table(measured, profile::machine_peaks()));
  if (!request.trace.empty()) write_file(request.trace, profile::to_trace(measured));
}

void explain(const Request& request) {
  fmt::print("{}", compiler::explain(load_or_compile(request)));
}

void optimize(const Request& request) {
  const std::vector<compiler::Pass> passes = select_passes(request.passes);
  ir::Function function = read_function(read_source(request), request);
  // The other passes know only the native types.
  if (!passes.empty()) select_passes({"expand_types"})[0].run(function, request.options);
  for (const compiler::Pass& pass : passes) pass.run(function, request.options);
  write_output(request, ir::print(function));
}

std::vector<std::string> pass_names() {
  std::vector<std::string> names;
  for (const compiler::Pass& pass : compiler::pipeline()) {
    if (std::ranges::count(names, pass.name) == 0) names.emplace_back(pass.name);
  }
  return names;
}

}  // namespace pliant::cli
