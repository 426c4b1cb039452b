#include "support/target/extensions.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <sstream>
#include <vector>

#include "support/error.h"

namespace pliant {
namespace {

struct Row {
  Extension extension;
  std::string_view name, llvm_feature;
};

constexpr std::array kRows = {Row{Extension::AvxVnni, "avx_vnni", "avxvnni"},
                              Row{Extension::Avx512Vnni, "avx512_vnni", "avx512vnni"},
                              Row{Extension::Avx512Bf16, "avx512_bf16", "avx512bf16"},
                              Row{Extension::DotProd, "asimddp", "dotprod"},
                              Row{Extension::I8mm, "i8mm", "i8mm"},
                              Row{Extension::Bf16, "bf16", "bf16"}};

}  // namespace

std::string names_of(Extensions extensions) {
  std::vector<std::string_view> names;
  for (const Row& row : kRows) {
    if (extensions.includes({row.extension})) names.push_back(row.name);
  }
  return names.empty() ? "none" : fmt::to_string(fmt::join(names, ","));
}

Extensions parse_extensions(std::string_view names) {
  Extensions extensions;
  if (names == "none") return extensions;
  std::istringstream list(std::string(names) + ",");
  for (std::string name; std::getline(list, name, ',');) {
    std::erase(name, ' ');
    const auto* row = std::ranges::find(kRows, name, &Row::name);
    if (row == kRows.end()) {
      for (const Row& known : kRows) extensions |= {known.extension};
      fail("unknown extension {:?}; give none, or some of {}", name, names_of(extensions));
    }
    extensions |= {row->extension};
  }
  return extensions;
}

std::string llvm_features_of(Extensions extensions) {
  std::string features;
  for (const Row& row : kRows) {
    if (extensions.includes({row.extension})) features += fmt::format(",+{}", row.llvm_feature);
  }
  return features;
}

}  // namespace pliant
