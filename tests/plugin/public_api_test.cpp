// keel/keel.h, as a LibTorch program uses it. CMake runs this under each strategy.
#include <ATen/ops/full.h>
#include <c10/core/CPUAllocator.h>
#include <c10/core/StreamGuard.h>
#include <keel/keel.h>
#include <malloc.h>

#include <cstring>
#include <thread>

#include "tests/support/expectations.h"
#include "tests/support/gpu.h"

namespace {

namespace devices = keel::devices;
namespace events = keel::events;
namespace storage = keel::storage;
using keel::throws;
using storage::Context;

TEST(PublicApiTest, CpuStorageAndBlocksNeedNoGpu) {
  const storage::Handle handle = storage::alloc(1000, Context::cpu());
  EXPECT_EQ(handle.size, 1000);
  EXPECT_EQ(handle.context, Context::cpu());
  std::memset(handle.data, 1, handle.size);
  storage::free(handle);
  EXPECT_TRUE(throws<c10::ValueError>([&] { storage::free(handle); }, "freed already"));

  storage::Block block(1000, Context::cpu());
  EXPECT_EQ(block.data(), nullptr);
  EXPECT_EQ(block.mutable_data(), handle.data);
}

TEST(PublicApiTest, WhatDoesNotExistIsAValueError) {
  const int beyond = devices::count();
  EXPECT_EQ(devices::ids().size(), beyond);
  EXPECT_THROW(devices::describe(beyond), c10::ValueError);
  EXPECT_THROW(devices::open_first(beyond + 1), c10::ValueError);
  EXPECT_THROW(devices::open({-1}), c10::ValueError);
  EXPECT_THROW(storage::alloc(1, Context::gpu(beyond)), c10::ValueError);
  EXPECT_TRUE(throws<c10::ValueError>([] { keel::install("pagd"); }, "not a strategy"));
}

TEST(PublicApiTest, TheCpuDeleterPassesOnPointersFromBeforeTheSwap) {
  c10::Allocator* const pooled = c10::GetCPUAllocator();
  ASSERT_NE(pooled, c10::GetDefaultCPUAllocator());
  constexpr std::size_t kSize = 64 << 20;  // So large that malloc maps it by itself.
  void* const cached = pooled->raw_allocate(kSize);
  pooled->raw_deallocate(cached);
  void* const earlier = c10::GetDefaultCPUAllocator()->raw_allocate(kSize);
  const std::size_t mapped = mallinfo2().hblkhd;
  pooled->raw_deallocate(earlier);
  EXPECT_GE(mapped, mallinfo2().hblkhd + kSize);
  pooled->raw_deallocate(pooled->raw_allocate(8));
  EXPECT_EQ(pooled->allocate(kSize).get(), cached);
}

class PublicCudaApiTest : public testing::Test {
 protected:
  void SetUp() override {
    if (devices::count() == 0) keel::skip_without_gpu();
  }
};

TEST_F(PublicCudaApiTest, ATensorSurvivesTheTripToTheHostBackAndHomeAgain) {
  EXPECT_EQ(devices::open_first(1), std::vector{0});
  EXPECT_LT(devices::memory(0).free, devices::memory(0).total);
  const at::Tensor on_host = at::full({2, 3, 4}, 2.1F, at::kCUDA).cpu();
  EXPECT_TRUE(on_host.equal(at::full({2, 3, 4}, 2.1F)));
  EXPECT_TRUE(on_host.cuda().mul(3).cpu().equal(at::full({2, 3, 4}, 2.1F * 3)));
}

TEST_F(PublicCudaApiTest, AllocatedCountsTheRequestedBytesOfTouchedBlocks) {
  for (const std::size_t size : {1536, 1024, 512, 3}) {
    storage::Block block(size, Context::gpu(0));
    EXPECT_EQ(devices::allocated(0), 0);
    block.mutable_data();
    EXPECT_EQ(devices::allocated(0), size);
  }
  EXPECT_EQ(devices::allocated(0), 0);
}

TEST_F(PublicCudaApiTest, StorageServesTheGpuAndPinnedMemory) {
  for (const Context context : {Context::gpu(0), Context::pinned()}) {
    const storage::Handle handle = storage::alloc(5 << 20, context);
    EXPECT_EQ(handle.context, context);
    storage::record_stream(handle, devices::launch_context().stream());
    storage::direct_free(handle);
    EXPECT_THROW(storage::free(handle), c10::ValueError);
    storage::release_all(context);
  }
  EXPECT_EQ(devices::allocated(0), 0);
  EXPECT_THROW(storage::alloc(std::size_t{1} << 45U, Context::gpu(0)), c10::OutOfMemoryError);
}

TEST_F(PublicCudaApiTest, ATensorOutlivesItsThreadAndTheScratchDoesNot) {
  at::Tensor made;
  int device = -1;
  std::thread([&] {
    device = devices::bind_thread();
    const devices::LaunchContext context = devices::launch_context();
    EXPECT_EQ(context.device(), device);
    EXPECT_EQ(context.scratch(), devices::launch_context().scratch());
    EXPECT_EQ(devices::allocated(device), context.scratch_size());
    const c10::StreamGuard guard(context.stream());
    made = at::full({1000}, 7.0F, at::kCUDA);
    events::after(context.stream(), [] {}).get();
  }).join();
  EXPECT_EQ(devices::allocated(device), made.nbytes());
  EXPECT_TRUE(made.cpu().equal(at::full({1000}, 7.0F)));
  made.reset();
  EXPECT_EQ(devices::allocated(device), 0);
}

TEST_F(PublicCudaApiTest, AFutureHasWhatItsCallbackThrewAndKeepsNothingOfIt) {
  const c10::Stream stream = devices::launch_context().stream();
  const auto token = std::make_shared<int>();
  std::future<void> failed = events::after(stream, [token] { throw std::domain_error("mine"); });
  failed.wait();
  EXPECT_EQ(token.use_count(), 1);
  EXPECT_THROW(failed.get(), std::domain_error);
  EXPECT_THROW(events::after(c10::Stream(c10::Stream::DEFAULT, at::kCPU), [] {}), c10::ValueError);
}

TEST_F(PublicCudaApiTest, AKeptTensorIsDroppedAfterItsStream) {
  const c10::Stream stream = devices::launch_context().stream();
  const c10::StreamGuard guard(stream);
  events::keep_alive(stream, at::full({1 << 26}, 1.0F, at::kCUDA));
  while (devices::allocated(0) > 0) std::this_thread::yield();
  EXPECT_TRUE(stream.query());
  EXPECT_EQ(events::stats().queued, 0);
}

}  // namespace
