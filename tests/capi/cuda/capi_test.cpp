#include <gmock/gmock.h>

#include "pliant/pliant.hpp"
#include "program/format/file_format.h"
#include "tests/runtime/sketch.h"
#include "tests/testing/environment.h"

namespace pliant::runtime {
namespace {

using test::ScopedVariable;
using testing::ElementsAre;
using testing::HasSubstr;

/// A file with a program for each target, which puts the weights `1, 2` before `x`.
std::string file_for(const std::vector<Isa>& targets) {
  std::vector<Program> programs;
  for (const Isa isa : targets) {
    Sketch s{{.target = Target::native(isa)}};
    const Address x = s.argument("x", DType::I32, {"n"}), y = s.result(DType::I32, {"n + 2"});
    const Address between = s.temporary("4*n");
    s.program.constants = {tensor_of<int32_t>(DType::I32, {2}, {1, 2})};
    s.program.steps = {s.copy(s.buffer(Buffer::Kind::Constant, 0, 8), y, "8"),
                       s.copy(x, between, "4*n"), s.copy(between, {y.buffer, s.size("8")}, "4*n")};
    programs.push_back(s.program);
  }
  return serialize(programs);
}

/// The target that is picked, or the status and the message.
std::string choice_among(const std::vector<Isa>& targets, const char* device = nullptr) {
  const std::string file = file_for(targets);
  try {
    return Model(std::as_bytes(std::span(file)), device).info().target;
  } catch (const Error& error) {
    return fmt::format("{}: {}", error.status(), error.what());
  }
}

TEST(CApiOnAGpu, PicksTheDeviceByTheOptionOrElseTheVariableOrElseTheFile) {
  const Isa here = host_isa(), elsewhere = here == Isa::Neon ? Isa::Avx2 : Isa::Neon;
  ScopedVariable variable("PLIANT_DEVICE", nullptr);
  EXPECT_EQ(choice_among({here, Isa::Sm80}), name(here));
  EXPECT_EQ(choice_among({here, Isa::Sm80}, "cuda"), "sm_80");
  EXPECT_EQ(choice_among({elsewhere, Isa::Sm80}), "sm_80");
  variable.set("cuda");
  EXPECT_EQ(choice_among({here, Isa::Sm80}), "sm_80");
  EXPECT_EQ(choice_among({here, Isa::Sm80}, "cpu"), name(here));
  EXPECT_EQ(choice_among({here}), name(here));
}

TEST(CApiOnAGpu, RefusesADeviceThatIsUnknownOrHasNoCode) {
  const auto refusal = [](pliant_status status, const std::string& text) {
    return testing::AllOf(testing::StartsWith(fmt::format("{}: ", status)), HasSubstr(text));
  };
  EXPECT_THAT(choice_among({host_isa()}, "cuda"),
              refusal(PLIANT_UNSUPPORTED, "none for the device cuda"));
  EXPECT_THAT(choice_among({Isa::Sm80}, "cpu"),
              refusal(PLIANT_UNSUPPORTED, "none for the device cpu"));
  EXPECT_THAT(choice_among({Isa::Sm80}, "tpu"), refusal(PLIANT_INVALID_ARGUMENT, "not \"tpu\""));
  const ScopedVariable variable("PLIANT_DEVICE", "gpu");
  EXPECT_THAT(choice_among({Isa::Sm80}), refusal(PLIANT_INVALID_ARGUMENT, "PLIANT_DEVICE is"));
}

TEST(CApiOnAGpu, RunsOnTheCallersBuffersAndNeedsNoWorkspace) {
  const std::string file = file_for({Isa::Sm80});
  const Model model(std::as_bytes(std::span(file)));
  Session session(model);
  const std::vector<int32_t> x = {7, 8};
  const int64_t length = 2;
  const pliant_array input = array_of(PLIANT_I32, {&length, 1}, x);
  EXPECT_EQ(session.measure({&input, 1}).workspace_bytes, 0);
  EXPECT_THAT(elements_of<int32_t>(session.run({&input, 1})[0]), ElementsAre(1, 2, 7, 8));

  std::vector<int32_t> y(4);
  pliant_buffer place = {y.data(), 12};
  pliant_array output{};
  EXPECT_EQ(pliant_session_run(session.get(), &input, 1, &output, 1, &place),
            PLIANT_BUFFER_TOO_SMALL);
  place.bytes = output.bytes;
  session.run({&input, 1}, {&place, 1});
  EXPECT_THAT(y, ElementsAre(1, 2, 7, 8));
}

}  // namespace
}  // namespace pliant::runtime
