// CUDA leaves it undefined to reach the same bytes through two addresses from kernels that overlap,
// which programmatic dependent launch lets them. This checks that `serialize` keeps them apart.
#include <dlfcn.h>
#include <nvrtc.h>

#include <array>
#include <string>

#include "runtime/cuda/cuda_driver.h"
#include "runtime/units.h"
#include "tests/support/gpu.h"

namespace keel {
namespace {

// The writer lets the reader start at once, and writes some milliseconds later.
constexpr const char* kSource = R"(
extern "C" __global__ void step(volatile unsigned* words, bool write) {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.launch_dependents;");
#endif
  for (const long long start = clock64(); write && clock64() - start < 100000000;) {
  }
  words[write ? 0 : 1] = write ? 1 : words[0];
})";

class CudaAliasTest : public testing::Test {
 protected:
  void SetUp() override {
    if (driver.device_count() == 0) skip_without_gpu();
  }

  std::string compile() {
    nvrtcProgram program = nullptr;
    EXPECT_EQ(nvrtcCreateProgram(&program, kSource, "step.cu", 0, nullptr, nullptr), NVRTC_SUCCESS);
    const std::string target = concat("-arch=sm_", driver.properties(0).architecture);
    const char* option = target.c_str();
    EXPECT_EQ(nvrtcCompileProgram(program, 1, &option), NVRTC_SUCCESS);
    std::size_t size = 0;
    nvrtcGetCUBINSize(program, &size);
    std::string cubin(size, '\0');
    nvrtcGetCUBIN(program, cubin.data());
    nvrtcDestroyProgram(&program);
    return cubin;
  }

  CudaDriver driver;
};

TEST_F(CudaAliasTest, NoKernelOverlapsAnotherAcrossASerialization) {
  const CudaDriver::Scope cuda(driver, 0);
  const auto launch = reinterpret_cast<decltype(&cuLaunchKernelEx)>(
      dlsym(dlopen("libcuda.so.1", RTLD_NOW), "cuLaunchKernelEx"));
  CUmodule module = nullptr;
  CUfunction step = nullptr;
  cuda->check(cuda->cuModuleLoadData(&module, compile().data()), "cuModuleLoadData");
  cuda->check(cuda->cuModuleGetFunction(&step, module, "step"), "cuModuleGetFunction");

  const Address base = driver.reserve_addresses(0, 4_MiB);
  const PageHandle page = driver.create_page(0, 2_MiB).value();
  ASSERT_TRUE(driver.map(0, base, 2_MiB, {&page, 1}) &&
              driver.map(0, base + 2_MiB, 2_MiB, {&page, 1}));
  const Stream stream = driver.create_stream(0);

  CUlaunchAttribute overlap{};
  overlap.id = CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION;
  overlap.value.programmaticStreamSerializationAllowed = 1;
  const bool can_overlap = driver.properties(0).architecture >= 90;
  const CUlaunchConfig config{1, 1, 1, 1, 1, 1, 0, to_cuda(stream.id), &overlap, can_overlap};
  const auto queue = [&](Address address, bool write) {
    std::array<void*, 2> arguments{&address, &write};
    cuda->check(launch(&config, step, arguments.data(), nullptr), "cuLaunchKernelEx");
  };
  const auto reader_comes_after = [&](bool serialize) {
    driver.fill({base, 8}, std::byte{0}, stream);
    queue(base, /*write=*/true);
    if (serialize) driver.serialize(stream);
    queue(base + 2_MiB, /*write=*/false);
    unsigned seen = 0;
    driver.read(std::as_writable_bytes(std::span(&seen, 1)), base + sizeof seen, stream);
    return seen == 1;
  };
  for (int round = 0; round < 3; ++round) EXPECT_TRUE(reader_comes_after(/*serialize=*/true));
  EXPECT_EQ(reader_comes_after(/*serialize=*/false), !can_overlap) << "the check does not work";
}

}  // namespace
}  // namespace keel
