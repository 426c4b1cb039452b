// Loads PTX into a context, and finds its functions.
#pragma once

#include <memory>

#include "driver/driver.h"

namespace emulator {

/// Throws unless an image is PTX, of a version that the driver knows.
std::shared_ptr<const ptx::Module> read_image(const Driver& driver, const void* image);

/// Decodes each kernel. Throws if one is not emulated, or does not suit the device.
CUmodule load_module(Driver& driver, Context& context,
                     const std::shared_ptr<const ptx::Module>& syntax);
void unload_module(Driver& driver, CUmodule handle);

/// Loads the library into the context unless it is there.
CUmodule module_of(Driver& driver, Library& library, Context& context);

CUfunction find_function(const Module& module, const std::string& name);
CUfunction function_of(Driver& driver, CUkernel kernel, Context& context);

/// The most threads that a block of this kernel may have.
int most_threads(const Kernel& kernel);

}  // namespace emulator
