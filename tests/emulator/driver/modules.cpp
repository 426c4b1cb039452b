#include "driver/modules.h"

#include "isa/loader.h"
#include "ptx/parser.h"

namespace emulator {
namespace {

/// The newest PTX that the driver of CUDA 13.0 reads.
constexpr int kNewestVersion = 90;

void check_limits(const Kernel& kernel, int version) {
  const uint64_t most_parameter_bytes = version >= 81 ? 32764 : 4352;
  if (kernel.parameters.size() > most_parameter_bytes) {
    fail(CUDA_ERROR_INVALID_PTX, "the parameters have {} bytes, and may have {}",
         kernel.parameters.size(), most_parameter_bytes);
  }
  if (kernel.shared.size() > kDefaultSharedBytes) {
    fail(CUDA_ERROR_INVALID_PTX, "the static shared memory has {} bytes, and may have {}",
         kernel.shared.size(), kDefaultSharedBytes);
  }
}

std::shared_ptr<const Kernel> decode(const Module& module, const ptx::Function& entry) {
  try {
    auto kernel =
        std::make_shared<const Kernel>(load_kernel(*module.syntax, entry, *module.globals));
    check_limits(*kernel, module.syntax->version);
    return kernel;
  } catch (const Error& error) {
    fail(error.code(), "kernel `{}`, {}", entry.name, error.what());
  }
}

}  // namespace

std::shared_ptr<const ptx::Module> read_image(const Driver& driver, const void* image) {
  if (!image) fail(CUDA_ERROR_INVALID_VALUE, "the image is null");
  const std::string_view text = static_cast<const char*>(image);
  if (text.find(".version") == text.npos) {
    fail(CUDA_ERROR_INVALID_IMAGE, "the emulator reads only PTX");
  }
  auto syntax = std::make_shared<const ptx::Module>(ptx::parse(text));
  if (syntax->version > kNewestVersion) {
    fail(CUDA_ERROR_UNSUPPORTED_PTX_VERSION, "PTX {:.1f} is newer than {:.1f}",
         syntax->version / 10.0, kNewestVersion / 10.0);
  }
  if (driver.trace) driver.trace->add_module(*syntax, text);
  return syntax;
}

CUmodule load_module(Driver& driver, Context& context,
                     const std::shared_ptr<const ptx::Module>& syntax) {
  if (syntax->target > driver.settings->capability) {
    fail(CUDA_ERROR_INVALID_PTX, "the target is sm_{}, but the device is sm_{}", syntax->target,
         driver.settings->capability);
  }
  Module module{&context, syntax, std::make_unique<Globals>(driver.memory, context.device)};
  std::vector<std::shared_ptr<const Kernel>> kernels;
  for (const ptx::Function& function : syntax->functions) {
    if (function.is_kernel) kernels.push_back(decode(module, function));
  }
  for (const auto& kernel : kernels) {
    const int dynamic_shared_bytes = kDefaultSharedBytes - kernel->shared.size();
    module.functions[kernel->name] =
        driver.functions.add({&context, kernel, syntax, dynamic_shared_bytes});
  }
  return driver.modules.add(std::move(module));
}

void unload_module(Driver& driver, CUmodule handle) {
  const std::shared_ptr<Module> module = driver.modules.share(handle);
  driver.modules.destroy(handle);
  for (const auto& [name, function] : module->functions) driver.functions.destroy(function);
  // Launches that are still pending may use the module's variables.
  driver.wait(*module->context, module->context->all_work);
}

CUmodule module_of(Driver& driver, Library& library, Context& context) {
  CUmodule& module = library.modules[&context];
  if (!driver.modules.contains(module)) module = load_module(driver, context, library.syntax);
  return module;
}

CUfunction find_function(const Module& module, const std::string& name) {
  const auto found = module.functions.find(name);
  if (found == module.functions.end()) fail(CUDA_ERROR_NOT_FOUND, "there is no kernel `{}`", name);
  return found->second;
}

CUfunction function_of(Driver& driver, CUkernel kernel, Context& context) {
  const auto& [library, name] = driver.library_kernels[kernel];
  return find_function(driver.modules[module_of(driver, driver.libraries[library], context)], name);
}

int most_threads(const Kernel& kernel) {
  // Unless a kernel states its block, the driver's compiler may give each thread this many.
  constexpr int kMostRegistersPerThread = 256;
  const auto& stated = kernel.required_block ? kernel.required_block : kernel.largest_block;
  return stated ? std::min<uint64_t>(volume(*stated), kMostThreads)
                : kRegistersPerBlock / kMostRegistersPerThread;
}

}  // namespace emulator
