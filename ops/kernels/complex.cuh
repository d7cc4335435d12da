#pragma once

namespace keel {

struct alignas(8) Complex {
  float re;
  float im;
};

__device__ inline Complex operator+(Complex a, Complex b) { return {a.re + b.re, a.im + b.im}; }
__device__ inline Complex operator-(Complex a, Complex b) { return {a.re - b.re, a.im - b.im}; }
__device__ inline Complex operator*(Complex a, Complex b) {
  return {a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re};
}
__device__ inline Complex conjugate(Complex a) { return {a.re, -a.im}; }

/// exp(-2 pi i k / N). Where N is a power of two the angle is exact, so this is as good as a table.
template <int N>
__device__ inline Complex root_of_unity(int k) {
  Complex root;
  sincospif(static_cast<float>(k) * (-2.0F / N), &root.im, &root.re);
  return root;
}

/// cos(2 pi k / n) by its series, for constants.
constexpr double cosine_of_turn(int k, int n) {
  const double angle = 6.283185307179586476925 * k / n;
  double term = 1;
  double sum = 1;
  for (int power = 2; power < 48; power += 2) {
    term *= -angle * angle / (power * (power - 1));
    sum += term;
  }
  return sum;
}

/// a * exp(-2 pi i K / N), for K from 0 to N - 1.
template <int K, int N>
__device__ inline Complex rotate(Complex a) {
  if constexpr (K == 0) {
    return a;
  } else if constexpr (4 * K == N) {
    return {a.im, -a.re};
  } else {
    constexpr auto cosine = static_cast<float>(cosine_of_turn(K, N));
    constexpr auto minus_sine = static_cast<float>(cosine_of_turn(4 * K + N, 4 * N));
    return a * Complex{cosine, minus_sine};
  }
}

template <int Value>
struct Index {
  static constexpr int value = Value;
  constexpr operator int() const { return Value; }  // NOLINT(google-explicit-constructor)
};

/// Calls `body(Index<i>{})` for each i below Count. An array stays in registers only if every
/// index into it is a constant.
template <int Count, typename Body>
__device__ inline void unrolled(const Body& body) {
  if constexpr (Count > 0) {
    unrolled<Count - 1>(body);
    body(Index<Count - 1>{});
  }
}

}  // namespace keel
