#include "runtime/resident_pages.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstdint>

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

PageFaulter::PageFaulter(Range memory, std::size_t part_size, std::size_t threads)
    : memory_(memory), part_size_(part_size), resident_(divide_up(memory.size, part_size)) {
  while (helpers_.size() + 1 < std::min(threads, part_count())) {
    helpers_.emplace_back([this](const std::stop_token& stop) {
      while (!stop.stop_requested() && fault_in_next()) {
      }
    });
  }
}

Range PageFaulter::part(std::size_t index) const {
  const std::size_t offset = index * part_size_;
  return {memory_.start + offset, std::min(part_size_, memory_.size - offset)};
}

void PageFaulter::wait_for(std::size_t index) {
  while (next_ <= index) fault_in_next();
  resident_[index].wait(false);
}

void PageFaulter::wait_for_all() {
  for (std::size_t index = 0; index < part_count(); ++index) wait_for(index);
}

bool PageFaulter::fault_in_next() {
  const std::size_t index = next_++;
  if (index >= part_count()) return false;
  fault_in(part(index));
  resident_[index].test_and_set();
  resident_[index].notify_all();
  return true;
}

std::shared_ptr<void> map_resident_pages(std::size_t size, std::size_t alignment,
                                         std::size_t threads) {
  std::shared_ptr<void> pages = map_pages(size, alignment);
  if (!pages) return nullptr;
  const std::size_t share = round_up(divide_up(size, std::max<std::size_t>(threads, 1)), kMinShare);
  PageFaulter({reinterpret_cast<std::uintptr_t>(pages.get()), size}, share, threads).wait_for_all();
  return pages;
}

}  // namespace keel
