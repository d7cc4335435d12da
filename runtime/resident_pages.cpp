#include "runtime/resident_pages.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstdint>
#include <thread>
#include <vector>

#include "runtime/units.h"

namespace keel {
namespace {

/// For less, starting a thread costs more than it saves.
constexpr std::size_t kMinShare = 2_MiB;

}  // namespace

std::shared_ptr<void> map_resident_pages(std::size_t size, std::size_t alignment,
                                         std::size_t threads) {
  const std::size_t length = size + alignment;
  void* const mapped =
      mmap(nullptr, length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapped == MAP_FAILED) return nullptr;
  auto* const start =
      reinterpret_cast<char*>(round_up(reinterpret_cast<std::uintptr_t>(mapped), alignment));
  std::shared_ptr<void> pages(start, [mapped, length](void*) { munmap(mapped, length); });

  const auto page = static_cast<std::size_t>(sysconf(_SC_PAGESIZE));
  const std::size_t share = round_up(divide_up(size, std::max<std::size_t>(threads, 1)), kMinShare);
  const auto fault_in = [=](std::size_t first) {
    for (std::size_t offset = first; offset < std::min(first + share, size); offset += page) {
      static_cast<volatile char*>(start)[offset] = 0;
    }
  };
  std::vector<std::jthread> helpers;
  for (std::size_t first = share; first < size; first += share) {
    helpers.emplace_back(fault_in, first);
  }
  fault_in(0);
  return pages;
}

}  // namespace keel
