// The `pliant` command. This file parses the command line into a `Request`, and commands.h has what
// each subcommand does with it.

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <cctype>
#include <csignal>
#include <cstdio>
#include <exception>
#include <new>
#include <string>
#include <string_view>

#include "cli/commands.h"
#include "runtime/threads/thread_pool.h"
#include "support/error.h"
#include "support/version.h"

namespace pliant::cli {
namespace {

void add_named_options(CLI::App* command, Request& request) {
  const auto set = [&request](const std::vector<std::string>& settings) {
    for (const std::string_view setting : settings) {
      const size_t equals = setting.find('=');
      if (equals == setting.npos) fail("--option takes name=value, not {:?}", setting);
      request.options.set(setting.substr(0, equals), setting.substr(equals + 1));
      request.has_compiler_options |= !setting.starts_with("device=");
    }
  };
  command
      ->add_option_function<std::vector<std::string>>(
          "--option", set, "A compiler option, as name=value; may be repeated")
      ->allow_extra_args(false);
  std::string list = "Compiler options:";
  for (const compiler::OptionInfo& option : compiler::option_table()) {
    list += fmt::format("\n  {}: {}", option.name, option.help);
  }
  command->footer(list);
}

CLI::App* add_command(CLI::App& app, Request& request, void (*action)(const Request&),
                      const std::string& name, const std::string& description) {
  CLI::App* command = app.add_subcommand(name, description);
  command->add_option("source", request.source, "The program, or - for the standard input")
      ->required();
  add_named_options(command, request);
  return command->callback([&request, action] { action(request); });
}

void add_target_options(CLI::App* command, Request& request) {
  compiler::Options& options = request.options;
  const auto set_targets = [&request](const std::vector<std::string>& names) {
    request.targets = parse_targets(names);
    request.options.isa = request.targets[best_for_host(request.targets)];
  };
  command
      ->add_option_function<std::vector<std::string>>(
          "--target,--isa", set_targets,
          "x86-64 (which is sse2, avx2 and avx512), aarch64, host or cuda, with commas between "
          "several (default: host, or cuda with PLIANT_DEVICE=cuda)")
      ->allow_extra_args(false);
  command->add_option_function<std::string>(
      "--vector-bits", [&](const std::string& value) { options.set("vector_bits", value); },
      "128, 256 or 512 (default: the instruction set's own)");
}

void add_machine_options(CLI::App* command, Request& request) {
  command->add_option_function<int>("--threads", runtime::set_thread_cap, "The most threads to use")
      ->check(CLI::Range(1, 1 << 16));
  add_target_options(command, request);
}

void add_run_options(CLI::App* command, Request& request) {
  command->add_option("inputs", request.inputs, "The arguments, as .npy and .npz files");
  add_machine_options(command, request);
}

void add_tune_command(CLI::App& app, Request& request) {
  CLI::App* command = add_command(app, request, tune_module, "tune",
                                  "Compile with the best schedules for ranges of sizes");
  command->add_option("-o,--output", request.output, "The .pliant file to write")->required();
  command
      ->add_option("--size", request.sizes,
                   "As m=1:4096, m=128 or, with weights, m=1*9,16:64*1 (default: 1:4096)")
      ->allow_extra_args(false);
  command->add_option("--profile", request.profile, "Recorded sizes, instead of --size");
  command->add_option("--seconds", request.seconds, "How long to search (default: 60)");
  command->add_option("--seed", request.seed, "Of the sizes and schedules that are tried");
  command->add_option("--plot", request.plot, "An SVG file for the speeds before and after");
  command->add_flag("--random-search", request.searches_at_random, "Do without the cost model");
  add_machine_options(command, request);
}

void add_cache_commands(CLI::App& app, Request& request) {
  CLI::App* cache = app.add_subcommand("cache", "Show or clear the cache, or move tuning results");
  cache->require_subcommand(0, 1)->callback([cache] {
    if (cache->get_subcommands().empty()) show_cache();
  });
  cache->add_subcommand("show", "Show its folder and size; the default")->callback(show_cache);
  CLI::App* command = cache->add_subcommand("clear", "Remove the kernels and the measurements");
  command->add_flag("--all", request.clears_tunings, "Also the tuning results");
  command->callback([&request] { clear_cache(request); });
  command = cache->add_subcommand("export", "Write the cache's tuning results");
  command->add_option("file", request.output, "A JSON file, or - for the standard output")
      ->required();
  command->callback([&request] { export_tunings(request); });
  command = cache->add_subcommand("import", "Add tuning results to the cache");
  command->add_option("file", request.source, "What export wrote, or - for the standard input")
      ->required();
  command->callback([&request] { import_tunings(request); });
}

void parse_and_run(int argc, char** argv) {
  CLI::App app("Compiles a StableHLO program once and runs it at every size.", "pliant");
  app.set_version_flag("--version", fmt::format("pliant {}", version()));
  app.require_subcommand(0, 1);
  Request request;

  CLI::App* command = add_command(app, request, compile, "compile", "Compile to a .pliant file");
  command->add_option("-o,--output", request.output, "The file to write")->required();
  command->add_option("--profile", request.profile,
                      "Recorded sizes, which steer the choice of tuned variants");
  add_target_options(command, request);

  command = add_command(app, request, run, "run", "Run a .pliant file or a module");
  command->add_option("-o,--output", request.output, "A folder, a .npz file or a .npy file")
      ->required();
  add_run_options(command, request);

  command = add_command(app, request, bench, "bench", "Time each step beside the machine's peaks");
  command
      ->add_option("--size", request.sizes, "Without inputs: a size, as name=count (default: 256)")
      ->allow_extra_args(false);
  command->add_option("--seconds", request.seconds, "How long to measure (default: 1)")
      ->check(CLI::Range(0.0, 3600.0));
  command->add_option("--trace", request.trace, "A file for one call as a Perfetto trace");
  add_run_options(command, request);

  add_tune_command(app, request);
  add_cache_commands(app, request);

  command = add_command(app, request, explain, "explain", "Show sizes, kernels and memory");
  add_target_options(command, request);

  command = add_command(app, request, optimize, "opt", "Run passes and print the IR");
  command
      ->add_option(
          "-p,--passes", request.passes,
          fmt::format("all, or any of {}, with commas between them", fmt::join(pass_names(), ", ")))
      ->delimiter(',')
      ->allow_extra_args(false);
  command->add_option("-o,--output", request.output, "The file to write, instead of printing");
  add_target_options(command, request);

  try {
    app.parse(argc, argv);
    if (app.get_subcommands().empty())
      fail("name a command: compile, run, bench, tune, cache, explain or opt");
  } catch (const CLI::Success& asked) {
    app.exit(asked);
  }
  if (std::fflush(stdout) != 0) fail(ErrorKind::File, "cannot write to the standard output");
}

/// Prints an error. Messages quote names from files, so control characters are escaped.
int report(std::string_view message) {
  std::string line;
  for (const unsigned char c : message) {
    line +=
        std::iscntrl(c) != 0 ? fmt::format("\\x{:02x}", c) : std::string(1, static_cast<char>(c));
  }
  fmt::print(stderr, "pliant: {}\n", line);
  return 1;
}

}  // namespace
}  // namespace pliant::cli

int main(int argc, char** argv) {
  // A write beyond the limit on file sizes then fails as on a full disk, and its temporary file is
  // removed. The signal would kill the process and leave that file behind.
  std::signal(SIGXFSZ, SIG_IGN);
  try {
    pliant::cli::parse_and_run(argc, argv);
    return 0;
  } catch (const std::bad_alloc&) {
    return pliant::cli::report("out of memory");
  } catch (const std::exception& error) {
    return pliant::cli::report(error.what());
  }
}
