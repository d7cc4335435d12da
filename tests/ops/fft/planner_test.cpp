#include "ops/fft/planner.h"

#include <gtest/gtest.h>

#include "ops/fft/cufft_planner.h"
#include "ops/fft/recent_programs.h"
#include "runtime/units.h"
#include "tests/support/problems.h"

namespace keel {
namespace {

constexpr Kind kComplex = Kind::c2c;
constexpr Precision kSingle = Precision::float32;
constexpr DeviceProperties kSm89{24_GiB, 2_MiB, 89, 99_KiB};
constexpr DeviceProperties kSm90{80_GiB, 2_MiB, 90, 227_KiB};

std::size_t memsize(std::int64_t length, Precision precision = kSingle) {
  return estimate_memsize(cufft_key(kComplex, precision, {&length, 1}, 1));
}

/// Zero for cuFFT.
std::size_t passes(const Problem& problem, const DeviceProperties& gpu = kSm90) {
  const Planned<Program> program = plan_fft(problem, {}, gpu);
  return program ? program->launches.size() : 0;
}

PlanKey key_of(const Problem& problem) { return plan_fft(problem, {}, kSm90)->key; }

TEST(PlannerTest, TheGpusSharedMemoryAndClustersSetThePasses) {
  const Problem row = dense_problem(kComplex, {64, 16384}, {1});
  EXPECT_EQ(passes(row), 1);
  EXPECT_EQ(passes(row, kSm89), 2);
  EXPECT_EQ(passes(row, {16_GiB, 2_MiB, 75, 64_KiB}), 0);
  for (const Problem& problem :
       {dense_problem(kComplex, {64, 65536}, {1}), dense_problem(kComplex, {256, 256}, {0, 1})}) {
    EXPECT_EQ(passes(problem), 1);
    EXPECT_EQ(passes(problem, {40_GiB, 2_MiB, 80, 163_KiB}), 2);
  }
  EXPECT_EQ(passes(dense_problem(kComplex, {16384, 512}, {0})), 2);
  EXPECT_EQ(passes(dense_problem(Kind::c2r, {512, 512, 512}, {0, 1, 2})), 3);
}

TEST(PlannerTest, ALongLineTakesTwoOrThreePassesWhateverItsFactors) {
  const auto of = [](std::int64_t length) {
    return passes(dense_problem(kComplex, {2, length}, {1}));
  };
  EXPECT_EQ(of(1 << 22), 2);
  EXPECT_EQ(of(1 << 30), 3);
  EXPECT_EQ(of(677 * 75), 2);
  EXPECT_EQ(of(1000003), 3);
}

TEST(PlannerTest, CufftGetsOnlyWhatTheKernelsCannotHoldOrIndex) {
  EXPECT_EQ(passes(dense_problem(kComplex, {3}, {0})), 1);
  EXPECT_EQ(passes(dense_problem(kComplex, {(1 << 24) + 43}, {0})), 0);
  EXPECT_EQ(passes(dense_problem(kComplex, {1LL << 32}, {0})), 0);
  EXPECT_EQ(passes(dense_problem(kComplex, {1LL << 31, 2}, {1})), 0);
  EXPECT_EQ(passes(dense_problem(kComplex, {1LL << 23, 1024}, {1})), 1);
}

TEST(PlannerTest, CufftReadsEvenlySpacedLinesWhereTheyLie) {
  const PlanKey key = strided_cufft_key(dense_problem(Kind::r2c, {100, 3, 4}, {0})).value();
  EXPECT_EQ(to_string(key), "cufft r2c float32 100, strides 1x12, strides 1x12, batch 12");
  EXPECT_FALSE(strided_cufft_key(dense_problem(Kind::c2c, {3, 100}, {1}))) << "They are dense.";
  Problem alone = dense_problem(Kind::c2c, {100}, {0});
  EXPECT_FALSE(strided_cufft_key(alone));
  alone.dimensions[0].input_stride = 2;
  EXPECT_EQ(strided_cufft_key(alone).value().batch, 1);
  EXPECT_FALSE(strided_cufft_key(dense_problem(Kind::c2c, {3, 100, 4}, {1})));
  EXPECT_FALSE(strided_cufft_key(dense_problem(Kind::c2r, {100, 4}, {0})))
      << "It would overwrite them.";
}

TEST(PlannerTest, CufftReadsPlanesWithTheBatchInnermostButWritesOnlyDenseOnes) {
  Problem problem = dense_problem(Kind::r2c, {6, 10, 3}, {0, 1});
  EXPECT_FALSE(strided_cufft_key(problem));
  for (Dimension& each : problem.dimensions)
    each.output_stride = each.length == 0 ? 36 : each.output_stride / 3;
  EXPECT_EQ(to_string(strided_cufft_key(problem).value()),
            "cufft r2c float32 6x10, strides 1x3 in 10, strides 36x1 in 6, batch 3");
  EXPECT_FALSE(strided_cufft_key(dense_problem(Kind::c2c, {3, 6, 10}, {1, 2})))
      << "They are dense.";
  EXPECT_FALSE(strided_cufft_key(dense_problem(Kind::c2c, {6, 3, 10}, {0, 2})))
      << "The batch is between them.";
}

TEST(PlannerTest, CufftReadsCroppedPlanesUnlessTheirRowsOverlapOrFallBetweenPoints) {
  const auto input_strides = [](std::int64_t pitch, std::int64_t step) {
    const auto key = strided_cufft_key(
        {.kind = Kind::r2c,
         .dimensions = {{0, 3, 3, 100, 20}, {4, 4, 4, pitch, 5}, {8, 8, 5, step, 1}}});
    return key ? std::optional(key->strides.value()[0]) : std::nullopt;
  };
  EXPECT_EQ(input_strides(11, 1), (LineStrides{1, 100, {4, 11}}));
  EXPECT_EQ(input_strides(18, 2), (LineStrides{2, 100, {4, 9}}));
  for (const auto& [pitch, step] : {std::pair{7, 1}, {0, 1}, {8, 0}, {17, 2}}) {
    EXPECT_FALSE(input_strides(pitch, step)) << pitch << ", " << step;
  }
}

TEST(PlannerTest, InFloat16CufftReadsOnlyRowsWhosePointsAreNeighbours) {
  Problem problem{Kind::r2c,
                  Precision::float16,
                  Precision::float16,
                  false,
                  {{0, 3, 3, 20, 5}, {8, 8, 5, 1, 1}}};
  EXPECT_FALSE(strided_cufft_key(problem)) << "It has to be converted.";
  EXPECT_EQ(strided_cufft_key(problem, true).value().precision, Precision::float16);
  problem.dimensions[1].input_stride = 2;
  EXPECT_FALSE(strided_cufft_key(problem, true));
}

TEST(PlannerTest, RecentProgramsAreThoseThatThePlannerGives) {
  RecentPrograms recent;
  const Problem problem = dense_problem(kComplex, {64, 16384}, {1});
  const auto first = recent.plan(problem, {}, kSm90);
  EXPECT_EQ(recent.plan(problem, {}, kSm90), first);
  EXPECT_NE(recent.plan(problem, {.scale = 2}, kSm90), first);
  EXPECT_EQ((*recent.plan(problem, {.scale = 2}, kSm89))->launches.size(), 2);
  EXPECT_EQ((*first)->launches.size(), 1);
}

TEST(PlannerTest, AWorkspaceIsNeededOnlyWhereTheOutputCannotHoldTheSpectrum) {
  const auto workspace_size = [](Kind kind, std::int64_t side) {
    const Problem problem = dense_problem(kind, {3, side, side}, {1, 2});
    return plan_fft(problem, {}, kSm90)->workspace_size;
  };
  EXPECT_EQ(workspace_size(kComplex, 1024), 0);
  EXPECT_EQ(workspace_size(Kind::r2c, 1024), 0);
  EXPECT_EQ(workspace_size(Kind::c2r, 64), 0);
  EXPECT_EQ(workspace_size(Kind::c2r, 1024), 3 * 1024 * 516 * 8);
}

TEST(PlannerTest, OneKeyServesEveryBatchAndPaddingButNotAnotherLayout) {
  const PlanKey key = key_of(dense_problem(Kind::r2c, {1, 400}, {1}));
  Problem padded = dense_problem(Kind::r2c, {7, 9, 400}, {2});
  padded.dimensions[2].input_size = 123;
  EXPECT_EQ(key_of(padded), key);
  EXPECT_EQ(to_string(key), "keel r2c float32 400, by r2c_400");
  EXPECT_EQ(to_string(key_of(dense_problem(Kind::r2c, {400, 70}, {0}))),
            "keel r2c float32 400, by r2c_400_in_across_out_across");
}

TEST(PlannerTest, ChirpsInAnotherOrderMakeAnotherKey) {
  Problem transposed = dense_problem(kComplex, {10009, 10007}, {0, 1});
  std::ranges::reverse(transposed.dimensions);
  const PlanKey key = key_of(dense_problem(kComplex, {10007, 10009}, {0, 1}));
  EXPECT_EQ(key_of(transposed).kernels, key.kernels);
  EXPECT_NE(key_of(transposed), key);
  EXPECT_NE(to_string(key_of(transposed)), to_string(key));
}

TEST(PlannerTest, MemsizeGrowsWithLengthAndPrecision) {
  EXPECT_GT(memsize(1), 0);
  EXPECT_GT(memsize(2000), memsize(1000));
  EXPECT_GT(memsize(1000, Precision::float64), memsize(1000));
}

TEST(PlannerTest, OnlyCufftsPlansWithALargePrimeFactorWaitForTheGpu) {
  const auto waits = [](const std::vector<std::int64_t>& lengths) {
    return planning_waits_for_device(cufft_key(kComplex, kSingle, lengths, 1));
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

TEST(PlannerTest, SeveralCallsOfCufftHaveOneKey) {
  const std::vector<std::int64_t> outer = {131, 3, 4};
  const std::vector<std::int64_t> last = {9};
  const PlanKey c2c = cufft_key(kComplex, kSingle, outer, 5);
  const PlanKey c2r = cufft_key(Kind::c2r, kSingle, last, 1572);
  const PlanKey key = join_cufft_keys({c2c, c2r});
  EXPECT_EQ(to_string(key),
            "cufft c2r float32 131x3x4x9, as (cufft c2c float32 131x3x4, batch 5) then (cufft c2r "
            "float32 9, batch 1572)");
  EXPECT_TRUE(std::ranges::equal(cufft_subplans(key), std::vector{c2c, c2r}));
  EXPECT_TRUE(planning_waits_for_device(key));
  EXPECT_NE(key, join_cufft_keys({c2c, cufft_key(Kind::c2r, kSingle, last, 7)}));

  EXPECT_EQ(join_cufft_keys({c2r}), c2r);
  EXPECT_TRUE(std::ranges::equal(cufft_subplans(c2r), std::vector{c2r}));
}

TEST(PlannerTest, AKeyReadsAsText) {
  const std::vector<std::int64_t> lengths = {64, 48};
  EXPECT_EQ(to_string(cufft_key(Kind::r2c, kSingle, lengths, 8)),
            "cufft r2c float32 64x48, batch 8");
}

}  // namespace
}  // namespace keel
