#include "runtime/resident_pages.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <thread>
#include <vector>

#include "runtime/units.h"

namespace keel {
namespace {

/// For less, starting a thread costs more than it saves.
constexpr std::size_t kMinShare = 2_MiB;

void fault_in(Range memory) {
  const auto page = static_cast<std::size_t>(sysconf(_SC_PAGESIZE));
  for (std::uintptr_t address = memory.start; address < memory.end(); address += page) {
    *reinterpret_cast<volatile char*>(address) = 0;
  }
}

}  // namespace

std::shared_ptr<void> map_pages(std::size_t size, std::size_t alignment) {
  const std::size_t length = size + alignment;
  void* const mapped =
      mmap(nullptr, length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapped == MAP_FAILED) return nullptr;
  auto* const start =
      reinterpret_cast<void*>(round_up(reinterpret_cast<std::uintptr_t>(mapped), alignment));
  madvise(start, size, MADV_HUGEPAGE);  // Only a hint.
  return {start, [mapped, length](void*) { munmap(mapped, length); }};
}

void fault_in_parts(Range memory, std::size_t part_size, std::size_t threads,
                    const std::function<bool(Range)>& use) {
  const auto part = [=](std::size_t index) {
    const std::size_t offset = index * part_size;
    return Range{memory.start + offset, std::min(part_size, memory.size - offset)};
  };
  std::vector<std::atomic_flag> resident(divide_up(memory.size, part_size));
  std::atomic<std::size_t> next = 0;
  const auto fault_in_next = [&] {
    const std::size_t index = next++;
    if (index >= resident.size()) return false;
    fault_in(part(index));
    resident[index].test_and_set();
    resident[index].notify_one();
    return true;
  };
  std::vector<std::jthread> helpers;
  while (helpers.size() + 1 < std::min(threads, resident.size())) {
    helpers.emplace_back([&](const std::stop_token& stop) {
      while (!stop.stop_requested() && fault_in_next()) {
      }
    });
  }
  for (std::size_t index = 0; index < resident.size(); ++index) {
    if (next <= index) fault_in_next();
    resident[index].wait(false);
    if (!use(part(index))) return;
  }
}

std::shared_ptr<void> map_resident_pages(std::size_t size, std::size_t alignment,
                                         std::size_t threads) {
  std::shared_ptr<void> pages = map_pages(size, alignment);
  if (!pages) return nullptr;
  const std::size_t share = round_up(divide_up(size, std::max<std::size_t>(threads, 1)), kMinShare);
  fault_in_parts({reinterpret_cast<std::uintptr_t>(pages.get()), size}, share, threads,
                 [](Range) { return true; });
  return pages;
}

}  // namespace keel
