// Loads, stores and atomic operations.
#include <cstring>

#include "isa/float_type.h"
#include "isa/lanewise.h"
#include "isa/opcodes.h"
#include "machine/state_spaces.h"

namespace emulator {
namespace {

constexpr std::string_view kScopes = "cta gpu sys";

/// With a size that the compiler knows, a copy is one instruction of the host.
void copy_element(void* to, const void* from, int bytes) {
  if (bytes == 4) {
    std::memcpy(to, from, 4);
  } else if (bytes == 8) {
    std::memcpy(to, from, 8);
  } else {
    std::memcpy(to, from, bytes);
  }
}

uint64_t read_bytes(const std::byte* data, int bytes) {
  uint64_t value = 0;
  copy_element(&value, data, bytes);
  return value;
}

void write_bytes(std::byte* data, int bytes, uint64_t value) { copy_element(data, &value, bytes); }

/// What loads and stores have in common.
struct Transfer {
  explicit Transfer(Decoder& decoder)
      : type(decoder.type("b8 b16 b32 b64 u8 u16 u32 u64 s8 s16 s32 s64 f32 f64")) {
    if (decoder.take("v2")) {
      elements = 2;
    } else if (type.bits < 64 && decoder.take("v4")) {
      elements = 4;
    }
    if (decoder.take("relaxed acquire release")) {
      decoder.require(kScopes);
      is_atomic = true;
    } else {
      is_atomic = decoder.choose("weak volatile") == "volatile";
    }
    decoder.take(
        "L1::evict_normal L1::evict_unchanged L1::evict_first L1::evict_last L1::no_allocate");
  }

  uint32_t bytes() const { return elements * type.bytes(); }

