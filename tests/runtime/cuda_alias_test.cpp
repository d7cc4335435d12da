// The paged allocator moves a page to another address between two kernels of a stream, and orders
// nothing. CUDA does not promise that aliases are coherent within kernels that overlap, and
// programmatic dependent launch makes them overlap, so this checks that the card gets it right.
#include <cuda_runtime_api.h>
#include <dlfcn.h>
#include <nvrtc.h>

#include <array>
#include <string>

#include "runtime/cuda/cuda_driver.h"
#include "runtime/units.h"
#include "tests/support/gpu.h"

namespace keel {
namespace {

// Each kernel lets the next start at once. It writes `value` or counts the words that differ from
// it, and takes other words in each round, so that they move between multiprocessors.
constexpr const char* kSource = R"(
extern "C" __global__ void step(unsigned* page, unsigned value, bool write, unsigned* wrong) {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.launch_dependents;");
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
  const unsigned block = (blockIdx.x + (write ? 7 : 13) * value) % gridDim.x;
  for (unsigned i = 0; i < 16; ++i) {
    unsigned& word = page[(i * gridDim.x + block) * blockDim.x + threadIdx.x];
    if (write) {
      word = value;
    } else if (word != value) {
      atomicAdd(wrong, 1);
    }
  }
})";

class CudaAliasTest : public testing::Test {
 protected:
  void SetUp() override {
    if (driver.device_count() == 0) skip_without_card();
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

TEST_F(CudaAliasTest, APageChangesAddressBetweenKernelsThatOverlap) {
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
  void* wrong = nullptr;
  cudaStream_t stream = nullptr;
  ASSERT_EQ(cudaMalloc(&wrong, sizeof(unsigned)), cudaSuccess);
  ASSERT_EQ(cudaMemset(wrong, 0, sizeof(unsigned)), cudaSuccess);
  ASSERT_EQ(cudaStreamCreate(&stream), cudaSuccess);

  CUlaunchAttribute overlap{};
  overlap.id = CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION;
  overlap.value.programmaticStreamSerializationAllowed = 1;
  const unsigned attributes = driver.properties(0).architecture >= 90 ? 1 : 0;
  const CUlaunchConfig config{128, 1, 1, 256, 1, 1, 0, stream, &overlap, attributes};
  const auto queue = [&](unsigned alias, unsigned value, bool write) {
    Address address = base + alias % 2 * 2_MiB;
    std::array<void*, 4> arguments{&address, &value, &write, &wrong};
    cuda->check(launch(&config, step, arguments.data(), nullptr), "cuLaunchKernelEx");
  };
  const auto wrong_words = [&] {
    unsigned count = 0;
    EXPECT_EQ(cudaMemcpy(&count, wrong, sizeof(count), cudaMemcpyDeviceToHost), cudaSuccess);
    return count;
  };

  // Kernels overlap only if they are queued ahead of the card, so each batch waits behind a fill.
  void* ballast = nullptr;
  ASSERT_EQ(cudaMalloc(&ballast, 1_GiB), cudaSuccess);
  for (unsigned round = 0; round < 20000; ++round) {
    for (int fill = 0; round % 200 == 0 && fill < 16; ++fill) {
      ASSERT_EQ(cudaMemsetAsync(ballast, 0, 1_GiB, stream), cudaSuccess);
    }
    queue(round + 1, ~round, /*write=*/true);
    queue(round, round, /*write=*/true);
    queue(round, round, /*write=*/false);
  }
  EXPECT_EQ(wrong_words(), 0);

  queue(0, 12345678, /*write=*/false);
  EXPECT_EQ(wrong_words(), 2_MiB / sizeof(unsigned)) << "the check itself does not work";
}

}  // namespace
}  // namespace keel
