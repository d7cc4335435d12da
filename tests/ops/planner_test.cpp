#include "ops/planner.h"

#include <gtest/gtest.h>

#include "runtime/units.h"

namespace keel {
namespace {

constexpr Kind kComplex = Kind::complex_to_complex;
constexpr Precision kSingle = Precision::float32;
constexpr DeviceProperties kSm89{24_GiB, 2_MiB, 89, 99_KiB};

std::size_t memsize(std::int64_t length, Precision precision = kSingle) {
  return estimate_memsize(plan_dense(kComplex, precision, {&length, 1}, 1));
}

TEST(PlannerTest, KeelsKernelsTakePowersOfTwoFrom16To8192) {
  std::vector<std::int64_t> taken;
  for (std::int64_t length = 1; length <= 20000; ++length) {
    if (plan_rows(kComplex, kSingle, length, kSm89)) taken.push_back(length);
  }
  EXPECT_EQ(taken, (std::vector<std::int64_t>{16, 32, 64, 128, 256, 512, 1024, 2048, 4096, 8192}));
}

TEST(PlannerTest, CufftGetsDoublesOldCardsAndWhatSharedMemoryCannotHold) {
  EXPECT_FALSE(plan_rows(kComplex, Precision::float64, 1024, kSm89));
  EXPECT_FALSE(plan_rows(kComplex, kSingle, 1024, {16_GiB, 2_MiB, 75, 64_KiB}));
  EXPECT_FALSE(plan_rows(kComplex, kSingle, 8192, {16_GiB, 2_MiB, 80, 48_KiB}));
  EXPECT_TRUE(plan_rows(Kind::real_to_half, kSingle, 8192, {16_GiB, 2_MiB, 80, 48_KiB}));
}

TEST(PlannerTest, MemsizeGrowsWithLengthAndPrecision) {
  EXPECT_GT(memsize(1), 0);
  EXPECT_GT(memsize(2000), memsize(1000));
  EXPECT_GT(memsize(1000, Precision::float64), memsize(1000));
}

TEST(PlannerTest, OnlyAwkwardLengthsCountAsLarge) {
  EXPECT_GE(memsize(160001), 8_MiB);
  EXPECT_LT(memsize(1 << 26), 1_MiB);
}

TEST(PlannerTest, ManyDimensionsAreSplitIntoStagesOverTheSameSpectrum) {
  const std::vector<std::int64_t> lengths = {2, 3, 4, 5, 6, 7, 9};
  std::vector<std::string> stages;
  for (const PlanKey& stage : split_dense(plan_dense(Kind::half_to_real, kSingle, lengths, 10))) {
    stages.push_back(to_string(stage));
  }
  EXPECT_EQ(stages, (std::vector<std::string>{"cufft half_to_real float32 6x7x9, batch 1200",
                                              "cufft complex_to_complex float32 3x4x5, batch 4200",
                                              "cufft complex_to_complex float32 2, batch 126000"}));
}

TEST(PlannerTest, AKeyReadsAsText) {
  const std::vector<std::int64_t> lengths = {64, 48};
  EXPECT_EQ(to_string(plan_dense(Kind::real_to_half, kSingle, lengths, 8)),
            "cufft real_to_half float32 64x48, batch 8");
}

}  // namespace
}  // namespace keel
