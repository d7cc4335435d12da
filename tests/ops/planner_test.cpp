#include "ops/planner.h"

#include <gtest/gtest.h>

#include "runtime/units.h"
#include "tests/support/problems.h"

namespace keel {
namespace {

constexpr Kind kComplex = Kind::complex_to_complex;
constexpr Precision kSingle = Precision::float32;
constexpr DeviceProperties kSm89{24_GiB, 2_MiB, 89, 99_KiB};
constexpr DeviceProperties kSm90{80_GiB, 2_MiB, 90, 227_KiB};

std::size_t memsize(std::int64_t length, Precision precision = kSingle) {
  return estimate_memsize(plan_dense(kComplex, precision, {&length, 1}, 1));
}

/// Zero for cuFFT.
std::size_t passes(const Problem& problem, const DeviceProperties& gpu = kSm90) {
  const Choice choice = choose_engine(problem, gpu, /*force_kernels=*/false);
  return choice.schedule ? choice.schedule->shapes.size() : 0;
}

PlanKey key_of(const Problem& problem) {
  return plan_passes(problem, choose_engine(problem, kSm90, true).schedule.value());
}

TEST(PlannerTest, SmallWorkGoesToCufftUnlessItsRowsAreAPowerOfTwoOrItIsForced) {
  EXPECT_EQ(passes(dense_problem(kComplex, {4, 256}, {1})), 1);
  EXPECT_EQ(passes(dense_problem(kComplex, {8, 3001}, {1})), 0);
  EXPECT_EQ(passes(dense_problem(kComplex, {16, 16}, {0, 1})), 0);
  EXPECT_EQ(passes(dense_problem(kComplex, {100, 3001}, {1})), 1);
  EXPECT_TRUE(choose_engine(dense_problem(kComplex, {3}, {0}), kSm90, true).schedule);
}

TEST(PlannerTest, TheGpusSharedMemorySetsThePasses) {
  const Problem row = dense_problem(kComplex, {64, 16384}, {1});
  EXPECT_EQ(passes(row), 1);
  EXPECT_EQ(passes(row, kSm89), 2);
  EXPECT_EQ(passes(row, {16_GiB, 2_MiB, 75, 64_KiB}), 0);
  EXPECT_EQ(passes(dense_problem(kComplex, {64, 16384}, {1}, Precision::float64)), 2);
  EXPECT_EQ(passes(dense_problem(Kind::real_to_half, {64, 32768}, {1})), 1);
  EXPECT_EQ(passes(dense_problem(Kind::real_to_half, {64, 131072}, {1})), 2);
  EXPECT_EQ(passes(dense_problem(Kind::half_to_real, {512, 512, 512}, {0, 1, 2})), 3);
}

TEST(PlannerTest, CufftGetsWhatTheKernelsCannotHoldOrIndex) {
  EXPECT_EQ(passes(dense_problem(kComplex, {65536, 64}, {0})), 0);
  EXPECT_EQ(passes(dense_problem(kComplex, {2, 1000003}, {1})), 0);
  EXPECT_EQ(passes(dense_problem(kComplex, {1LL << 32}, {0})), 0);
  EXPECT_EQ(passes(dense_problem(kComplex, {1LL << 31, 2}, {1})), 0);
  EXPECT_EQ(passes(dense_problem(kComplex, {1LL << 23, 1024}, {1})), 1);
}

TEST(PlannerTest, CufftKeepsWhatItDoesAsWell) {
  EXPECT_EQ(passes(dense_problem(kComplex, {8192, 512}, {0})), 1);
  EXPECT_EQ(passes(dense_problem(kComplex, {16384, 512}, {0})), 0);
  Problem row = dense_problem(Kind::real_to_half, {64, 65536}, {1});
  EXPECT_EQ(passes(row), 0);
  row.dimensions[1].input_size /= 2;
  EXPECT_EQ(passes(row), 2);
}

TEST(PlannerTest, ScratchIsNeededOnlyWhereTheOutputCannotHoldTheSpectrum) {
  const auto work_size = [](Kind kind, std::int64_t side) {
    const Problem problem = dense_problem(kind, {3, side, side}, {1, 2});
    return choose_engine(problem, kSm90, true).schedule.value().work_size;
  };
  EXPECT_EQ(work_size(kComplex, 1024), 0);
  EXPECT_EQ(work_size(Kind::real_to_half, 1024), 0);
  EXPECT_EQ(work_size(Kind::half_to_real, 64), 0);
  EXPECT_EQ(work_size(Kind::half_to_real, 1024), 3 * 1024 * 520 * 8);
}

TEST(PlannerTest, OneKeyServesEveryBatchAndPaddingButNotAnotherLayout) {
  const PlanKey key = key_of(dense_problem(Kind::real_to_half, {1, 400}, {1}));
  Problem padded = dense_problem(Kind::real_to_half, {7, 9, 400}, {2});
  padded.dimensions[2].input_size = 123;
  EXPECT_EQ(key_of(padded), key);
  EXPECT_EQ(to_string(key), "keel real_to_half float32 400, by real_to_half_400");
  EXPECT_EQ(to_string(key_of(dense_problem(Kind::real_to_half, {400, 7}, {0}))),
            "keel real_to_half float32 400, by real_to_half_400_in_across_out_across");
}

TEST(PlannerTest, MemsizeGrowsWithLengthAndPrecision) {
  EXPECT_GT(memsize(1), 0);
  EXPECT_GT(memsize(2000), memsize(1000));
  EXPECT_GT(memsize(1000, Precision::float64), memsize(1000));
}

TEST(PlannerTest, OnlyCufftsPlansWithALargePrimeFactorWaitForTheGpu) {
  const auto waits = [](const std::vector<std::int64_t>& lengths) {
    return planning_waits_for_device(plan_dense(kComplex, kSingle, lengths, 1));
  };
  EXPECT_TRUE(waits({131}));
  EXPECT_TRUE(waits({262, 64}));
  EXPECT_FALSE(waits({127, 1000}));
  EXPECT_FALSE(planning_waits_for_device(key_of(dense_problem(kComplex, {4, 131}, {1}))));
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
