// NVRTC needs no GPU.
#include "ops/cuda/kernel_compiler.h"

#include <gtest/gtest.h>

#include "ops/kernels/complex.cuh"
#include "ops/planner.h"
#include "tests/support/expectations.h"
#include "tests/support/problems.h"
#include "tests/support/temporary_folder.h"

namespace keel {
namespace {

class KernelCompilerTest : public testing::Test {
 protected:
  CompiledKernel compile(Kind kind, int length, int architecture) const {
    return compiler.compile(Pass({kind, {length, 0}, {}, {}}, 99_KiB), architecture);
  }
  auto saved_count() const {
    return std::distance(std::filesystem::directory_iterator(folder.path()), {});
  }

  const TemporaryFolder folder;
  const KernelCompiler compiler{DiskCache(folder.path(), Log()), Log()};
};

TEST_F(KernelCompilerTest, EveryMethodAndPrecisionCompilesForEveryGpu) {
  std::vector<Problem> problems = {
      dense_problem(Kind::complex_to_complex, {16384}, {0}),
      dense_problem(Kind::real_to_half, {400}, {0}, Precision::float16),
      dense_problem(Kind::half_to_real, {14, 14, 64}, {0, 1}, Precision::bfloat16),
      dense_problem(Kind::real_to_complex, {127}, {0}, Precision::float64),
      dense_problem(Kind::half_to_real, {65536}, {0}),
      dense_problem(Kind::complex_to_real, {93, 64}, {0})};
  problems.back().centered = true;
  for (const auto& [architecture, shared_bytes] :
       {std::pair(80, 163_KiB), {89, 99_KiB}, {90, 227_KiB}}) {
    for (const Problem& problem : problems) {
      const Choice choice = choose_engine(problem, {0, 0, architecture, shared_bytes}, true);
      for (const PassShape& shape : choice.schedule.value().shapes) {
        const CompiledKernel kernel = compiler.compile(Pass(shape, shared_bytes), architecture);
        EXPECT_TRUE(kernel.cubin.starts_with("\177ELF"));
        EXPECT_NE(kernel.cubin.find(".text." + kernel.name), std::string::npos);
      }
    }
  }
}

TEST_F(KernelCompilerTest, EverySignalOperatorCompiles) {
  const Access half{Precision::float16};
  const Access brain{Precision::bfloat16};
  const Access wide{Precision::float64};
  const Access across{Precision::float32, Innermost::batch, false};
  const std::vector<PassShape> shapes{
      {Kind::real_to_half, {400, 0}, half, half, {}, Role::analysis},
      {Kind::complex_to_complex, {37, 0}, half, {}, {}, Role::spectrogram, Law::magnitude},
      {Kind::real_to_half, {64, 0}, wide, wide, {}, Role::spectrogram, Law::general},
      {Kind::real_to_half, {64, 0}, brain, brain, {}, Role::spectrogram_gradient, Law::general, 7},
      {Kind::real_to_half, {16, 0}, wide, wide, {}, Role::spectrogram_gradient, Law::magnitude, 23},
      {Kind::half_to_real, {1024, 0}, across, {}, {}, Role::synthesis, Law::square, 1},
      {Kind::complex_to_complex, {37, 0}, half, half, {}, Role::synthesis, Law::square, 9},
      {Kind::real_to_complex, {256, 0}, brain, brain, {}, Role::convolution},
      {Kind::complex_to_complex, {64, 0}, half, half, {}, Role::convolution},
      {Kind::real_to_half, {74, 0}, {}, {}, {}, Role::cosine_1},
      {Kind::real_to_half, {64, 0}, across, across, {}, Role::cosine_2},
      {Kind::half_to_real, {64, 0}, half, half, {}, Role::cosine_3},
      {Kind::complex_to_complex, {15, 0}, wide, wide, {}, Role::cosine_4}};
  for (std::size_t i = 0; i < shapes.size(); ++i) {
    const CompiledKernel kernel = compiler.compile(Pass(shapes[i], 99_KiB), i % 2 == 0 ? 80 : 90);
    EXPECT_NE(kernel.cubin.find(".text.keel_" + to_string(shapes[i])), std::string::npos);
  }
}

// The emulator cannot see a constant that NVRTC has lost.
TEST_F(KernelCompilerTest, ARealConvolutionHasItsRootsInItsInstructions) {
  const Pass pass({Kind::real_to_complex, {64, 0}, {}, {}, {}, Role::convolution}, 99_KiB);
  const float cosine = root_of_unity<float>(1, 4LL * pass.steps.front().radix).re;
  const std::string_view bytes(reinterpret_cast<const char*>(&cosine), sizeof(cosine));
  EXPECT_NE(compiler.compile(pass, 90).cubin.find(bytes), std::string::npos);
}

/// A cubin has a record of the stack that its kernel needs: this header, a symbol and the size.
std::uint32_t stack_bytes(const std::string& cubin) {
  constexpr std::string_view kHeader("\x04\x12\x08\x00", 4);
  std::uint32_t size = 0;
  cubin.substr(cubin.find(kHeader)).copy(reinterpret_cast<char*>(&size), sizeof(size), 8);
  return size;
}

TEST_F(KernelCompilerTest, RoundsSpillNothingThoughSomeThreadsSitAStepOut) {
  const Pass pass({Kind::half_to_real, {1200, 0}, {}, {}, {}, Role::synthesis, Law::square, 300},
                  227_KiB);
  ASSERT_LT(std::ranges::min(pass.steps, {}, &Step::threads).threads(), pass.threads);
  EXPECT_EQ(stack_bytes(compiler.compile(pass, 90).cubin), 0);
}

TEST_F(KernelCompilerTest, AwkwardLengthsShareTheKernelOfTheirConvolution) {
  EXPECT_EQ(compile(Kind::complex_to_complex, 101, 90).name,
            "keel_bluestein_complex_to_complex_256");
  compile(Kind::complex_to_complex, 127, 90);
  EXPECT_EQ(saved_count(), 1);
}

TEST_F(KernelCompilerTest, SavesOneFileForEachKernelAndArchitecture) {
  EXPECT_EQ(compile(Kind::real_to_half, 16, 80).cubin, compile(Kind::real_to_half, 16, 80).cubin);
  EXPECT_EQ(saved_count(), 1);
  compile(Kind::real_to_half, 16, 90);
  EXPECT_EQ(saved_count(), 2);
}

TEST_F(KernelCompilerTest, KnowsWhichGpusItCannotCompileFor) {
  EXPECT_TRUE(KernelCompiler::supports(90));
  EXPECT_FALSE(KernelCompiler::supports(990));
}

TEST_F(KernelCompilerTest, AFailureCarriesTheCompilersWords) {
  EXPECT_TRUE(throws<DriverError>([&] { compile(Kind::real_to_half, 16, 1); }, "architecture"));
}

}  // namespace
}  // namespace keel
