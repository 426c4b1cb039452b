#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "support/error.h"
#include "support/tensor.h"

/// The attributes of a custom call, which import writes and the call's handler reads.
namespace pliant {

struct CallAttribute;
using CallConfig = std::vector<CallAttribute>;

struct CallAttribute {
  std::string name;
  /// A Tensor is a scalar or a vector of at most 8 bytes an element.
  std::variant<Tensor, std::string, CallConfig> value;
};

/// Names an i64 vector that lists which of the call's operands and results are tokens. The results
/// are numbered after the operands.
inline constexpr std::string_view kTokensAttribute = "pliant.tokens";

/// Marks a call without results that each device makes with its own tiles of the operands, where
/// any other call gets whole arrays. Its operands must be row-major.
inline constexpr std::string_view kOnTilesAttribute = "pliant.on_tiles";

/// One printable line: `uplo=u8:76 axes=i64[0,2] name='two%20words' inner={flag=bool:1}`. A number
/// is written as its bits.
std::string encode_config(const CallConfig& config);
/// Throws a UserError if the text is malformed.
CallConfig decode_config(std::string_view text);

CallAttribute scalar_attribute(std::string name, DType dtype, uint64_t bits);
/// Throws a UserError unless the config has an integer or boolean scalar of that name.
int64_t integer_attribute(const CallConfig& config, std::string_view name);

/// The string or Tensor of that name. Throws a UserError if there is none.
template <class T>
const T& attribute_of(const CallConfig& config, std::string_view name) {
  for (const CallAttribute& attribute : config) {
    const T* value = std::get_if<T>(&attribute.value);
    if (attribute.name == name && value != nullptr) return *value;
  }
  fail("it needs the attribute `{}`", name);
}

}  // namespace pliant
