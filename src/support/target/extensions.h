#pragma once

#include <cstdint>
#include <initializer_list>
#include <string>
#include <string_view>

namespace pliant {

/// Instructions for low-precision matmuls, which a CPU may have on top of its instruction set.
enum class Extension : uint8_t {
  AvxVnni,     ///< AVX-VNNI, for AVX2
  Avx512Vnni,  ///< AVX-512 VNNI
  Avx512Bf16,  ///< AVX-512 BF16
  DotProd,     ///< Arm's FEAT_DotProd
  I8mm,        ///< Arm's FEAT_I8MM
  Bf16,        ///< Arm's FEAT_BF16
};

/// A set of extensions.
class Extensions {
 public:
  constexpr Extensions() = default;
  constexpr Extensions(std::initializer_list<Extension> members) {
    for (const Extension member : members) bits_ |= 1U << static_cast<int>(member);
  }

  constexpr bool empty() const { return bits_ == 0; }
  constexpr bool includes(Extensions other) const { return (other.bits_ & ~bits_) == 0; }
  constexpr Extensions& operator|=(Extensions other) {
    bits_ |= other.bits_;
    return *this;
  }
  friend constexpr Extensions operator&(Extensions a, Extensions b) {
    a.bits_ &= b.bits_;
    return a;
  }
  friend bool operator==(Extensions, Extensions) = default;

 private:
  uint32_t bits_ = 0;
};

/// Joins the names that Linux gives them: "avx512_vnni,avx512_bf16". The empty set is "none".
std::string names_of(Extensions extensions);
/// Reads what `names_of` writes. Throws a UserError for an unknown name.
Extensions parse_extensions(std::string_view names);
/// What to append to LLVM's list of features: ",+avx512vnni".
std::string llvm_features_of(Extensions extensions);

}  // namespace pliant
