#include "tests/support/emulated_block.h"

#include <ucontext.h>

#include <array>
#include <cstddef>
#include <deque>
#include <memory>

namespace keel::emulator {
namespace {

using JumpBuffer = std::array<void*, 5>;

// A fiber is started by setcontext, and from then on switches by the compiler's own jumps. Unlike
// swapcontext, they make no system call. The sanitizers must not see these switches as calls that
// never return.

__attribute__((noreturn, noinline, no_sanitize("address", "thread"))) void jump(JumpBuffer& to) {
  __builtin_longjmp(reinterpret_cast<void**>(&to), 1);
}

__attribute__((noinline, no_sanitize("address", "thread"))) void switch_fiber(
    JumpBuffer& from, JumpBuffer& to, const ucontext_t* first_time = nullptr) {
  if (__builtin_setjmp(reinterpret_cast<void**>(&from)) != 0) return;
  if (first_time != nullptr) setcontext(first_time);
  jump(to);
}

/// Runs one thread of every block, and is never destroyed.
struct Fiber {
  /// Not a power of two, so that the stacks' tops do not all share the same cache sets.
  using Stack = std::array<std::byte, 256 * 1024 + 320>;

  std::unique_ptr<Stack> stack = std::make_unique_for_overwrite<Stack>();
  JumpBuffer resume_point{};
  bool has_started = false;
  bool is_running = false;
};

auto& fibers = *new std::deque<Fiber>();
JumpBuffer scheduler;
const std::function<void()>* thread_body = nullptr;

void fiber_main() {
  for (;;) {
    (*thread_body)();
    fibers[threadIdx.x].is_running = false;
    barrier();
  }
}

void resume(Fiber& fiber) {
  if (fiber.has_started) return switch_fiber(scheduler, fiber.resume_point);
  fiber.has_started = true;
  ucontext_t start;
  getcontext(&start);
  start.uc_stack.ss_sp = fiber.stack.get();
  start.uc_stack.ss_size = sizeof(Fiber::Stack);
  start.uc_link = nullptr;
  makecontext(&start, fiber_main, 0);
  switch_fiber(scheduler, fiber.resume_point, &start);
}

}  // namespace

void barrier() { switch_fiber(fibers[threadIdx.x].resume_point, scheduler); }

void run_block(unsigned threads, ThreadOrder order, const std::function<void()>& body) {
  if (fibers.size() < threads) fibers.resize(threads);
  thread_body = &body;
  for (unsigned thread = 0; thread < threads; ++thread) fibers[thread].is_running = true;
  for (unsigned running = threads; running > 0;) {
    for (unsigned turn = 0; turn < threads; ++turn) {
      threadIdx.x = order == ThreadOrder::rising ? turn : threads - 1 - turn;
      Fiber& fiber = fibers[threadIdx.x];
      if (!fiber.is_running) continue;
      resume(fiber);
      if (!fiber.is_running) --running;
    }
  }
}

}  // namespace keel::emulator
