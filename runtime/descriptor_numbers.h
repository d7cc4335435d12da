#pragma once

#include "runtime/descriptor.h"

namespace keel {

/// Numbers the descriptors that other processes fetch by number, with pidfd_getfd.
///
/// Linux reuses the lowest free number at once, so an old number would soon name another file.
/// These numbers go round a high range in turn. The range reaches past the soft RLIMIT_NOFILE to
/// the hard one, and leaves the low numbers to the program. The caller holds the lock.
class DescriptorNumbers {
 public:
  DescriptorNumbers();

  /// A duplicate with the next number, or none if the whole range is in use.
  Descriptor duplicate(const Descriptor& original);

 private:
  int next_;
};

}  // namespace keel
