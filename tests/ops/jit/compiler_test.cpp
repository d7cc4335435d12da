// NVRTC needs no GPU.
#include "ops/jit/compiler.h"

#include <gtest/gtest.h>

#include <fstream>

#include "ops/bmm/planner.h"
#include "ops/conv/four_step_kernel.h"
#include "ops/conv/planner.h"
#include "ops/dct/planner.h"
#include "ops/dst/planner.h"
#include "ops/fft/planner.h"
#include "ops/jit/cubin.h"
#include "ops/jit/source_text.h"
#include "ops/modes/planner.h"
#include "ops/roll/planner.h"
#include "ops/stft/planner.h"
#include "ops/toeplitz/planner.h"
#include "tests/support/expectations.h"
#include "tests/support/problems.h"
#include "tests/support/temporary_folder.h"

namespace keel {
namespace {

class KernelCompilerTest : public testing::Test {
 protected:
  static KernelSource fft_source(Kind kind, int length) {
    return FftKernelSpec{{kind, {length, 0}}}.build(99_KiB).source;
  }
  std::string compile(Kind kind, int length, int architecture) const {
    return compiler.compile(fft_source(kind, length), architecture);
  }
  auto saved_count() const {
    return std::distance(std::filesystem::directory_iterator(folder.path()), {});
  }

