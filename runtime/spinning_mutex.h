#pragma once

#include <atomic>
#include <chrono>
#include <thread>

namespace keel {

/// A mutex for sections that mostly take tens of nanoseconds, and now and then milliseconds.
///
/// Each change of holder moves the protected data to another core. So a thread that finds it taken
/// stays away for a while, longer each time, and the holder goes on at full speed. It naps in place
/// of waiting to be woken, which leaves `unlock` a plain store.
class SpinningMutex {
 public:
  void lock() {
    if (taken_.exchange(true, std::memory_order_acquire)) lock_when_taken();
  }
  void unlock() { taken_.store(false, std::memory_order_release); }

 private:
  static constexpr int kFirstPauses = 32;
  static constexpr int kMaxPauses = 2048;
  static constexpr std::chrono::microseconds kNap{50};

  [[gnu::noinline]] void lock_when_taken() {
    int pauses = kFirstPauses;
    do {
      if (pauses > kMaxPauses) {
        std::this_thread::sleep_for(kNap);
      } else {
        for (int i = 0; i < pauses; ++i) pause();
        pauses *= 2;
      }
    } while (taken_.load(std::memory_order_relaxed) ||
             taken_.exchange(true, std::memory_order_acquire));
  }

  static void pause() {
#if defined(__x86_64__)
    __builtin_ia32_pause();
#else
    asm volatile("isb");
#endif
  }

  std::atomic<bool> taken_ = false;
};

}  // namespace keel