  Type type;
  int elements = 1;
  bool is_atomic;
};

Execute load(Decoder& decoder) {
  const Transfer transfer(decoder);
  const Space space =
      decoder.space("global const shared shared::cta local param param::entry param::func");
  decoder.take("ca cg cs lu cv");
  decoder.take("L2::64B L2::128B L2::256B");
  const bool is_non_coherent =
      decoder.name() == "ldu" || (space == Space::Global && decoder.take("nc"));
  const AccessKind kind = transfer.is_atomic ? AccessKind::AtomicRead
                          : is_non_coherent  ? AccessKind::NonCoherentRead
                                             : AccessKind::Read;
  const std::vector<Register> values = decoder.destinations(transfer.elements);
  const Address address = decoder.address(space);
  return [=](Warp& warp, LaneMask lanes) {
    const PerLane<std::byte*> data = warp.locate(lanes, address, transfer.bytes(), kind);
    const Widen widen = transfer.type.widen();
    const int bytes = transfer.type.bytes();
    for (size_t i = 0; i < values.size(); ++i) {
      PerLane<uint64_t>& value = warp[values[i]];
      for (const uint32_t lane : EachLane{lanes}) {
        value[lane] = widen(read_bytes(data[lane] + i * bytes, bytes));
      }
    }
  };
}

Execute store(Decoder& decoder) {
  const Transfer transfer(decoder);
  decoder.take("wb cg cs wt");
  const Address address =
      decoder.address(decoder.space("global shared shared::cta local param param::func"));
  const std::vector<Register> values = decoder.sources(transfer.elements, transfer.type);
  const AccessKind kind = transfer.is_atomic ? AccessKind::AtomicWrite : AccessKind::Write;
  return [=](Warp& warp, LaneMask lanes) {
    const PerLane<std::byte*> data = warp.locate(lanes, address, transfer.bytes(), kind);
    const int bytes = transfer.type.bytes();
    for (size_t i = 0; i < values.size(); ++i) {
      const PerLane<uint64_t>& value = warp[values[i]];
      for (const uint32_t lane : EachLane{lanes}) {
        write_bytes(data[lane] + i * bytes, bytes, value[lane]);
      }
    }
  };
}

/// What one lane brings to an atomic operation. Only `cas` has a `c`.
struct Update {
  uint64_t old, b, c;
  bool is_global;
};

uint64_t add_floats(const Type& type, Update update) {
  if (type.bits == 64) return HostF64::write(HostF64::read(update.old) + HostF64::read(update.b));
  // Only in global memory does a sum of f32 flush subnormal numbers.
  const AnyFloat values{type.format, type.name == "f32" && update.is_global};
  const auto add = [&](uint64_t x, uint64_t y) {
    return values.write(values.read(x) + values.read(y));
  };
  return for_each_element(type.elements, add, update.old, update.b);
}

struct AtomicOperation {
  std::string_view name, types;
  uint64_t (*apply)(const Type&, Update);
};

constexpr AtomicOperation kAtomicOperations[] = {
    {"and", "b32 b64", [](const Type&, Update u) { return u.old & u.b; }},
    {"or", "b32 b64", [](const Type&, Update u) { return u.old | u.b; }},
    {"xor", "b32 b64", [](const Type&, Update u) { return u.old ^ u.b; }},
    {"exch", "b32 b64", [](const Type&, Update u) { return u.b; }},
    {"cas", "b16 b32 b64", [](const Type&, Update u) { return u.old == u.b ? u.c : u.old; }},
    {"inc", "u32", [](const Type&, Update u) { return u.old >= u.b ? 0 : u.old + 1; }},
    {"dec", "u32",
     [](const Type&, Update u) { return u.old == 0 || u.old > u.b ? u.b : u.old - 1; }},
    {"add", "u32 u64 s32 f16 f16x2 f32 f64",
     [](const Type& type, Update u) {
       return type.is_float() ? add_floats(type, u) : u.old + u.b;
     }},
    {"min", "u32 u64 s32 s64",
     [](const Type& type, Update u) {
       return type.widen().rank(u.b) < type.widen().rank(u.old) ? u.b : u.old;
     }},
    {"max", "u32 u64 s32 s64",
     [](const Type& type, Update u) {
       return type.widen().rank(u.b) > type.widen().rank(u.old) ? u.b : u.old;
     }},
};

/// Serves `atom`, and `red`, which drops the old value.
Execute atomic(Decoder& decoder) {
  const std::string_view name = decoder.require("and or xor exch cas inc dec add min max");
  const AtomicOperation operation =
      *std::ranges::find(kAtomicOperations, name, &AtomicOperation::name);
  const Type type = decoder.type(operation.types);
  if (type.name.starts_with("f16")) decoder.require("noftz");
  decoder.take("relaxed acquire release acq_rel");
  decoder.take(kScopes);
  const Register d =
      decoder.name() == "atom" ? decoder.destination() : decoder.symbols().temporary();
  const Address address = decoder.address(decoder.space("global shared shared::cta"));
  const Register b = decoder.source(type), c = name == "cas" ? decoder.source(type) : b;
  const AccessKind kind = name == "cas" ? AccessKind::CompareAndSwap : AccessKind::AtomicWrite;
  return [=](Warp& warp, LaneMask lanes) {
    const PerLane<std::byte*> data = warp.locate(lanes, address, type.bytes(), kind);
    for (const uint32_t lane : EachLane{lanes}) {
      const Space space =
          address.space == Space::Generic ? space_of(warp.evaluate(address, lane)) : address.space;
      if (space == Space::Local) {
        warp.fault(lane, CUDA_ERROR_INVALID_ADDRESS_SPACE, "local memory has no atomic operations");
      }
      const Update update{read_bytes(data[lane], type.bytes()), warp[b][lane] & low_bits(type.bits),
                          warp[c][lane], space == Space::Global};
      write_bytes(data[lane], type.bytes(), operation.apply(type, update));
      warp[d][lane] = update.old;
    }
  };
}

void do_nothing(Warp&, LaneMask) {}

/// Each access takes effect at once, so a fence has nothing left to do.
Execute fence(Decoder& decoder) {
  if (decoder.name() == "fence") decoder.take("sc acq_rel");
  decoder.require(decoder.name() == "fence" ? kScopes : "cta gl sys");
  return do_nothing;
}

Execute prefetch(Decoder& decoder) {
  decoder.require("L1 L2 L2::evict_last L2::evict_normal");
  decoder.address(decoder.space("global local"));
  return do_nothing;
}

}  // namespace

Opcodes memory_opcodes() {
  return {{"ld", load},    {"ldu", load},     {"st", store},    {"atom", atomic},
          {"red", atomic}, {"membar", fence}, {"fence", fence}, {"prefetch", prefetch}};
}

}  // namespace emulator
