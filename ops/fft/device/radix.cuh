// How a butterfly is built from smaller ones, for the kernels and for the host.
#pragma once

namespace keel {

/// The most that a block's FFT has along an axis.
constexpr int kMaxRadices = 5;

/// The factor to split off an n-point butterfly: the whole power of n's smallest prime if n has
/// other primes too, and otherwise that prime.
constexpr int first_factor(int n) {
  int prime = 2;
  while (n % prime != 0) ++prime;
  int power = prime;
  while (n / power % prime == 0) power *= prime;
  return power < n ? power : prime;
}

}  // namespace keel
