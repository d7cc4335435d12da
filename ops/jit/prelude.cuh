// The compiler puts this ahead of every kernel's source. It holds all that is specific to the GPU,
// and the tests' emulator defines the same names for the host.
//
// A `.cuh` file includes only other `.cuh` files, so NVRTC needs no CUDA toolkit and is quick.
#pragma once

#ifndef KEEL_GENERAL
/// Marks what is a compile-time constant in a specialized kernel. It is a variable in a general
/// kernel and in the emulator, where one build runs every length.
#define KEEL_CONSTEXPR constexpr
/// Calls `function<value>(arguments)`, where `value` is KEEL_CONSTEXPR and from 1 to `max`.
#define KEEL_DISPATCH(function, value, max, ...) function<value>(__VA_ARGS__)
/// `condition` is KEEL_CONSTEXPR.
#define KEEL_STATIC_ASSERT(condition, message) static_assert(condition, message)
/// For a loop whose count is KEEL_CONSTEXPR.
#define KEEL_UNROLL_16 _Pragma("unroll 16")
#else
#define KEEL_CONSTEXPR
#define KEEL_DISPATCH(function, value, max, ...) \
  dispatch<1, max>(value, [&]<int Chosen>() KEEL_LAMBDA { function<Chosen>(__VA_ARGS__); })
#define KEEL_STATIC_ASSERT(condition, message)
#define KEEL_UNROLL_16 _Pragma("unroll 1")
#endif

#define KEEL_INLINE __forceinline__
#define KEEL_NO_INLINE __noinline__
#define KEEL_LAMBDA __attribute__((always_inline))
#define KEEL_UNROLL _Pragma("unroll")
#define KEEL_UNROLL_2 _Pragma("unroll 2")
#define KEEL_NO_UNROLL _Pragma("unroll 1")
/// Declares an array in registers, whose size is KEEL_CONSTEXPR.
#define KEEL_REGISTERS(type, name, size) type name[size]
/// Hides a variable's value from the optimiser, so that nothing computed from it is hoisted.
#define KEEL_OPAQUE(variable) asm volatile("" : "+r"(variable))
/// The same for a pointer to global memory.
#define KEEL_OPAQUE_POINTER(pointer)       \
  do {                                     \
    asm("" : "+l"(pointer));               \
    __builtin_assume(__isGlobal(pointer)); \
  } while (false)
#define KEEL_ASSUME(condition) __builtin_assume(condition)
#define KEEL_ASSUME_SHARED(pointer) __builtin_assume(__isShared(pointer))
#define KEEL_PREFETCH(address) asm volatile("prefetch.global.L2 [%0];" : : "l"(address))

