#pragma once

#include <algorithm>
#include <chrono>

namespace pliant::runtime {

/// Lets the host stop a call whose loops run for long, at a cost that short steps do not feel.
class Interrupts {
 public:
  /// `check` may be null.
  explicit Interrupts(void (*check)()) : check_(check) {}

  using Check = void (*)();
  Check check() const { return check_; }

  /// Counts the steps of one run of a loop, and reads the clock the less often the faster they are.
  class Pace {
   public:
    explicit Pace(Interrupts& interrupts) : interrupts_(&interrupts) {}

    void step() {
      if (--left_ > 0) return;
      stride_ = interrupts_->poll() ? 1 : std::min(4 * stride_, kLongestStride);
      left_ = stride_;
    }

   private:
    static constexpr int kLongestStride = 1024;

    Interrupts* interrupts_;
    int stride_ = 4, left_ = 4;
  };

 private:
  using Clock = std::chrono::steady_clock;
  static constexpr std::chrono::milliseconds kPeriod{50};

  /// Gives whether a period has passed.
  bool poll() {
    if (check_ == nullptr) return false;
    const Clock::time_point now = Clock::now();
    if (last_check_ == Clock::time_point()) last_check_ = now;
    if (now - last_check_ < kPeriod) return false;
    last_check_ = now;
    check_();
    return true;
  }

  void (*check_)();
  Clock::time_point last_check_;
};

}  // namespace pliant::runtime
