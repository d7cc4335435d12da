#pragma once

#include "butterfly.cuh"

namespace keel {

/// One thread's part in the transform of one row.
///
/// Before and after each method, `values[j]` is point `thread + j * kThreads` of the row, so that
/// neighbouring threads read and write neighbouring memory. Every thread of the block must make the
/// same calls, since they hold barriers.
template <int Points, int PerThread>
struct Row {
  static constexpr int kThreads = Points / PerThread;

  int thread;
  Complex* shared;  ///< This row's own.
  Complex values[PerThread];

  /// The forward transform, by Stockham's method: each stage joins transforms of length Done into
  /// longer ones, and leaves its results in sorted order.
  template <int Done = 1>
  __device__ void transform() {
    constexpr int radix = Points / Done < PerThread ? Points / Done : PerThread;
    join<Done, radix>();
    if constexpr (Done * radix < Points) {
      if constexpr (Done > 1) barrier();
      const int start = thread / Done * (Done * radix) + thread % Done;
      unrolled<radix>([&](auto r) { at(start, r * Done) = values[r]; });
      barrier();
      unrolled<PerThread>([&](auto j) { values[j] = at(thread, j * kThreads); });
      transform<Done * radix>();
    }
  }

  /// Turns the transform of n real values, packed in pairs as n / 2 complex ones, into twice the
  /// first n / 2 bins of their spectrum. It is its own transpose, so it also prepares the inverse.
  /// Point 0 is paired with `partner_of_first`.
  __device__ void untangle(Complex partner_of_first) {
    unrolled<PerThread>([&](auto j) { at(thread, j * kThreads) = values[j]; });
    barrier();
    const Complex root = root_of_unity<2 * Points>(thread);
    // Point k's partner, Points - k, is held by this other thread, in the reverse order.
    const int other = (kThreads - thread) % kThreads;
    const Complex* partners = &at(other, 0);
    unrolled<PerThread>([&](auto index) {
      constexpr int j = decltype(index)::value;
      constexpr int usual = padded((PerThread - 1 - j) * kThreads);
      constexpr int of_thread_zero = padded((PerThread - j) % PerThread * kThreads);
      Complex partner = partners[thread == 0 ? of_thread_zero : usual];
      if (j == 0 && thread == 0) partner = partner_of_first;
      const Complex sum = values[j] + conjugate(partner);
      const Complex turned = (values[j] - conjugate(partner)) * rotate<j, 2 * PerThread>(root);
      values[j] = {sum.re + turned.im, sum.im - turned.re};
    });
  }

  __device__ static void barrier() {
    if constexpr (kThreads <= 32) {
      __syncwarp();
    } else {
      __syncthreads();
    }
  }

 private:
  /// Only the last stage has a radix under PerThread, and so several butterflies a thread.
  template <int Done, int Radix>
  __device__ void join() {
    constexpr int count = PerThread / Radix;
    Complex w{};
    Complex w4{};
    if constexpr (Done > 1) w = root_of_unity<Done * Radix>(thread % Done);
    if constexpr (Done > 1 && Radix > 4) w4 = root_of_unity<Done * Radix / 4>(thread % Done);
    unrolled<count>([&](auto index) {
      constexpr int b = decltype(index)::value;
      Complex group[Radix];
      unrolled<Radix>([&](auto r) { group[r] = values[b + r * count]; });
      if constexpr (Done > 1) {
        twiddle(group, rotate<b, PerThread>(w), rotate<4 * b % PerThread, PerThread>(w4));
      }
      butterfly(group);
      unrolled<Radix>([&](auto r) { values[b + r * count] = group[r]; });
    });
  }

  __device__ static constexpr int padded(int point) { return point + (point >> 4); }

  /// Point `start + offset`. The two share no bit, so each is padded alone, and a constant offset
  /// costs no instruction.
  __device__ Complex& at(int start, int offset) { return shared[padded(start) + padded(offset)]; }
};

}  // namespace keel
