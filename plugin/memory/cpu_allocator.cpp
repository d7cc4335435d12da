#include "plugin/memory/cpu_allocator.h"

#include <c10/core/CPUAllocator.h>

#include "runtime/errors.h"

namespace keel {
namespace {

/// malloc reuses smaller buffers by itself, and with no lock between threads.
constexpr std::size_t kMinPooledSize = 64_KiB;

class CpuAllocator final : public c10::Allocator {
 public:
  static void install(CpuPool& pool) {
    c10::Allocator* const previous = c10::GetCPUAllocator();
    if (previous->raw_deleter() == nullptr) {
      throw InvalidArgument("KEEL_ALLOC_CONF has cpu, but another library has installed a CPU ",
                            "allocator that Keel cannot pass pointers to. Remove cpu.");
    }
    installed = new CpuAllocator(pool, *previous);
    c10::SetCPUAllocator(installed);
    if (c10::GetCPUAllocator() != installed) {
      throw InvalidArgument("KEEL_ALLOC_CONF has cpu, but another library has installed a CPU ",
                            "allocator of a higher priority. Remove cpu.");
    }
  }

  c10::DataPtr allocate(std::size_t size) override {
    // Such a pointer keeps its own deleter, which ours would only call.
    if (size < kMinPooledSize) return previous_.allocate(size);
    void* data = nullptr;
    try {
      data = pool_.allocate(size);
    } catch (const c10::Error&) {
      c10::profiledCPUMemoryReporter().OutOfMemory(size);
      throw;
    }
    c10::profiledCPUMemoryReporter().New(data, size);
    return {data, data, &free_buffer, c10::Device(c10::DeviceType::CPU)};
  }
  c10::DeleterFnPtr raw_deleter() const override { return &free_buffer; }
  void copy_data(void* to, const void* from, std::size_t size) const override {
    default_copy_data(to, from, size);
  }

 private:
  CpuAllocator(CpuPool& pool, c10::Allocator& previous) : pool_(pool), previous_(previous) {}

  /// Libraries such as oneDNN ask whichever allocator is installed to free what an earlier one
  /// gave.
  static void free_buffer(void* data) {
    if (!installed->pool_.owns(data)) return installed->previous_.raw_deallocate(data);
    // The profiler comes first, since another thread may be given the address at once.
    c10::profiledCPUMemoryReporter().Delete(data);
    installed->pool_.free(data);
  }

  static inline CpuAllocator* installed = nullptr;
  CpuPool& pool_;
  c10::Allocator& previous_;
};

}  // namespace

void use_cpu_pool(CpuPool& pool) { CpuAllocator::install(pool); }

}  // namespace keel
