#include "ir/sharding.h"

#include <algorithm>
#include <set>
#include <utility>

#include "ir/inference.h"

namespace pliant::ir {

Split::Split(int64_t parts, Axes by_device)
    : parts_(parts), by_device_(parts == 1 ? Axes() : std::move(by_device)) {}

Split Split::outer(int64_t parts) const {
  Axes numbers = by_device_;
  for (int64_t& number : numbers) number /= parts_ / parts;
  return {parts, std::move(numbers)};
}

Split Split::inner(int64_t parts) const {
  Axes numbers = by_device_;
  for (int64_t& number : numbers) number %= parts;
  return {parts, std::move(numbers)};
}

Split operator*(const Split& outer, const Split& inner) {
  Axes numbers(std::max(outer.by_device_.size(), inner.by_device_.size()));
  for (int64_t device = 0; device < std::ssize(numbers); ++device)
    numbers[device] = outer.part(device) * inner.parts_ + inner.part(device);
  return {outer.parts_ * inner.parts_, std::move(numbers)};
}

bool Split::is_complete() const {
  return is_whole() || std::ssize(std::set(by_device_.begin(), by_device_.end())) == parts_;
}

bool Split::divides(const Size& size) const {
  return is_whole() || size.constant().value_or(1) % parts_ == 0;
}

Split tiles_of(std::span<const Split> sharding) {
  Split tiles;
  for (const Split& split : sharding) tiles = tiles * split;
  return tiles;
}

Sharding sharding_of(const Axes& parts, Split tiles) {
  Sharding sharding;
  for (const int64_t count : parts) {
    sharding.push_back(tiles.outer(count));
    tiles = tiles.inner(tiles.parts() / count);
  }
  return sharding;
}

Sharding sharding_of(const Op& op) {
  int64_t count = 1;
  for (const int64_t parts : op.axes("parts")) count *= parts;
  return sharding_of(op.axes("parts"), {count, op.axes("tiles")});
}

std::vector<Attribute> attributes_of(const Sharding& sharding) {
  Axes parts;
  for (const Split& split : sharding) parts.push_back(split.parts());
  return {std::move(parts), tiles_of(sharding).by_device()};
}

Types infer_sharding(Checker& check) {
  const Op& op = check.op();
  const Type& x = check.operand(0);
  const Axes& parts = op.axes("parts");
  const Axes& tiles = op.axes("tiles");
  check.expect(parts.size() == x.shape.size(), "a sharding of {} axes does not fit {}",
               parts.size(), to_string(x));
  int64_t count = 1;
  for (const int64_t cut : parts) {
    check.expect(cut == 1 || (cut > 1 && cut <= std::ssize(tiles) / count),
                 "there are more tiles than devices");
    count *= cut;
  }
  check.expect(
      std::ranges::all_of(tiles, [&](int64_t tile) { return 0 <= tile && tile < count; }) &&
          Split(count, tiles).is_complete(),
      "each tile needs a device, and each device a tile");
  if (op.code == OpCode::Reshard) return {x};

  const Sizes& shape = check.sizes_at_least("shape", parts.size(), 0);
  const auto [whole, block] =
      op.code == OpCode::ToShard ? std::pair(x.shape, shape) : std::pair(shape, x.shape);
  for (size_t axis = 0; axis < parts.size(); ++axis) {
    const int64_t large = whole[axis].constant().value_or(0);
    const int64_t small = block[axis].constant().value_or(0);
    check.expect(
        whole[axis] == block[axis] ||
            (large > 0 && small > 0 && large % small == 0 && parts[axis] % (large / small) == 0),
        "{} parts of {} do not lie in blocks of {}", parts[axis], whole[axis], block[axis]);
  }
  return {{x.dtype, shape}};
}

Shape local_shape(Shape shape, const Sharding& sharding) {
  for (size_t axis = 0; axis < shape.size(); ++axis)
    shape[axis] = floordiv(shape[axis], sharding[axis].parts());
  return shape;
}

}  // namespace pliant::ir
