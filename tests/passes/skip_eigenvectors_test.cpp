#include "passes/skip_eigenvectors.h"

#include <fmt/format.h>
#include <gmock/gmock.h>

#include <string>

#include "ir/text.h"

namespace pliant::passes {
namespace {

std::string after_returning(std::string_view result) {
  ir::Function function = ir::parse(fmt::format(R"(func @f(%a: f64[n, n]) {{
      %vectors, %values, %info = custom_call %a "lapack_dsyevd_ffi"
          results=(f64[n, n], f64[n], i32[]) config="mode=u8:86 uplo=u8:76"
      return {}
    }})",
                                                result));
  skip_eigenvectors(function);
  return ir::print(function);
}

TEST(SkipEigenvectors, AsksForVectorsOnlyIfTheyAreRead) {
  EXPECT_THAT(after_returning("%values"), testing::HasSubstr("mode=u8:78 uplo=u8:76"));
  EXPECT_THAT(after_returning("%vectors"), testing::HasSubstr("mode=u8:86 uplo=u8:76"));
}

}  // namespace
}  // namespace pliant::passes
