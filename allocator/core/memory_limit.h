#pragma once

#include <cstddef>

#include "allocator/pool/pool.h"

namespace keel {

/// The most memory that one device's pools may reserve: at first, all that the GPU has. The caller
/// holds the device lock.
class MemoryLimit {
 public:
  explicit MemoryLimit(const Pool::Context& context);

  std::size_t bytes() const { return bytes_; }
  bool is_below_capacity() const { return bytes_ < capacity_; }
  void set(std::size_t bytes);

  /// False if a block of this size cannot fit, whatever is freed.
  bool may_ever_fit(std::size_t size) const;
  /// What may be reserved before the limit is reached.
  std::size_t remaining() const;
  /// What an allocation may take from the driver. Where blocks may spill, that leaves some free.
  std::size_t budget() const;

 private:
  const Pool::Context context_;
  const std::size_t capacity_;
  std::size_t bytes_;
};

}  // namespace keel