namespace keel {

/// Calls `body` with `value`, which is from `Min` to `Max`, as its template argument.
template <int Min, int Max, typename Body>
KEEL_INLINE void dispatch(unsigned value, const Body& body) {
  constexpr int middle = (Min + Max) / 2;
  if constexpr (Min == Max) {
    body.template operator()<Min>();
  } else if (value <= middle) {
    dispatch<Min, middle>(value, body);
  } else {
    dispatch<middle + 1, Max>(value, body);
  }
}

template <typename Value>
KEEL_INLINE Value* dynamic_shared_memory() {
  extern __shared__ uint4 dynamic_shared[];
  return reinterpret_cast<Value*>(dynamic_shared);
}

// For thread-block clusters, from sm_90. Each thread must arrive and wait in turn.

KEEL_INLINE void cluster_arrive() { asm volatile("barrier.cluster.arrive;" ::: "memory"); }
KEEL_INLINE void cluster_wait() { asm volatile("barrier.cluster.wait;" ::: "memory"); }

/// Stores a complex value in another block of the cluster, where this one's shared memory has
/// `own`.
template <typename Value>
KEEL_INLINE void store_in_block(unsigned block, Value* own, Value value) {
  auto address = static_cast<unsigned>(__cvta_generic_to_shared(own));
  asm("mapa.shared::cluster.u32 %0, %0, %1;" : "+r"(address) : "r"(block));
  if constexpr (sizeof(Value) == 2 * sizeof(float)) {
    asm volatile("st.shared::cluster.v2.f32 [%0], {%1, %2};"
                 :
                 : "r"(address), "f"(value.re), "f"(value.im));
  } else {
    asm volatile("st.shared::cluster.v2.f64 [%0], {%1, %2};"
                 :
                 : "r"(address), "d"(value.re), "d"(value.im));
  }
}

/// Reads a complex value from global memory, and stays on its side of a barrier. ptxas is free to
/// move a load of read-only memory past one.
template <typename Value>
KEEL_INLINE Value load_in_order(const Value* from) {
  Value value;
  if constexpr (sizeof(Value) == 2 * sizeof(float)) {
    asm volatile("ld.global.v2.f32 {%0, %1}, [%2];" : "=f"(value.re), "=f"(value.im) : "l"(from));
  } else {
    asm volatile("ld.global.v2.f64 {%0, %1}, [%2];" : "=d"(value.re), "=d"(value.im) : "l"(from));
  }
  return value;
}

/// Reads memory that the kernel never writes, or gives zero bits unless `exists`. It has no branch
/// and no side effect, so the compiler may move it past stores and merge two that are alike.
template <typename Value>
KEEL_INLINE Value load_read_only(const Value* from, bool exists = true) {
#define KEEL_LOAD_IF(load, condition) \
  "{.reg .pred p; setp.ne.b32 p, " condition ", 0; @p " load ";}"
  unsigned words[4] = {};
  const int flag = exists;
  if constexpr (sizeof(Value) == 16) {
    asm(KEEL_LOAD_IF("ld.global.nc.v4.b32 {%0, %1, %2, %3}, [%4]", "%5")
        : "+r"(words[0]), "+r"(words[1]), "+r"(words[2]), "+r"(words[3])
        : "l"(from), "r"(flag));
  } else if constexpr (sizeof(Value) == 8) {
    asm(KEEL_LOAD_IF("ld.global.nc.v2.b32 {%0, %1}, [%2]", "%3")
        : "+r"(words[0]), "+r"(words[1])
        : "l"(from), "r"(flag));
  } else {
    asm(KEEL_LOAD_IF("ld.global.nc.u%3 %0, [%1]", "%2")
        : "+r"(words[0])
        : "l"(from), "r"(flag), "n"(8 * sizeof(Value)));
  }
#undef KEEL_LOAD_IF
  Value value;
  memcpy(&value, words, sizeof(Value));
  return value;
}

// For float these are within 2 ulp, as Triton's are. The exact forms have branches, which would
// keep the loads that follow from being issued early.

KEEL_INLINE float quotient(float a, float b) {
  asm("div.full.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
  return a;
}
KEEL_INLINE double quotient(double a, double b) { return a / b; }

KEEL_INLINE float square_root(float a) {
  asm("sqrt.approx.f32 %0, %0;" : "+f"(a));
  return a;
}
KEEL_INLINE double square_root(double a) { return sqrt(a); }

// The storage types, under the names that `to_string(Precision)` gives.

using float32 = float;
using float64 = double;

struct float16 {
  float16() = default;
  explicit float16(float value) { asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value)); }
  explicit operator float() const {
    float value;
    asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
    return value;
  }
  unsigned short bits;
};

struct bfloat16 {
  bfloat16() = default;
  explicit bfloat16(float value) { asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(bits) : "f"(value)); }
  explicit operator float() const { return __uint_as_float(static_cast<unsigned>(bits) << 16); }
  unsigned short bits;
};

/// A warp adds the product of a 16 x 16 and a 16 x 8 matrix to its sums, on tensor cores. Each
/// thread gives its fragments of the three. `Element` is float16 or bfloat16.
template <typename Element>
void multiply_accumulate(float (&sums)[4], const unsigned (&left)[4], const unsigned (&right)[2]);

#define KEEL_DEFINE_MMA(Element, type)                                                     \
  template <>                                                                              \
  KEEL_INLINE void multiply_accumulate<Element>(float(&sums)[4], const unsigned(&left)[4], \
                                                const unsigned(&right)[2]) {               \
    asm volatile("mma.sync.aligned.m16n8k16.row.col.f32." type "." type                    \
                 ".f32 "                                                                   \
                 "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"         \
                 : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])              \
                 : "r"(left[0]), "r"(left[1]), "r"(left[2]), "r"(left[3]), "r"(right[0]),  \
                   "r"(right[1]));                                                         \
  }
KEEL_DEFINE_MMA(float16, "f16")
KEEL_DEFINE_MMA(bfloat16, "bf16")
#undef KEEL_DEFINE_MMA

}  // namespace keel