  const TemporaryFolder folder;
  const KernelCompiler compiler{DiskCache(folder.path(), Log()), Log()};
};

TEST_F(KernelCompilerTest, EveryMethodAndPrecisionCompilesForEveryGpu) {
  std::vector<Problem> problems = {
      dense_problem(Kind::c2c, {16384}, {0}),
      dense_problem(Kind::r2c, {400}, {0}, Precision::float16),
      dense_problem(Kind::c2r, {14, 14, 64}, {0, 1}, Precision::bfloat16),
      dense_problem(Kind::r2c_twosided, {127}, {0}, Precision::float64),
      dense_problem(Kind::c2r, {65536}, {0}),
      dense_problem(Kind::r2c, {20011}, {0}),
      dense_problem(Kind::r2c, {256, 256}, {0, 1}),
      dense_problem(Kind::c2r_twosided, {93, 64}, {0})};
  problems.back().centered = true;
  for (const auto& [architecture, shared_bytes] :
       {std::pair(80, 163_KiB), {89, 99_KiB}, {90, 227_KiB}}) {
    for (const Problem& problem : problems) {
      const Program program = *plan_fft(problem, {}, {0, 0, architecture, shared_bytes});
      for (const KernelSpec& spec : program.key.kernels) {
        const KernelSource source = spec.build(shared_bytes).source;
        const std::string cubin = compiler.compile(source, architecture);
        EXPECT_TRUE(cubin.starts_with("\177ELF"));
        EXPECT_NE(cubin.find(".text." + source.name), std::string::npos);
      }
    }
  }
}

TEST_F(KernelCompilerTest, EverySignalOperatorCompiles) {
  const Access half{Precision::float16};
  const Access brain{Precision::bfloat16};
  const Access wide{Precision::float64};
  const Access across{Precision::float32, Innermost::batch, false};
  const auto stft = [](StftMode mode, const PassShape& frame, PowerMode power, int hop = 0) {
    return KernelSpec::of(StftKernelSpec(mode, frame, power, hop));
  };
  const auto dct = [](int type, PassShape shape) {
    shape.fusion = {.gathers = type == 3, .real_input = true};
    return KernelSpec::of(DctKernelSpec{type, shape});
  };
  const std::vector<KernelSpec> specs{
      stft(StftMode::analysis, {Kind::r2c, {400, 0}, half, half}, PowerMode::square),
      stft(StftMode::spectrogram, {Kind::c2c, {37, 0}, half, {}}, PowerMode::magnitude),
      stft(StftMode::spectrogram, {Kind::r2c, {64, 0}, wide, wide}, PowerMode::general),
      stft(StftMode::spectrogram_gradient, {Kind::r2c, {64, 0}, brain, brain}, PowerMode::general,
           7),
      stft(StftMode::spectrogram_gradient, {Kind::r2c, {16, 0}, wide, wide}, PowerMode::magnitude,
           23),
      stft(StftMode::synthesis, {Kind::c2r, {1024, 0}, across, {}}, PowerMode::square, 1),
      stft(StftMode::synthesis, {Kind::c2c, {37, 0}, half, half}, PowerMode::square, 9),
      KernelSpec::of(ConvKernelSpec(false, 256, Precision::bfloat16, Precision::bfloat16)),
      KernelSpec::of(ConvKernelSpec(true, 64, Precision::float16, Precision::float16)),
      KernelSpec::of(ConvKernelSpec(true, 64, Precision::float64, Precision::float64, 3)),
      dct(1, {Kind::r2c, {74, 0}}),
      dct(2, {Kind::r2c, {64, 0}, across, across}),
      dct(3, {Kind::c2r, {64, 0}, half, half}),
      dct(4, {Kind::c2c, {15, 0}, wide, wide})};
  for (std::size_t i = 0; i < specs.size(); ++i) {
    const std::string cubin = compiler.compile(specs[i].build(99_KiB).source, i % 2 == 0 ? 80 : 90);
    EXPECT_NE(cubin.find(".text.keel_" + specs[i].name()), std::string::npos);
  }
}

TEST_F(KernelCompilerTest, ALongConvolutionsKernelsCompileWithoutSpills) {
  const LongSegment segment{false, 65536, Precision::bfloat16, Precision::bfloat16};
  std::vector specs{KernelSpec::of(ClusterConvSpec{segment, 16})};
  for (const ConvPass pass : {ConvPass::forward, ConvPass::product, ConvPass::inverse})
    specs.push_back(KernelSpec::of(FourStepConvSpec{segment, pass}));
  for (const KernelSpec& spec : specs) {
    const std::string cubin = compiler.compile(spec.build(227_KiB).source, 90);
    EXPECT_EQ(resource_usage(cubin).value().stack_bytes, 0) << spec.name();
  }
}

TEST_F(KernelCompilerTest, BothSineTransformsCompileWithoutSpills) {
  for (const int type : {2, 3}) {
    const DctProblem rows{.matrix = {type, 1024}, .dimensions = {{0, 1024, 1024, 1, 1}}};
    const Program program = *plan_dst(rows, {0, 0, 90, 227_KiB});
    const std::string cubin = compiler.compile(program.key.kernels[0].build(227_KiB).source, 90);
    EXPECT_EQ(resource_usage(cubin).value().stack_bytes, 0);
  }
}

TEST_F(KernelCompilerTest, TransformsOfLowModesCompileWithoutSpills) {
  for (const std::int64_t length : {64, 128, 421}) {
    const ModesProblem planes{.dimensions = {{0, 64, 64, 64 * length, 512},
                                             {length, length, 32, 64, 16},
                                             {64, 64, 16, 1, 1}}};
    const Program program = *plan_modes(planes, {0, 0, 90, 227_KiB});
    const std::string cubin = compiler.compile(program.key.kernels[1].build(227_KiB).source, 90);
    EXPECT_EQ(resource_usage(cubin).value().stack_bytes, 0) << length;
  }
}

TEST_F(KernelCompilerTest, ConvolutionsOnTensorCoresCompileWithoutSpills) {
  using enum Precision;
  for (const auto& [element, tap] :
       {std::pair(float16, float16), {bfloat16, bfloat16}, {bfloat16, float32}}) {
    const ToeplitzKernelSpec spec{element, tap, 1024};
    for (const int architecture : {80, 90, 120}) {
      const std::string cubin = compiler.compile(spec.build(99_KiB).source, architecture);
      EXPECT_EQ(resource_usage(cubin).value().stack_bytes, 0)
          << spec.name() << " on sm_" << architecture;
    }
  }
}

TEST_F(KernelCompilerTest, RollsAndSmallMatrixProductsCompileWithoutSpills) {
  std::vector<KernelSpec> specs;
  for (const int word_bytes : {2, 4, 8, 16})
    specs.push_back(KernelSpec::of(RollKernelSpec{word_bytes}));
  for (const Precision precision : {Precision::float32, Precision::float64}) {
    for (const bool is_complex : {false, true}) {
      specs.push_back(KernelSpec::of(BmmKernelSpec{precision, is_complex}));
    }
  }
  for (const KernelSpec& spec : specs) {
    const std::string cubin = compiler.compile(spec.build(99_KiB).source, 90);
    EXPECT_EQ(resource_usage(cubin).value().stack_bytes, 0) << spec.name();
  }
}

// The emulator cannot see a constant that NVRTC has lost.
TEST_F(KernelCompilerTest, ARealConvolutionHasItsWeightsInItsInstructions) {
  const ConvKernelSpec spec(false, 64, Precision::float32, Precision::float32);
  const unsigned radix = BlockConfig(spec.shape, 99_KiB).stages.front().radix;
  const float cosine = root_of_unity<float>(1, 4LL * radix).re;
  const std::string_view bytes(reinterpret_cast<const char*>(&cosine), sizeof(cosine));
  EXPECT_NE(compiler.compile(spec.build(99_KiB).source, 90).find(bytes), std::string::npos);
}

TEST_F(KernelCompilerTest, ALoopSpillsNothingThoughSomeThreadsSitAStageOut) {
  const StftKernelSpec spec(StftMode::synthesis, {Kind::c2r, {1200, 0}}, PowerMode::square, 300);
  const BlockConfig block(spec.shape, 227_KiB);
  ASSERT_LT(std::ranges::min(block.stages, {}, &Stage::threads).threads(), block.threads);
  const std::string cubin = compiler.compile(spec.build(227_KiB).source, 90);
  EXPECT_EQ(resource_usage(cubin).value().stack_bytes, 0);
}

TEST_F(KernelCompilerTest, AwkwardLengthsShareTheKernelOfTheirConvolution) {
  EXPECT_EQ(fft_source(Kind::c2c, 101).name, "keel_bluestein_c2c_256");
  EXPECT_EQ(fft_source(Kind::r2c, 421).name, "keel_bluestein_r2c_640");
  EXPECT_EQ(fft_source(Kind::c2r, 683).name, "keel_bluestein_c2r_1024");
  compile(Kind::c2c, 101, 90);
  compile(Kind::c2c, 127, 90);
  EXPECT_EQ(saved_count(), 1);
}

TEST_F(KernelCompilerTest, FunctorsMayBeGeneratedAsTextAndMustMatchTheFusion) {
  const std::string functors = substitute(R"(
#include "ops/fft/device/block_fft.cuh"
#include "ops/fft/device/strided.cuh"
namespace keel {
struct Mask {
  template <typename Body>
  KEEL_INLINE void with_line(Position, const Body& body) const { body(*this); }
  KEEL_INLINE float read(unsigned bin) const { return $mask; }
  KEEL_INLINE Complex<float> apply(Complex<float> value, float mask) const { return value * mask; }
};
template <typename Config>
struct Generated {
  using Params = FftParams;
  KEEL_INLINE static void run(const Params& params, const Complex<float>* tables,
                              Complex<float>* shared) {
    BlockFft<Config>{params, tables, shared}.run(StridedLoad<Config>{params}, Mask{},
                                                 StridedStore<Config>{params});
  }
};
})",
                                          {{"mask", "bin < 5 ? 1234.5f : 0.0f"}});
  const BlockConfig block({.kind = Kind::r2c, .lengths = {64, 0}, .fusion = {.spectral = true}},
                          99_KiB);
  const Kernel kernel = make_block_kernel<FftParams>(block, {"generated", functors, "Generated"});
  const float mask = 1234.5F;
  const std::string_view bytes(reinterpret_cast<const char*>(&mask), sizeof(mask));
  EXPECT_NE(compiler.compile(kernel.source, 90).find(bytes), std::string::npos);

