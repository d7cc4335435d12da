// NVRTC needs no card.
#include "ops/cuda/kernel_compiler.h"

#include <gtest/gtest.h>

#include "ops/planner.h"
#include "tests/support/expectations.h"
#include "tests/support/temporary_folder.h"

namespace keel {
namespace {

class KernelCompilerTest : public testing::Test {
 protected:
  CompiledKernel compile(Kind kind, std::int64_t length, int architecture) const {
    return compiler.compile({Engine::keel, kind, Precision::float32, {length}}, architecture);
  }
  auto saved_count() const {
    return std::distance(std::filesystem::directory_iterator(folder.path()), {});
  }

  const TemporaryFolder folder;
  const KernelCompiler compiler{DiskCache(folder.path(), Log()), Log()};
};

TEST_F(KernelCompilerTest, EveryKindCompilesForEveryCard) {
  for (const auto& [architecture, length] : {std::pair(80, 16), {89, 8192}, {90, 1024}}) {
    for (int kind = 0; kind <= static_cast<int>(Kind::half_to_real); ++kind) {
      const CompiledKernel kernel = compile(static_cast<Kind>(kind), length, architecture);
      EXPECT_TRUE(kernel.cubin.starts_with("\177ELF"));
      EXPECT_NE(kernel.cubin.find(".text." + kernel.name), std::string::npos);
      EXPECT_LE(kernel.cubin.size(), estimate_memsize({.lengths = {length}}));
    }
  }
}

TEST_F(KernelCompilerTest, SavesOneFileForEachKernelAndArchitecture) {
  EXPECT_EQ(compile(Kind::real_to_half, 16, 80).cubin, compile(Kind::real_to_half, 16, 80).cubin);
  EXPECT_EQ(saved_count(), 1);
  compile(Kind::real_to_half, 16, 90);
  EXPECT_EQ(saved_count(), 2);
}

TEST_F(KernelCompilerTest, KnowsWhichCardsItCannotCompileFor) {
  EXPECT_TRUE(KernelCompiler::supports(90));
  EXPECT_FALSE(KernelCompiler::supports(990));
}

TEST_F(KernelCompilerTest, AFailureCarriesTheCompilersWords) {
  EXPECT_TRUE(throws<DriverError>([&] { compile(Kind::real_to_half, 16, 1); }, "architecture"));
}

}  // namespace
}  // namespace keel
