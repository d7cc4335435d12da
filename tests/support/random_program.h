#pragma once

#include <gtest/gtest.h>

#include <array>
#include <cmath>
#include <map>
#include <random>
#include <vector>

#include "allocator/device/device_allocator.h"
#include "runtime/simulated/simulated_driver.h"

namespace keel {

/// A seeded program that allocates, frees, records, captures, replays and restores at random. The
/// simulated GPU checks each block that it gets, and each address that it launches on.
class RandomProgram {
 public:
  /// Captures and injected failures concern the whole GPU, so they are for a program that is
  /// alone.
  RandomProgram(SimulatedDriver& gpu, DeviceAllocator& allocator, EventManager& events, int seed,
                bool is_alone)
      : gpu_(gpu),
        allocator_(allocator),
        events_(events),
        random_(seed),
        is_alone_(is_alone),
        pool_(seed + 1, 0) {
    for (int i = 0; i < 4; ++i) streams_.push_back(gpu.create_stream());
    streams_.back().permanent = false;
  }

  /// Also fails the calls that give memory back, which may cost that memory.
  void fail_releases_too() { fail_releases_ = true; }

  void step() {
    try {
      try_step();
    } catch (const DriverError&) {
      // It was injected, and the program goes on.
    }
  }

  void free_everything() {
    gpu_.cancel_injections();
    if (capturing_) end_capture();
    while (!live_.empty()) free(0);
    release_graphs();
  }

  int restores() const { return restores_; }

 private:
  struct Block {
    Range range;
    Stream stream;
    bool in_pool = false;
  };

  void try_step() {
    const std::size_t choice = below(1000);
    if (choice < 400) {
      if (live_.size() < 50) allocate();
    } else if (choice < 760) {
      if (!live_.empty()) free(below(live_.size()));
    } else if (choice < 820) {
      if (!live_.empty()) use_on_another_stream(live_[below(live_.size())]);
    } else if (choice < 840) {
      if (!live_.empty()) offload(live_[below(live_.size())]);
    } else if (choice < 960) {
      gpu_.finish(any_stream());
    } else if (choice < 966) {
      gpu_.pass_time(std::chrono::seconds(5));
    } else if (choice < 968) {
      allocator_.empty_cache();
    } else if (choice < 972) {
      allocator_.monitor().process_events();
    } else if (is_alone_) {
      choice < 980 ? inject_failure() : work_on_graphs();
    }
  }

  std::size_t below(std::size_t bound) { return random_() % bound; }
  Stream any_stream() { return streams_[below(streams_.size())]; }
  Stream graph_stream() const { return streams_[0]; }

  void allocate() {
    const auto size =
        static_cast<std::size_t>(std::exp2(8 + static_cast<double>(below(2000)) / 100));
    const Stream stream = capturing_ && below(2) == 0 ? graph_stream() : any_stream();
    Block block{{0, size}, stream, capturing_ && stream.id == graph_stream().id};
    try {
      block.range.start = allocator_.allocate(size, stream);
    } catch (const OutOfMemory&) {
      return;
    }
    gpu_.claim(stream, block.range.start, size);
    gpu_.launch(stream, block.range.start, size);
    live_.push_back(block);
    if (block.in_pool) {
      captured_.push_back(block.range);
    } else {
      for (const Range& of_graph : captured_) {
        ASSERT_FALSE(gpu_.share_memory(0, block.range, of_graph)) << "a graph's memory was lent";
      }
    }
  }

  void use_on_another_stream(const Block& block) {
    const Stream stream = any_stream();
    gpu_.launch(stream, block.range.start, block.range.size);
    allocator_.record_stream(block.range.start, stream, events_);
  }

  /// On a stream that the allocator never hears of, which the block's own then waits for.
  void offload(const Block& block) {
    if (capturing_) return;
    gpu_.launch(unknown_, block.range.start, block.range.size);
    gpu_.order_after(block.stream, unknown_);
  }

  void free(std::size_t index) {
    const Address start = std::exchange(live_[index], live_.back()).range.start;
    live_.pop_back();
    gpu_.unclaim(0, start);
    EXPECT_GT(allocator_.free(start), 0);
  }

  void work_on_graphs() {
    const std::size_t choice = below(12);
    if (capturing_) {
      choice == 0 ? abandon_capture() : end_capture();
    } else if (choice < 3) {
      const auto filter = [this](StreamId id) { return id == graph_stream().id && capturing_; };
      allocator_.mem_pools().begin_routing(pool_, filter, graph_stream());
      gpu_.begin_capture(graph_stream());
      capturing_ = true;
      ++graphs_;
    } else if (choice < 6) {
      for (const Range& used : captured_) gpu_.launch(graph_stream(), used.start, used.size);
    } else if (choice < 9) {
      if (!checkpoints_.empty()) restore(checkpoints_[below(checkpoints_.size())]);
    } else {
      release_graphs();
    }
  }

  void end_capture() {
    gpu_.end_capture(graph_stream());
    capturing_ = false;
    allocator_.mem_pools().end_routing(pool_);
    gpu_.instantiate_graph();
    checkpoints_.push_back(allocator_.mem_pools().checkpoint(pool_));
  }

  /// As PyTorch leaves a capture that fails: with its route in place, and never released.
  void abandon_capture() {
    gpu_.end_capture(graph_stream());
    capturing_ = false;
    --graphs_;
    gpu_.pass_time(std::chrono::minutes(1));
    EXPECT_EQ(allocator_.mem_pools().use_count(pool_), graphs_);
    release_graphs();
  }

  void restore(const PoolCheckpoint& checkpoint) {
    const std::vector<Address> freed = allocator_.mem_pools().restore(checkpoint);
    for (const Address start : freed) gpu_.unclaim(0, start);
    EXPECT_EQ(std::erase_if(live_, [](const Block& block) { return block.in_pool; }), freed.size());
    for (const auto& block : checkpoint.blocks) {
      gpu_.claim(graph_stream(), block.address, block.requested);
      live_.push_back({{block.address, block.requested}, graph_stream(), true});
    }
    ++restores_;
  }

  /// The blocks of the old pool live on, and the next capture makes a new one.
  void release_graphs() {
    for (; graphs_ > 0; --graphs_) allocator_.mem_pools().release(pool_);
    for (Block& block : live_) block.in_pool = false;
    captured_.clear();
    checkpoints_.clear();
    ++pool_.second;
  }

  void inject_failure() {
    using Call = SimulatedDriver::Call;
    using Failure = SimulatedDriver::Failure;
    constexpr std::array kCalls = {Call::create_page, Call::map, Call::allocate_segment};
    constexpr std::array kOthers = {Call::serialize,   Call::record, Call::create_event,
                                    Call::wait,        Call::unmap,  Call::release_page,
                                    Call::free_segment};
    if (below(2) == 0) {
      gpu_.inject(kOthers[below(fail_releases_ ? 7 : 4)], Failure::error, below(4));
    } else {
      gpu_.inject(kCalls[below(3)], below(2) == 0 ? Failure::error : Failure::out_of_memory,
                  below(4));
    }
  }

  SimulatedDriver& gpu_;
  DeviceAllocator& allocator_;
  EventManager& events_;
  std::mt19937_64 random_;
  const bool is_alone_;
  bool fail_releases_ = false;
  std::vector<Stream> streams_;
  const Stream unknown_ = gpu_.create_stream();
  std::vector<Block> live_;

  PoolId pool_;
  int graphs_ = 0;
  bool capturing_ = false;
  std::vector<Range> captured_;
  std::vector<PoolCheckpoint> checkpoints_;
  int restores_ = 0;
};

}  // namespace keel
