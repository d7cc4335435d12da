#include "tests/support/emulated_block.h"

#include <ucontext.h>

#include <algorithm>
#include <array>
#include <cstddef>
#include <deque>
#include <memory>
#include <stdexcept>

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
  enum class State { ready, at_barrier, at_cluster_barrier, ended } state = State::ended;
  unsigned arrivals = 0;  ///< At the cluster's barrier.
};

auto& fibers = *new std::deque<Fiber>();
JumpBuffer scheduler;
const std::function<void()>* thread_body = nullptr;
Fiber* current = nullptr;
std::size_t cluster_arrivals = 0;

void suspend(Fiber::State state) {
  current->state = state;
  switch_fiber(current->resume_point, scheduler);
}

void fiber_main() {
  for (;;) {
    (*thread_body)();
    suspend(Fiber::State::ended);
  }
}

void resume(Fiber& fiber) {
  current = &fiber;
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

unsigned in_order(ThreadOrder order, unsigned turn, unsigned count) {
  return order == ThreadOrder::rising ? turn : count - 1 - turn;
}

/// Runs a block as far as it can go without the others. Says whether any of its threads moved.
bool advance(unsigned block, unsigned threads, std::size_t all_threads, ThreadOrder order) {
  using enum Fiber::State;
  const auto own = fibers.begin() + std::ptrdiff_t{block} * threads;
  for (bool has_moved = false;; has_moved = true) {
    const bool passes_barrier = std::all_of(own, own + threads, [](const Fiber& fiber) {
      return fiber.state == at_barrier || fiber.state == ended;
    });
    bool moves = false;
    for (unsigned turn = 0; turn < threads; ++turn) {
      threadIdx.x = in_order(order, turn, threads);
      Fiber& fiber = own[threadIdx.x];
      if (fiber.state == ready || (fiber.state == at_barrier && passes_barrier) ||
          (fiber.state == at_cluster_barrier && cluster_arrivals >= fiber.arrivals * all_threads)) {
        resume(fiber);
        moves = true;
      }
    }
    if (!moves) return has_moved;
  }
}

}  // namespace

void barrier() { suspend(Fiber::State::at_barrier); }

void cluster_arrive() {
  ++current->arrivals;
  ++cluster_arrivals;
}

void cluster_barrier() { suspend(Fiber::State::at_cluster_barrier); }

void run_cluster(unsigned first_block, unsigned blocks, unsigned threads, ThreadOrder order,
                 const std::function<void()>& body) {
  const std::size_t all_threads = std::size_t{blocks} * threads;
  if (fibers.size() < all_threads) fibers.resize(all_threads);
  thread_body = &body;
  cluster_arrivals = 0;
  for (std::size_t i = 0; i < all_threads; ++i) {
    fibers[i].state = Fiber::State::ready;
    fibers[i].arrivals = 0;
  }
  for (bool moves = true; moves;) {
    moves = false;
    for (unsigned turn = 0; turn < blocks; ++turn) {
      const unsigned block = in_order(order, turn, blocks);
      blockIdx.x = first_block + block;
      moves |= advance(block, threads, all_threads, order);
    }
  }
  for (std::size_t i = 0; i < all_threads; ++i) {
    if (fibers[i].state != Fiber::State::ended)
      throw std::runtime_error("the threads wait for each other");
  }
}

}  // namespace keel::emulator
