#pragma once

namespace keel {

/// What the planner must know of the functors that an operator passes to BlockFft: the stages they
/// need, and the resources they take. The default describes a plain FFT.
struct Fusion {
  /// There is a spectral functor, and an inverse FFT after it, along one dimension of a smooth
  /// length. `Kind::r2c` then ends in real values, and needs an even length from 4. `c2c` and
  /// `r2c_twosided` end in complex ones, of which a store may keep the real part. No other kind
  /// takes one.
  bool spectral = false;
  /// With `spectral`, on a power of two: point j is weighted by exp(-i pi j / 2n) on the way in,
  /// and back on the way out, which makes a product of spectra a right-angle convolution.
  bool right_angle = false;
  /// The store has `gather`, which a packed C2R calls where that makes its writes contiguous.
  bool gathers = false;
  /// The load reads real elements, even if the FFT takes complex points.
  bool real_input = false;
  /// The functors read a further value for each point, such as a window's, which takes registers.
  bool reads_operands = false;
  /// The load has `prefetch`.
  bool prefetches = true;

  /// The kernel runs the FFT in a loop.
  bool in_loop = false;
  /// The kernel reads the results from shared memory. Only a store with `epilogue` has them scaled.
  bool ends_in_shared = false;
  /// The planner gives a block this many FFTs, if that leaves room for several blocks on an SM.
  unsigned preferred_ffts_per_block = 0;
  /// If not zero, it must give a block exactly this many.
  unsigned ffts_per_block = 0;
  /// The load reads the shared memory that the FFT works in.
  bool loads_shared = false;
  /// A block's FFTs are two halves, each of which lies apart in memory.
  bool has_two_halves = false;
  /// The complex values of shared memory that the kernel keeps for itself, after the FFT's.
  unsigned reserved_shared_values = 0;

  bool operator==(const Fusion&) const = default;
};

}  // namespace keel
