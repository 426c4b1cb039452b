#pragma once

#include <string_view>
#include <vector>

namespace pliant::pjrt {

/// It views the text.
struct TextField {
  std::string_view parent;  ///< the field whose message it is in; empty at the top
  std::string_view name;
  std::string_view value;  ///< without quotes, and with its escapes as they are
};

/// Lists the fields of a message in protobuf's text form, at every depth. For `a { b: 1 } c: "d"`
/// they are {"", "a", ""}, {"a", "b", "1"} and {"", "c", "d"}. Each element of a list is a field.
/// Throws a UserError, in which `name` stands for the message, if the text is damaged.
std::vector<TextField> read_text_proto(std::string_view text, std::string_view name);

}  // namespace pliant::pjrt
