#pragma once

#include <gmock/gmock.h>

#include <string>
#include <string_view>

#include "import/import.h"
#include "ir/text.h"
#include "ir/verifier.h"
#include "support/files.h"
#include "tests/testing/errors.h"

namespace pliant::test {

/// `func.func @main` and then `rest`, with short names for the common types. Line 1 is the
/// signature's.
inline std::string main_module(std::string_view rest) {
  return "!f = tensor<f32> !v = tensor<?xf32> !m = tensor<?x?xf32> !b = tensor<i1> "
         "!i = tensor<i32> !i1 = tensor<1xi32> !i2 = tensor<2xi32> func.func @main" +
         std::string(rest);
}

inline std::string sample_text() { return read_file(TEST_DIR "/sample.mlir"); }
inline std::string sample_bytecode() { return read_file(TEST_DIR "/sample.mlirbc"); }

/// The verified IR, printed.
inline std::string imported(std::string_view source,
                            const importer::Declarations& declarations = {}) {
  const ir::Function function = importer::import_module(source, declarations);
  ir::verify(function);
  return ir::print(function);
}

/// `func @main` and then `rest`, as `imported` would print it.
inline std::string main_ir(std::string_view rest) {
  return ir::print(ir::parse("func @main" + std::string(rest)));
}

inline std::string refusal(std::string_view source,
                           const importer::Declarations& declarations = {}) {
  return error_of([&] { importer::import_module(source, declarations); });
}

/// Both texts start after `@main`.
struct Conversion {
  const char* name;
  const char* stablehlo;
  const char* ir;
};

inline void expect_conversions(std::span<const Conversion> conversions) {
  for (const auto& [name, stablehlo, ir] : conversions) {
    SCOPED_TRACE(name);
    EXPECT_NO_THROW(EXPECT_EQ(imported(main_module(stablehlo)), main_ir(ir)));
  }
}

}  // namespace pliant::test
