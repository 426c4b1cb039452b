// A test that links this runs its GPU programs on the emulator in build/emulator. With
// PLIANT_TEST_GPU=real, it runs them on this machine's own driver.

#include <dlfcn.h>
#include <gtest/gtest.h>

#include <cstdlib>
#include <string_view>

namespace pliant::test {
namespace {

/// Once the emulator is loaded, the runtime's `dlopen` finds it by its name.
class Emulator : public testing::Environment {
 public:
  void SetUp() override {
    const char* gpu = std::getenv("PLIANT_TEST_GPU");
    if (gpu != nullptr && std::string_view(gpu) == "real") return;
    // The path starts at the test's own folder, so that it also holds in `make gpu-bundle`.
    const char* const path = "$ORIGIN/" EMULATOR_FOLDER "/libcuda.so.1";
    ASSERT_NE(dlopen(path, RTLD_NOW), nullptr) << dlerror() << "; run `make gpu-emulator`";
  }
};

const testing::Environment* const kEmulator = testing::AddGlobalTestEnvironment(new Emulator());

}  // namespace
}  // namespace pliant::test
