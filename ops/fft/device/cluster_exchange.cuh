// How the blocks of a cluster hand one pass's results to the next, in distributed shared memory.
//
// A cluster holds a matrix. Each pass has an FFT for each point of the next, and stores its results
// in the blocks that need them, in the memory that those blocks' FFTs then work in.
#pragma once

#include "ops/fft/device/block_fft.cuh"

namespace keel {

/// `From` and `To` are the Configs of the two passes. The store of `From` derives from this. It
/// calls `cluster_wait` once in `with_line`, and then `send`. Every thread then calls `finish`.
template <typename From, typename To>
struct ClusterExchange {
  using Value = Complex<typename From::Real>;

  Value* shared;

  /// From here on, other blocks may write to this one's shared memory.
  KEEL_INLINE void after_last_read() const { cluster_arrive(); }

  KEEL_INLINE void send(unsigned block, unsigned fft, unsigned point, Value value) const {
    store_in_block(block, place_of(fft, point), value);
  }

  /// Waits until every block has sent its results, and calls `meanwhile` first.
  template <typename Body>
  KEEL_INLINE static void finish(const Body& meanwhile) {
    KEEL_CONSTEXPR unsigned senders = From::last_stage().threads();
    if (threadIdx.x >= senders) cluster_wait();
    cluster_arrive();
    meanwhile();
    cluster_wait();
  }

  /// Where a block receives a point of one of its FFTs.
  KEEL_INLINE Value* place_of(unsigned fft, unsigned point) const {
    KEEL_CONSTEXPR Stage stage = To::first_stage();
    return shared + stage.received_index(fft, point);
  }
};

}  // namespace keel