  const auto error_of = [&](const BlockConfig& config, const BlockKernel& parts) -> std::string {
    try {
      compiler.compile(make_block_kernel<FftParams>(config, parts).source, 90);
      return "";
    } catch (const DriverError& error) {
      return error.what();
    }
  };
  const BlockConfig plain({.kind = Kind::r2c, .lengths = {64, 0}}, 99_KiB);
  const BlockConfig gathering(
      {.kind = Kind::c2r, .lengths = {1024, 0}, .fusion = {.gathers = true}}, 99_KiB);
  const BlockKernel strided{"plain", R"(#include "ops/fft/device/kernel.cuh")", "FftKernel"};
  EXPECT_PRED_FORMAT2(testing::IsSubstring, "A spectral functor needs",
                      error_of(plain, {"generated", functors, "Generated"}));
  EXPECT_PRED_FORMAT2(testing::IsSubstring, "needs a spectral functor", error_of(block, strided));
  EXPECT_PRED_FORMAT2(testing::IsSubstring, "needs a member `gather`",
                      error_of(gathering, strided));
}

/// It is no FFT, and indexes an array of 256 bytes at run time, which puts that on the stack.
const KernelSource kStackUser{"stack_user", R"(
extern "C" __global__ void stack_user(int* data) {
  int local[64] = {};
  for (int i = 0; i < data[0]; ++i) local[data[i]] += i;
  data[0] = local[data[1]];
})"};

TEST_F(KernelCompilerTest, TheSwitchesDumpAndReportAKernelEvenIfItIsCached) {
  const std::string cubin = compiler.compile(kStackUser, 90);
  const ResourceUsage usage = resource_usage(cubin).value();
  EXPECT_GT(usage.registers, 0);
  EXPECT_EQ(usage.stack_bytes, 256);

  const std::filesystem::path dumps = folder.path() / "not made yet";
  testing::internal::CaptureStderr();
  KernelCompiler(DiskCache(folder.path(), Log()), Log(), {dumps, true}).compile(kStackUser, 90);
  EXPECT_EQ(testing::internal::GetCapturedStderr(),
            concat("keel info: stack_user on sm_90: ", usage.registers,
                   " registers, 256 bytes of stack for spills\n"));
  const auto dumped = [&](const char* name) { return concat(std::ifstream(dumps / name).rdbuf()); };
  EXPECT_TRUE(dumped("stack_user.sm_90.cu").ends_with(kStackUser.text));
  EXPECT_EQ(dumped("stack_user.sm_90.cubin"), cubin);
}

TEST_F(KernelCompilerTest, ADumpThatCannotBeWrittenOnlyWarns) {
  std::ofstream(folder.path() / "file") << "not a folder";
  const KernelCompiler dumping(DiskCache({}, Log()), Log(), {folder.path() / "file" / "dumps"});
  testing::internal::CaptureStderr();
  EXPECT_FALSE(dumping.compile(kStackUser, 90).empty());
  EXPECT_NE(testing::internal::GetCapturedStderr().find("KEEL_JIT_DUMP_DIR"), std::string::npos);
}

TEST_F(KernelCompilerTest, ATruncatedCubinHasNoResourceUsage) {
  EXPECT_FALSE(resource_usage(""));
  EXPECT_FALSE(resource_usage(compiler.compile(kStackUser, 90).substr(0, 100)));
}

TEST_F(KernelCompilerTest, SavesOneFileForEachKernelAndArchitecture) {
  EXPECT_EQ(compile(Kind::r2c, 16, 80), compile(Kind::r2c, 16, 80));
  EXPECT_EQ(saved_count(), 1);
  compile(Kind::r2c, 16, 90);
  EXPECT_EQ(saved_count(), 2);
}

TEST_F(KernelCompilerTest, KnowsWhichGpusItCannotCompileFor) {
  EXPECT_TRUE(KernelCompiler::supports(90));
  EXPECT_FALSE(KernelCompiler::supports(990));
}

TEST_F(KernelCompilerTest, AFailureCarriesTheCompilersWords) {
  EXPECT_TRUE(throws<DriverError>([&] { compile(Kind::r2c, 16, 1); }, "architecture"));
}

}  // namespace
}  // namespace keel
