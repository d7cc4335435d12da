// Has the L2 cache fetch what will be read later, so that the memory works while a block computes.
#pragma once

#include "memory.cuh"

namespace keel {

/// One thread's part of some bytes.
KEEL_INLINE void prefetch(const void* start, unsigned bytes, unsigned thread, unsigned threads) {
  constexpr unsigned kCacheLine = 128;
  for (unsigned offset = thread * kCacheLine; offset < bytes; offset += threads * kCacheLine) {
    KEEL_PREFETCH(static_cast<const char*>(start) + offset);
  }
}

/// The input of a later block, if that is a whole one.
KEEL_INLINE void prefetch_later_block(const Addressing& addressing, unsigned lanes, unsigned block,
                                      unsigned thread, unsigned threads) {
  const unsigned later = block + addressing.blocks_ahead;
  if (later >= addressing.lanes / lanes) return;
  const unsigned bytes = addressing.dense_lane_bytes * lanes;
  prefetch(static_cast<const char*>(addressing.input.data) + 1ULL * later * bytes, bytes, thread,
           threads);
}

/// A lane whose elements are of the type `Element`, if it exists and they are neighbours.
template <typename Element>
KEEL_INLINE void prefetch_lane(const Addressing& addressing, const Side& side, unsigned lane,
                               unsigned elements, unsigned thread, unsigned threads) {
  if (lane >= addressing.lanes || side.strides[0] != 1) return;
  prefetch(static_cast<const Element*>(side.data) + lane_offset(addressing, side, lane),
           elements * sizeof(Element), thread, threads);
}

/// A frame's bins, or their gradient, shared among the `step.slots` threads of a line.
template <typename Input, typename Real>
KEEL_INLINE void prefetch_frame(const Addressing& addressing, const Step& step, unsigned lane,
                                unsigned slot) {
  if (step.fusion.role == Role::synthesis) {
    prefetch_lane<Complex<Input>>(addressing, addressing.input, lane, addressing.input.sizes[0],
                                  slot, step.slots);
  } else {
    prefetch_lane<Real>(addressing, addressing.factors, lane, step.points + 1, slot, step.slots);
  }
}

}  // namespace keel
