// Times pairs of a free and an allocation through the installed allocator.
#include <c10/cuda/CUDAException.h>
#include <c10/util/ScopeExit.h>
#include <cuda_runtime_api.h>

#include <barrier>
#include <cmath>
#include <future>
#include <random>
#include <vector>

#include "benchmarks/native/gpu.h"

namespace bench {
namespace {

/// As `Load` in call_cost.py, which describes the fields.
struct Load {
  int64_t threads;
  int64_t pairs;
  int64_t min_bytes;
  int64_t max_bytes;
  int64_t live_blocks;
  int64_t random_order;
  int64_t record_stream;
};

constexpr int64_t kLookAhead = 8;
/// Unless the order is random, this many blocks are replaced in turn and the others stay.
constexpr int64_t kRing = 64;

struct Step {
  uint32_t slot;
  uint32_t bytes;
};

/// The steps that fill the slots, and then those of every round. No round repeats another.
std::vector<Step> draw_steps(const Load& load, int64_t rounds, int64_t seed) {
  std::mt19937_64 random(seed);
  std::uniform_real_distribution<double> exponent(std::log2(load.min_bytes),
                                                  std::log2(load.max_bytes));
  std::uniform_int_distribution<int64_t> any_slot(0, load.live_blocks - 1);
  std::vector<Step> steps;
  for (int64_t index = 0; index < load.live_blocks + rounds * load.pairs + kLookAhead; ++index) {
    const int64_t later_slot = load.random_order == 0 ? index % kRing : any_slot(random);
    const int64_t slot = index < load.live_blocks ? index : later_slot;
    const int64_t bytes = std::llround(std::exp2(exponent(random)));
    steps.push_back({static_cast<uint32_t>(slot), static_cast<uint32_t>(bytes)});
  }
  return steps;
}

/// Calls `meet` before the first round and after each.
void run_thread(const Load& load, int64_t rounds, int64_t thread,
                const std::function<void()>& meet) {
  C10_CUDA_CHECK(cudaSetDevice(0));
  c10::cuda::setCurrentCUDAStream(stream(1 + thread));
  const auto second_stream = stream(1 + load.threads + thread);
  const auto steps = draw_steps(load, rounds, thread);
  std::vector<c10::DataPtr> blocks(load.live_blocks);

  auto step = steps.begin();
  const auto advance = [&](int64_t count) {
    for (const auto end = step + count; step != end; ++step) {
      // The loop's own cache misses are no part of the calls' time.
      __builtin_prefetch(&blocks[step[kLookAhead].slot]);
      auto& block = blocks[step->slot];
      block.clear();
      block = allocate(step->bytes);
      if (load.record_stream != 0) {
        c10::cuda::CUDACachingAllocator::get()->recordStream(block, second_stream);
      }
    }
    meet();
  };
  advance(load.live_blocks);
  for (int64_t round = 0; round < rounds; ++round) advance(load.pairs);
}

}  // namespace

/// Gives the wall time of each round, which all threads begin together.
BENCH_ENTRY bench_time_calls(const Load* load, int64_t rounds, int64_t* times) {
  return error_of([&] {
    std::vector<Clock::time_point> meetings;
    meetings.reserve(rounds + 2);
    std::barrier barrier(load->threads, [&]() noexcept { meetings.push_back(Clock::now()); });
    std::vector<std::future<void>> threads;
    threads.reserve(load->threads);
    for (int64_t thread = 0; thread < load->threads; ++thread) {
      threads.push_back(std::async(std::launch::async, [&, thread] {
        // A thread that throws must not leave the others waiting.
        const auto leave = c10::make_scope_exit([&] { barrier.arrive_and_drop(); });
        run_thread(*load, rounds, thread, [&] { barrier.arrive_and_wait(); });
      }));
    }
    for (auto& thread : threads) thread.get();
    for (int64_t round = 0; round < rounds; ++round) {
      times[round] = nanoseconds(meetings[round + 1] - meetings[round]);
    }
  });
}

}  // namespace bench
