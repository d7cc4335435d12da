#include "runtime/descriptor_numbers.h"

#include <fcntl.h>
#include <sys/resource.h>

#include <algorithm>
#include <random>

namespace keel {
namespace {

/// The kernel's table takes 8 bytes for each number up to the highest, and a fork copies it.
constexpr rlim_t kMaxNumbers = rlim_t{1} << 18U;
constexpr rlim_t kLeftToTheProgram = 1024;

/// The limit only applies as a descriptor is made, so one that is made in this scope stays valid.
class RaisedFileLimit {
 public:
  RaisedFileLimit() {
    getrlimit(RLIMIT_NOFILE, &original_);
    const rlimit raised{end(), original_.rlim_max};
    is_raised_ = original_.rlim_cur < end() && setrlimit(RLIMIT_NOFILE, &raised) == 0;
  }
  RaisedFileLimit(const RaisedFileLimit&) = delete;
  RaisedFileLimit& operator=(const RaisedFileLimit&) = delete;
  ~RaisedFileLimit() {
    rlimit now{};
    // Another thread may have set a limit of its own meanwhile.
    if (is_raised_ && getrlimit(RLIMIT_NOFILE, &now) == 0 && now.rlim_cur == end()) {
      setrlimit(RLIMIT_NOFILE, &original_);
    }
  }

  rlim_t end() const { return std::min(original_.rlim_max, kMaxNumbers); }

 private:
  rlimit original_{};
  bool is_raised_ = false;
};

}  // namespace

/// A restarted process may get its old pid, and should not repeat its old numbers too.
DescriptorNumbers::DescriptorNumbers() {
  const RaisedFileLimit limit;
  next_ = static_cast<int>(std::random_device()() % std::max<rlim_t>(limit.end(), 1));
}

Descriptor DescriptorNumbers::duplicate(const Descriptor& original) {
  const RaisedFileLimit limit;
  const auto first = static_cast<int>(std::min(kLeftToTheProgram, limit.end() / 2));
  const bool in_range = next_ >= first && static_cast<rlim_t>(next_) < limit.end();
  for (const int from : {in_range ? next_ : first, first}) {
    Descriptor copy(fcntl(original.number(), F_DUPFD_CLOEXEC, from));
    if (!copy) continue;
    next_ = copy.number() + 1;
    return copy;
  }
  return {};
}

}  // namespace keel
