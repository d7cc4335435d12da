#include "ops/prebuilt/catalog.h"

#include <gtest/gtest.h>

#include "ops/conv/planner.h"
#include "ops/dst/planner.h"
#include "ops/fft/hermitian.h"
#include "ops/jit/prebuilt.h"
#include "ops/roll/planner.h"
#include "ops/stft/planner.h"
#include "runtime/units.h"
#include "tests/support/problems.h"

namespace keel {
namespace {

constexpr DeviceProperties kSm90{.architecture = 90, .shared_memory_per_block = 227_KiB};

bool is_prebuilt(const KernelSpec& spec, Variant variant) {
  static const auto kNames = [] {
    std::map<std::string, std::string> names;
    for (const char* name : {"general_float32", "general_float64", "specialized"}) {
      names.merge(
          PrebuiltModule::unpack(PrebuiltModule::pack(prebuilt_module(name, 90).kernels, "cubin\n"))
              .names);
    }
    return names;
  }();
  const KernelSource source = spec.build({227_KiB, variant}).source;
  const auto found = kNames.find(PrebuiltModule::id_of(source));
  return found != kNames.end() && found->second == source.name;
}

TEST(CatalogTest, EveryPlainFftStartsOnPrebuiltKernels) {
  for (const Precision precision : {Precision::float16, Precision::float32, Precision::float64}) {
    for (const Kind kind : kKinds) {
      for (const std::int64_t length : {1, 64, 421, 65536, 100003}) {
        const Program program =
            *plan_fft(dense_problem(kind, {12, length}, {0, 1}, precision), {}, kSm90);
        for (const Program* each : {&program.general(), program.key.setup.program.get()}) {
          for (std::size_t i = 0; each != nullptr && i < each->launches.size(); ++i) {
            EXPECT_TRUE(is_prebuilt(each->key.kernels[i], Variant::general))
                << each->key.kernels[i].name();
          }
        }
      }
    }
  }
}

TEST(CatalogTest, SoDoTheOtherOperators) {
  const PassShape frame{Kind::c2r, {400, 0}, {Precision::bfloat16}, {}};
  for (const KernelSpec& spec :
       {KernelSpec::of(StftKernelSpec(StftMode::synthesis, frame, PowerMode::square, 160)),
        KernelSpec::of(ConvKernelSpec(false, 4096, Precision::float16, Precision::float16, 2)),
        KernelSpec::of(DstKernelSpec{{3, frame}}), KernelSpec::of(RollKernelSpec{8})}) {
    EXPECT_TRUE(is_prebuilt(spec, Variant::general)) << spec.name();
  }
}

TEST(CatalogTest, OnlyTheCommonestRowsHaveSpecializedKernelsPrebuilt) {
  const auto has_one = [](std::int64_t length) {
    const Program program = *plan_fft(dense_problem(Kind::r2c, {7, length}, {1}), {}, kSm90);
    return is_prebuilt(program.key.kernels[0], Variant::specialized);
  };
  EXPECT_TRUE(has_one(1024));
  EXPECT_FALSE(has_one(1000));
}

TEST(CatalogTest, GpusThatUseCufftHaveOnlyTheKernelsThatItNeeds) {
  std::vector<std::string> names;
  for (const KernelSource& each : prebuilt_module("specialized", 75).kernels)
    names.push_back(each.name);
  EXPECT_EQ(names, (std::vector<std::string>{"keel_hermitian_float16", "keel_hermitian_float32",
                                             "keel_hermitian_float64"}));
  EXPECT_TRUE(
      is_prebuilt(KernelSpec::of(HermitianKernelSpec{Precision::float64}), Variant::specialized));
}

TEST(CatalogTest, MachineCodeRunsOnLaterGpusOfItsGenerationOnly) {
  const EmbeddedModule module{80, ""};
  EXPECT_TRUE(module.runs_on(89));
  EXPECT_FALSE(module.runs_on(90));
  EXPECT_FALSE(module.runs_on(75));
}

}  // namespace
}  // namespace keel
