#include "machine/warp.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "machine/block.h"

namespace emulator {
namespace {

constexpr uint32_t kNoCounter = ~uint32_t{0};

}  // namespace

Warp::Warp(Block& block, uint32_t first_thread)
    : block_(block),
      code_(block.launch().kernel->code),
      first_thread_(first_thread),
      present_(low_bits(volume(block.launch().block_shape) - first_thread)) {
  const Launch& launch = block.launch();
  for (uint32_t lane = 0; lane < kWarpSize; ++lane) {
    threads_[lane] = unravel(first_thread + lane, launch.block_shape);
  }
  PerLane<uint64_t> poison;
  poison.fill(~uint64_t{0});
  registers_.assign(launch.kernel->register_count, poison);
  for (const auto& [destination, value] : launch.kernel->constants) {
    registers_[destination].fill(value);
  }
}

void Warp::start() {
  const Launch& launch = block_.launch();
  ThreadPosition position{{}, launch.block_shape, block_.position(), launch.grid_shape};
  for (const uint32_t lane : EachLane{present_}) {
    position.thread = threads_[lane];
    position.index = first_thread_ + lane;
    for (const auto& [destination, value] : launch.kernel->specials) {
      registers_[destination][lane] = value(position);
    }
  }
  program_counters_ = {};
  live_ = present_;
  steps_ = 0;
  pending_copies_.clear();
}

void Warp::run() {
  while (const LaneMask ready = live_ & ~at_barrier_ & ~at_collective_) {
    const auto lowest_counter = [&](LaneMask lanes) {
      uint32_t lowest = kNoCounter;
      for (const uint32_t lane : EachLane{lanes}) {
        lowest = std::min(lowest, program_counters_[lane]);
      }
      return lowest;
    };
    const uint32_t counter = lowest_counter(ready);
    const LaneMask lanes = lanes_at(ready, counter);
    run_together(lanes, counter, lowest_counter(ready & ~lanes));
  }
  if (at_collective_) report_deadlock();
}

void Warp::run_together(LaneMask lanes, uint32_t counter, uint32_t limit) {
  while (counter < limit) {
    const Instruction& instruction = *(running_ = &code_[counter]);
    if (++steps_ > block_.launch().watchdog) {
      fault(first_lane(lanes), CUDA_ERROR_LAUNCH_TIMEOUT,
            fmt::format("the warp has not ended after {} instructions", steps_ - 1));
    }
    const LaneMask active = instruction.guard ? test(*instruction.guard, lanes) : lanes;
    block_.counters().thread_instructions += std::popcount(active);
    if (active == 0 || instruction.flow == Flow::Next) {
      if (active) instruction.execute(*this, active);
      ++counter;
      continue;
    }
    if (instruction.flow == Flow::Branch && active == lanes && !instruction.selector) {
      counter = instruction.targets[0];
      continue;
    }

    jump(lanes & ~active, counter + 1);
    jump(active, counter);
    if (instruction.flow == Flow::Branch) {
      branch(active);
    } else if (instruction.flow == Flow::Collective) {
      arrive_at_collective(active, counter);
    } else if (instruction.flow == Flow::Barrier) {
      if (instruction.execute) instruction.execute(*this, active);
      at_barrier_ |= active;
    } else {
      live_ &= ~active;
      // A collective does not wait for lanes that have exited, so those that wait try again.
      at_collective_ = 0;
    }
    return;
  }
  jump(lanes, counter);
}

void Warp::branch(LaneMask lanes) {
  const std::vector<uint32_t>& targets = running_->targets;
  for (const uint32_t lane : EachLane{lanes}) {
    const uint32_t index = running_->selector ? registers_[*running_->selector][lane] : 0;
    if (index >= targets.size()) {
      fault(lane, CUDA_ERROR_INVALID_PC,
            fmt::format("the index is {}, but there are {} targets", index, targets.size()));
    }
    program_counters_[lane] = targets[index];
  }
}

void Warp::arrive_at_collective(LaneMask lanes, uint32_t counter) {
  const PerLane<uint64_t>& masks = registers_[*running_->selector];
  LaneMask here = lanes | (at_collective_ ? lanes_at(at_collective_, counter) : 0);
  at_collective_ |= lanes;
  // Several teams may share the instruction, each with a mask of its own.
  while (here) {
    const LaneMask members = masks[first_lane(here)];
    const LaneMask team =
        lanes_where(here, [&](uint32_t lane) { return LaneMask(masks[lane]) == members; });
    if (const LaneMask outsiders = team & ~members) {
      fault(first_lane(outsiders), CUDA_ERROR_ILLEGAL_INSTRUCTION,
            fmt::format("lane {} is not in its own mask {:#010x}", first_lane(outsiders), members));
    }
    here &= ~team;
    if (team != (members & live_)) continue;
    running_->execute(*this, team);
    at_collective_ &= ~team;
    jump(team, counter + 1);
  }
}

void Warp::report_deadlock() const {
  const uint32_t lane = first_lane(at_collective_);
  const LaneMask members = members_of(lane);
  const LaneMask here = lanes_at(at_collective_, program_counters_[lane]);
  for (const uint32_t other : EachLane{members & live_}) {
    if (has_lane(here, other) && members_of(other) == members) continue;
    const std::string whereabouts =
        has_lane(here, other) ? fmt::format("has the mask {:#010x}", members_of(other))
                              : fmt::format("waits on line {}", instruction_of(other).line);
    fault_at(instruction_of(lane), lane, CUDA_ERROR_LAUNCH_FAILED,
             fmt::format("a deadlock: the mask {:#010x} names lane {}, which {}", members, other,
                         whereabouts));
  }
  throw std::logic_error("a collective waits although all its lanes have come");
}

void Warp::check_waits_with(const Instruction& barrier, uint32_t number) const {
  if (const LaneMask exited = present_ & ~live_; exited && barrier.is_aligned) {
    fault_at(barrier, first_lane(exited), CUDA_ERROR_LAUNCH_FAILED,
             "the thread has exited, while others of its block wait at this barrier");
  }
  for (const uint32_t lane : EachLane{live_}) {
    const Instruction& own = instruction_of(lane);
    const bool may_meet = &own == &barrier || (!own.is_aligned && !barrier.is_aligned);
    if (!may_meet || uint32_t(registers_[*own.selector][lane]) != number) {
      fault_at(own, lane, CUDA_ERROR_LAUNCH_FAILED,
               fmt::format("others of the block wait at another barrier, number {} on line {}",
                           number, barrier.line));
    }
  }
}

void Warp::leave_barrier() {
  while (at_barrier_) {
    const uint32_t counter = program_counters_[first_lane(at_barrier_)];
    const LaneMask lanes = lanes_at(at_barrier_, counter);
    if (code_[counter].resume) code_[counter].resume(*this, lanes);
    at_barrier_ &= ~lanes;
    jump(lanes, counter + 1);
  }
}

void Warp::jump(LaneMask lanes, uint32_t counter) {
  if (lanes == kAllLanes) return program_counters_.fill(counter);
  for (const uint32_t lane : EachLane{lanes}) program_counters_[lane] = counter;
}

LaneMask Warp::lanes_at(LaneMask lanes, uint32_t counter) const {
  return lanes_where(lanes, [&](uint32_t lane) { return program_counters_[lane] == counter; });
}

LaneMask Warp::members_of(uint32_t lane) const {
  return registers_[*instruction_of(lane).selector][lane];
}

LaneMask Warp::test(Predicate predicate, LaneMask lanes) const {
  const PerLane<uint64_t>& values = registers_[predicate.source];
  const LaneMask set = lanes_where(lanes, [&](uint32_t lane) { return values[lane] % 2 == 1; });
  return predicate.negated ? lanes & ~set : set;
}

std::byte* Warp::locate(uint32_t lane, ptx::Space space, uint64_t address, uint32_t bytes,
                        AccessKind kind) {
  const Access access{
      .thread = first_thread_ + lane, .kind = kind, .line = uint32_t(running_->line)};
  try {
    return block_.spaces().locate(space, address, bytes, access);
  } catch (const Error& error) {
    fault(lane, error.code(), error.what());
  }
}

PerLane<std::byte*> Warp::locate(LaneMask lanes, const Address& address, uint32_t bytes,
                                 AccessKind kind) {
  PerLane<std::byte*> data;
  const auto locate_lane = [&](uint32_t lane) {
    return locate(lane, address.space, evaluate(address, lane), bytes, kind);
  };
  if (address.space == ptx::Space::Parameter && address.is_uniform) {
    data.fill(locate_lane(first_lane(lanes)));
    return data;
  }
  for (const uint32_t lane : EachLane{lanes}) data[lane] = locate_lane(lane);
  count_sectors(lanes, address, bytes);
  return data;
}

void Warp::count_sectors(LaneMask lanes, const Address& address, uint32_t bytes) {
  if (address.space != ptx::Space::Global && address.space != ptx::Space::Generic) return;
  PerLane<uint64_t> starts;
  auto end = starts.begin();
  for (const uint32_t lane : EachLane{lanes}) {
    const uint64_t start = evaluate(address, lane);
    if (space_of(start) == ptx::Space::Global) *end++ = start;
  }
  if (!std::is_sorted(starts.begin(), end)) std::sort(starts.begin(), end);
  // The accesses are aligned, so two are the same or apart, and each lies in one sector.
  uint64_t distinct = 0, sectors = 0, previous = 0;
  for (auto start = starts.begin(); start != end; previous = *start++) {
    distinct += *start != previous;
    sectors += *start / kSectorBytes != previous / kSectorBytes;
  }
  const uint64_t needed = round_up(distinct * bytes, kSectorBytes) / kSectorBytes;
  block_.counters().sectors_touched += sectors;
  block_.counters().sectors_needed += needed;
  if (!block_.traffic() || sectors == 0) return;
  InstructionTraffic& traffic = (*block_.traffic())[running_->line];
  traffic.sectors_touched += sectors;
  traffic.sectors_needed += needed;
  traffic.cover({starts.begin(), end}, bytes);
}

void Warp::synchronize(LaneMask lanes) {
  block_.spaces().races().pass_warp_barrier(first_thread_, lanes);
}

void Warp::fault_at(const Instruction& instruction, uint32_t lane, CUresult code,
                    const std::string& cause) const {
  fail(code, "kernel `{}`, line {} (`{}`), thread ({}) of block ({}): {}",
       block_.launch().kernel->name, instruction.line, instruction.text,
       fmt::join(threads_[lane], ", "), fmt::join(block_.position(), ", "), cause);
}

}  // namespace emulator
