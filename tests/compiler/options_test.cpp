#include "compiler/options.h"

#include <gmock/gmock.h>

#include "support/error.h"

namespace pliant::compiler {
namespace {

using testing::HasSubstr;
using testing::ThrowsMessage;

TEST(Options, DefaultToTheHost) {
  EXPECT_EQ(Options().target().isa, host_isa());
  EXPECT_EQ(Options().target().vector_bits, Target::native(host_isa()).vector_bits);
}

TEST(Options, AnInstructionSetBringsItsOwnWidth) {
  Options options;
  options.set("isa", "neon");
  EXPECT_EQ(options.target().isa, Isa::Neon);
  EXPECT_EQ(options.target().vector_bits, 128);
}

TEST(Options, TheWidthIsSetApart) {
  Options options;
  options.set("vector_bits", "512");
  options.set("isa", "avx2");
  EXPECT_EQ(options.target().isa, Isa::Avx2);
  EXPECT_EQ(options.target().vector_bits, 512);
}

TEST(Options, LevelsAndEffortsHaveSeveralSpellings) {
  const auto level = [](std::string_view name, std::string_view value) {
    Options options;
    options.set(name, value);
    return options.target().optimization_level;
  };
  for (const char* text : {"O1", "1", "19"}) EXPECT_EQ(level("optimization_level", text), 1);
  EXPECT_EQ(level("exec_time_optimization_effort", "-1.0"), 0);
  EXPECT_EQ(level("exec_time_optimization_effort", "-0.2"), 1);
  EXPECT_EQ(level("exec_time_optimization_effort", "0"), 2);
  EXPECT_EQ(level("exec_time_optimization_effort", "1"), 3);
  for (const char* text : {"", "nan", "1.5", "high"}) {
    EXPECT_THROW(level("exec_time_optimization_effort", text), UserError) << text;
  }
  EXPECT_THROW(level("optimization_level", "O4"), UserError);
}

TEST(Options, MemoryMayHaveAUnit) {
  Options options;
  options.set("device_memory_size", "3MiB");
  EXPECT_EQ(options.device_memory_size, 3 << 20);
  for (const char* text : {"", "-1", "3MB", "1.5GiB", "9999999999999GiB"}) {
    EXPECT_THROW(options.set("device_memory_size", text), UserError) << text;
  }
}

TEST(Options, AMisspeltNameGetsTheNearest) {
  for (const auto& [typed, meant] : {std::pair("opt_level", "optimization_level"),
                                     {"optimisation_level", "optimization_level"},
                                     {"memory_size", "device_memory_size"},
                                     {"vector-bits", "vector_bits"},
                                     {"dump_to", "xla_dump_to"}}) {
    EXPECT_THAT(
        [&] { Options().set(typed, "1"); },
        ThrowsMessage<UserError>(testing::EndsWith(std::string("the nearest is ") + meant)));
  }
}

TEST(Options, MistakesAreNamed) {
  Options options;
  EXPECT_THAT([&] { options.set("speed", "11"); },
              ThrowsMessage<UserError>(HasSubstr("unknown compiler option \"speed\"")));
  EXPECT_THAT([&] { options.set("isa", "sse\n2"); },
              ThrowsMessage<UserError>(HasSubstr(R"(avx512, neon or sm_80, not "sse\n2")")));
  for (const char* bits : {"", "64", "256 bits", "-128"}) {
    EXPECT_THAT([&] { options.set("vector_bits", bits); },
                ThrowsMessage<UserError>(HasSubstr("128, 256 or 512")));
  }
  EXPECT_FALSE(options.isa || options.vector_bits);
}

}  // namespace
}  // namespace pliant::compiler
