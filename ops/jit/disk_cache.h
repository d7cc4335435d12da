#pragma once

#include <cstddef>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

#include "runtime/log.h"
#include "runtime/units.h"

namespace keel {

/// Compiled kernels in a folder that any number of processes share.
///
/// It is disposable: a folder that is damaged, full or read-only costs time and nothing else. Files
/// appear by rename and carry a checksum. Since they hold code, a folder or file that another user
/// could have written is not read.
class DiskCache {
 public:
  static constexpr std::size_t kDefaultCapacity = 256_MiB;

  /// With an empty path, nothing is kept.
  DiskCache(std::filesystem::path folder, Log log, std::size_t capacity = kDefaultCapacity)
      : folder_(std::move(folder)), log_(log), capacity_(capacity) {}

  std::optional<std::string> read(std::string_view key) const;
  /// Past the capacity, the oldest files go.
  void write(std::string_view key, std::string_view value) const;

 private:
  std::filesystem::path file_for(std::string_view key) const;
  void store(std::string_view key, std::string_view value) const;
  void trim() const;

  const std::filesystem::path folder_;
  const Log log_;
  const std::size_t capacity_;
};

/// 16 hexadecimal digits that stand for `bytes`. Guards against accidents only.
std::string digest(std::string_view bytes);

}  // namespace keel
