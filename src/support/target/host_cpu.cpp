// What the CPU that this process runs on can do.

#ifdef __x86_64__
#include <cpuid.h>
#else
#include <asm/hwcap.h>
#include <sys/auxv.h>
#endif

#include "support/target/target.h"

namespace pliant {
namespace {

#ifdef __x86_64__
struct CpuidLeaf {
  uint32_t eax = 0, ebx = 0, ecx = 0, edx = 0;
};

/// All zeros if the CPU does not have the leaf.
CpuidLeaf cpuid(uint32_t number, uint32_t subleaf = 0) {
  CpuidLeaf leaf;
  __get_cpuid_count(number, subleaf, &leaf.eax, &leaf.ebx, &leaf.ecx, &leaf.edx);
  return leaf;
}

/// The bits of XCR0, which say which registers the system saves when it switches threads.
uint32_t saved_registers() {
  uint32_t low = 0, high = 0;
  asm volatile("xgetbv" : "=a"(low), "=d"(high) : "c"(0));
  return low;
}

/// By the levels of the x86-64 psABI. `__builtin_cpu_supports` is no help, since libgcc reports no
/// features for a CPU of a maker that it does not know.
Isa detect_isa() {
  constexpr uint32_t kV3Basic = bit_SSE3 | bit_SSSE3 | bit_SSE4_1 | bit_SSE4_2 | bit_POPCNT |
                                bit_CMPXCHG16B | bit_AVX | bit_FMA | bit_F16C | bit_MOVBE |
                                bit_OSXSAVE;
  constexpr uint32_t kV3Extended = bit_LAHF_LM | bit_ABM;
  constexpr uint32_t kV3Structured = bit_AVX2 | bit_BMI | bit_BMI2;
  constexpr uint32_t kV4Structured =
      bit_AVX512F | bit_AVX512BW | bit_AVX512CD | bit_AVX512DQ | bit_AVX512VL;
  constexpr uint32_t kXmmAndYmm = 0x06, kMasksAndZmm = 0xE0;
  const auto has = [](uint32_t bits, uint32_t wanted) { return (bits & wanted) == wanted; };

  // Reading XCR0 is illegal without OSXSAVE.
  if (!has(cpuid(1).ecx, kV3Basic) || !has(cpuid(0x8000'0001).ecx, kV3Extended)) return Isa::Sse2;
  const uint32_t structured = cpuid(7).ebx, saved = saved_registers();
  if (!has(structured, kV3Structured) || !has(saved, kXmmAndYmm)) return Isa::Sse2;
  return has(structured, kV4Structured) && has(saved, kMasksAndZmm) ? Isa::Avx512 : Isa::Avx2;
}

/// They need no registers beyond those of their instruction set.
Extensions detect_extensions() {
  Extensions found;
  if (host_isa() < Isa::Avx2) return found;
  const CpuidLeaf structured = cpuid(7);
  const uint32_t more = structured.eax >= 1 ? cpuid(7, 1).eax : 0;
  if ((more & bit_AVXVNNI) != 0) found |= {Extension::AvxVnni};
  if (host_isa() < Isa::Avx512) return found;
  if ((structured.ecx & bit_AVX512VNNI) != 0) found |= {Extension::Avx512Vnni};
  if ((more & bit_AVX512BF16) != 0) found |= {Extension::Avx512Bf16};
  return found;
}
#else
Isa detect_isa() { return Isa::Neon; }

Extensions detect_extensions() {
  Extensions found;
  if ((getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0) found |= {Extension::DotProd};
  if ((getauxval(AT_HWCAP2) & HWCAP2_I8MM) != 0) found |= {Extension::I8mm};
  if ((getauxval(AT_HWCAP2) & HWCAP2_BF16) != 0) found |= {Extension::Bf16};
  return found;
}
#endif

}  // namespace

Isa host_isa() {
  static const Isa isa = detect_isa();  // A hypervisor takes tens of microseconds for each CPUID.
  return isa;
}

Extensions host_extensions() {
  static const Extensions extensions = detect_extensions();
  return extensions;
}

bool host_supports(Isa isa) {
  // Each level of x86-64 includes those before it.
  return host_isa() == Isa::Neon ? isa == Isa::Neon : isa <= host_isa();
}

bool host_supports(const Target& target) {
  return host_supports(target.isa) && host_extensions().includes(target.extensions);
}

}  // namespace pliant
