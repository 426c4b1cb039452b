// Modules, libraries, and the attributes of their functions.
#include <cstdio>
#include <cstring>

#include "driver/api.h"
#include "driver/modules.h"

namespace emulator {
namespace {

/// The options of the driver's compiler. Only those for its logs mean anything to the emulator.
struct CompilerOptions {
  unsigned count;
  const CUjit_option* names;
  void** values;

  void** find(CUjit_option name) const {
    const CUjit_option* found = std::find(names, names + count, name);
    return found == names + count ? nullptr : values + (found - names);
  }

  void write_log(CUjit_option buffer_option, CUjit_option size_option, const char* text) const {
    void **buffer = find(buffer_option), **size = find(size_option);
    if (!buffer || !size || !*buffer || !*size) return;
    char* log = static_cast<char*>(*buffer);
    std::snprintf(log, static_cast<unsigned>(reinterpret_cast<uintptr_t>(*size)), "%s", text);
    *size = reinterpret_cast<void*>(std::strlen(log));
  }

  /// Fills the logs for a load that has ended with this result.
  CUresult log(CUresult result) const {
    const char* text = "";
    if (result != CUDA_SUCCESS) cuGetErrorString(result, &text);
    write_log(CU_JIT_INFO_LOG_BUFFER, CU_JIT_INFO_LOG_BUFFER_SIZE_BYTES, "");
    write_log(CU_JIT_ERROR_LOG_BUFFER, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES, text);
    return result;
  }
};

void find_global(const Module& module, const char* name, CUdeviceptr* address, size_t* bytes) {
  for (const ptx::Variable& variable : module.syntax->variables) {
    if (variable.name != &checked(name) || variable.space == ptx::Space::Shared) continue;
    if (address) *address = module.globals->address_of(variable);
    if (bytes) *bytes = variable.bytes;
    return;
  }
  fail(CUDA_ERROR_NOT_FOUND, "there is no variable `{}`", &checked(name));
}

[[noreturn]] void refuse(CUfunction_attribute attribute) {
  fail(CUDA_ERROR_INVALID_VALUE, "the function attribute {} is not emulated",
       fmt::underlying(attribute));
}

int attribute_of(const Driver& driver, const Function& function, CUfunction_attribute attribute) {
  switch (attribute) {
    case CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK:
      return most_threads(*function.kernel);
    case CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES:
      return function.kernel->shared.size();
    case CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES:
      return function.kernel->local.size();
    case CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES:
      return function.most_dynamic_shared_bytes;
    case CU_FUNC_ATTRIBUTE_NUM_REGS:
      return 0;  // Only `ptxas` assigns registers.
    case CU_FUNC_ATTRIBUTE_PTX_VERSION:
      return function.syntax->target;
    case CU_FUNC_ATTRIBUTE_BINARY_VERSION:
      return driver.settings->capability;
    default:
      refuse(attribute);
  }
}

void set_attribute(const Driver& driver, Function& function, CUfunction_attribute attribute,
                   int value) {
  if (attribute == CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT) return;
  if (attribute != CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES) refuse(attribute);
  const int most = driver.settings->most_shared_bytes() - function.kernel->shared.size();
  if (value < 0 || value > most) {
    fail(CUDA_ERROR_INVALID_VALUE,
         "kernel `{}` can have {} bytes of dynamic shared memory, and not {}",
         function.kernel->name, most, value);
  }
  function.most_dynamic_shared_bytes = value;
}

}  // namespace

extern "C" {

CUresult cuModuleLoadData(CUmodule* module, const void* image) {
  return serve([&](Driver& driver) {
    Context& context = driver.current();
    checked(module) = load_module(driver, context, read_image(driver, image));
  });
}

CUresult cuModuleLoadDataEx(CUmodule* module, const void* image, unsigned count,
                            CUjit_option* names, void** values) {
  return CompilerOptions{count, names, values}.log(cuModuleLoadData(module, image));
}

CUresult cuModuleUnload(CUmodule module) {
  return serve([&](Driver& driver) {
    driver.current();
    unload_module(driver, module);
  });
}

CUresult cuModuleGetFunction(CUfunction* function, CUmodule module, const char* name) {
  return serve([&](Driver& driver) {
    driver.current();
    checked(function) = find_function(driver.modules[module], &checked(name));
  });
}

CUresult cuModuleGetGlobal(CUdeviceptr* address, size_t* bytes, CUmodule module, const char* name) {
  return serve([&](Driver& driver) {
    driver.current();
    find_global(driver.modules[module], name, address, bytes);
  });
}

CUresult cuLibraryLoadData(CUlibrary* handle, const void* image, CUjit_option* names, void** values,
                           unsigned count, CUlibraryOption*, void**, unsigned) {
  return CompilerOptions{count, names, values}.log(serve([&](Driver& driver) {
    Library library{read_image(driver, image)};
    if (!driver.context_stack().empty()) module_of(driver, library, driver.current());
    checked(handle) = driver.libraries.add(std::move(library));
  }));
}

CUresult cuLibraryUnload(CUlibrary handle) {
  return serve([&](Driver& driver) {
    const std::shared_ptr<Library> library = driver.libraries.share(handle);
    driver.libraries.destroy(handle);
    for (const auto& [name, kernel] : library->kernels) driver.library_kernels.destroy(kernel);
    for (const auto& [context, module] : library->modules) {
      if (driver.modules.contains(module)) unload_module(driver, module);
    }
  });
}

CUresult cuLibraryGetKernel(CUkernel* kernel, CUlibrary handle, const char* name) {
  return serve([&](Driver& driver) {
    Library& library = driver.libraries[handle];
    const auto& functions = library.syntax->functions;
    const auto found =
        std::ranges::find(functions, std::string(&checked(name)), &ptx::Function::name);
    if (found == functions.end() || !found->is_kernel) {
      fail(CUDA_ERROR_NOT_FOUND, "there is no kernel `{}`", name);
    }
    if (!library.kernels.contains(name)) {
      library.kernels[name] = driver.library_kernels.add({handle, name});
    }
    checked(kernel) = library.kernels[name];
  });
}

CUresult cuLibraryGetModule(CUmodule* module, CUlibrary library) {
  return serve([&](Driver& driver) {
    checked(module) = module_of(driver, driver.libraries[library], driver.current());
  });
}

CUresult cuLibraryGetGlobal(CUdeviceptr* address, size_t* bytes, CUlibrary library,
                            const char* name) {
  return serve([&](Driver& driver) {
    find_global(driver.modules[module_of(driver, driver.libraries[library], driver.current())],
                name, address, bytes);
  });
}

CUresult cuKernelGetFunction(CUfunction* function, CUkernel kernel) {
  return serve(
      [&](Driver& driver) { checked(function) = function_of(driver, kernel, driver.current()); });
}

CUresult cuFuncGetAttribute(int* value, CUfunction_attribute attribute, CUfunction function) {
  return serve([&](Driver& driver) {
    checked(value) = attribute_of(driver, driver.functions[function], attribute);
  });
}

CUresult cuFuncSetAttribute(CUfunction function, CUfunction_attribute attribute, int value) {
  return serve(
      [&](Driver& driver) { set_attribute(driver, driver.functions[function], attribute, value); });
}

CUresult cuKernelGetAttribute(int* value, CUfunction_attribute attribute, CUkernel kernel,
                              CUdevice device) {
  return serve([&](Driver& driver) {
    CUfunction function = function_of(driver, kernel, driver.primary_context(device));
    checked(value) = attribute_of(driver, driver.functions[function], attribute);
  });
}

CUresult cuKernelSetAttribute(CUfunction_attribute attribute, int value, CUkernel kernel,
                              CUdevice device) {
  return serve([&](Driver& driver) {
    CUfunction function = function_of(driver, kernel, driver.primary_context(device));
    set_attribute(driver, driver.functions[function], attribute, value);
  });
}

}  // extern "C"
}  // namespace emulator
