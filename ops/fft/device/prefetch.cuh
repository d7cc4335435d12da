// Prefetching into L2, which keeps the memory busy while a block computes.
#pragma once

namespace keel {

/// One thread's share of prefetching `bytes` bytes, as number `thread` of `threads`.
KEEL_INLINE void prefetch_bytes(const void* start, unsigned bytes, unsigned thread,
                                unsigned threads) {
  constexpr unsigned kCacheLine = 128;
  KEEL_NO_UNROLL
  for (unsigned offset = thread * kCacheLine; offset < bytes; offset += threads * kCacheLine) {
    KEEL_PREFETCH(static_cast<const char*>(start) + offset);
  }
}

}  // namespace keel
