#pragma once

#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

namespace keel {

/// Tells one reader, in order, which of its tickets have come due.
///
/// Posting never waits for the reader. So Keel's threads can serve an interpreter without ever
/// entering it, or needing its lock.
class Mailbox {
 public:
  struct Notice {
    std::int64_t ticket = 0;
    std::string error;  ///< Empty unless the device failed.
  };

  void post(Notice notice);
  /// Waits for at least one, and gives none only once closed. The reader is taken to be busy with
  /// them until it calls again.
  std::vector<Notice> take();
  void close();

  /// Waits until the reader has dealt with all that is posted now, and says whether it has. The
  /// caller may hold what the reader needs, so it gives up after `timeout`, and the reader itself
  /// at once.
  bool wait_until_read(std::chrono::milliseconds timeout);

 private:
  std::mutex mutex_;
  std::condition_variable arrived_;
  std::condition_variable read_;
  std::vector<Notice> notices_;
  std::uint64_t posted_count_ = 0;
  std::uint64_t read_count_ = 0;
  std::uint64_t taken_count_ = 0;
  std::thread::id reader_;
  bool closed_ = false;
};

}  // namespace keel
