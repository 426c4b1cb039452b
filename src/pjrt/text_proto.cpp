#include "pjrt/text_proto.h"

#include <algorithm>

#include "support/error.h"

namespace pliant::pjrt {
namespace {

constexpr int kMaxDepth = 32;
constexpr std::string_view kSpace = " \t\r\n";
constexpr std::string_view kEndOfWord = " \t\r\n#:,;{}<>[]\"'";

class Reader {
 public:
  Reader(std::string_view text, std::string_view name) : text_(text), name_(name) {}

  std::vector<TextField> read() {
    while (!is_at_end()) read_field("", 0);
    return std::move(fields_);
  }

 private:
  void read_field(std::string_view parent, int depth) {
    const std::string_view name = word("the name of a field");
    take(':');
    if (!take('[')) {
      read_value({parent, name}, depth);
    } else {
      for (; !take(']'); take(',')) read_value({parent, name}, depth);
    }
    if (!take(',')) take(';');
  }

  void read_value(TextField field, int depth) {
    const char closer = take('{') ? '}' : take('<') ? '>' : '\0';
    if (closer == '\0') field.value = is_at_quote() ? quoted() : word("a value");
    fields_.push_back(field);
    if (closer == '\0') return;
    if (depth == kMaxDepth) refuse("fewer nested messages");
    while (!take(closer)) read_field(field.name, depth + 1);
  }

  std::string_view word(std::string_view expected) {
    const size_t start = is_at_end() ? text_.size() : next_;
    next_ = std::min(text_.find_first_of(kEndOfWord, start), text_.size());
    if (next_ == start) refuse(expected);
    return text_.substr(start, next_ - start);
  }

  std::string_view quoted() {
    const char quote = text_[next_];
    const size_t start = next_ + 1;
    size_t end = start;
    while (end < text_.size() && text_[end] != quote) end += text_[end] == '\\' ? 2 : 1;
    if (end >= text_.size()) refuse("the end of a string");
    next_ = end + 1;
    return text_.substr(start, end - start);
  }

  bool is_at_quote() { return !is_at_end() && (text_[next_] == '"' || text_[next_] == '\''); }

  bool take(char sign) {
    if (is_at_end() || text_[next_] != sign) return false;
    ++next_;
    return true;
  }

  /// Skips spaces and comments first.
  bool is_at_end() {
    while (true) {
      next_ = std::min(text_.find_first_not_of(kSpace, next_), text_.size());
      if (next_ == text_.size() || text_[next_] != '#') return next_ == text_.size();
      next_ = text_.find('\n', next_);
    }
  }

  [[noreturn]] void refuse(std::string_view expected) const {
    fail("the {} is damaged: expected {} on line {}", name_, expected,
         1 + std::ranges::count(text_.substr(0, next_), '\n'));
  }

  std::string_view text_, name_;
  size_t next_ = 0;
  std::vector<TextField> fields_;
};

}  // namespace

std::vector<TextField> read_text_proto(std::string_view text, std::string_view name) {
  return Reader(text, name).read();
}

}  // namespace pliant::pjrt
