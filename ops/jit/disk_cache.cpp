#include "ops/jit/disk_cache.h"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <iomanip>
#include <random>
#include <vector>

#include "runtime/errors.h"

namespace keel {
namespace {

namespace fs = std::filesystem;

/// Keel removes no file without it, so the folder may hold others.
constexpr std::string_view kExtension = ".keel-kernel";
constexpr std::size_t kDigestSize = 16;

bool only_we_can_write(const fs::path& path) {
  struct stat status {};
  return stat(path.c_str(), &status) == 0 && status.st_uid == geteuid() &&
         (status.st_mode & (S_IWGRP | S_IWOTH)) == 0;
}

/// A file is this, then the value.
std::string header(std::string_view key, std::string_view value) {
  return concat(key, '\n', digest(value));
}

}  // namespace

std::string digest(std::string_view bytes) {
  return concat(std::hex, std::setfill('0'), std::setw(kDigestSize),
                std::hash<std::string_view>{}(bytes));
}

std::optional<std::string> DiskCache::read(std::string_view key) const {
  const fs::path file = file_for(key);
  if (!only_we_can_write(folder_) || !only_we_can_write(file)) return std::nullopt;
  const std::string contents = concat(std::ifstream(file, std::ios::binary).rdbuf());
  std::string value = contents.substr(std::min(contents.size(), key.size() + 1 + kDigestSize));
  if (!contents.starts_with(header(key, value))) {
    log_.info(file, " is damaged, and will be replaced");
    return std::nullopt;
  }
  return value;
}

void DiskCache::write(std::string_view key, std::string_view value) const {
  if (folder_.empty()) return;
  try {
    store(key, value);
    trim();
  } catch (const std::exception& error) {
    log_.warning("a compiled kernel was not saved in ", folder_, ": ", error.what(),
                 ". Set KEEL_CACHE_DIR to a folder of your own.");
  }
}

fs::path DiskCache::file_for(std::string_view key) const {
  return folder_ / concat(digest(key), kExtension);
}

void DiskCache::store(std::string_view key, std::string_view value) const {
  if (!fs::exists(folder_)) {
    // Private from its first moment, whatever the umask: other processes may be looking.
    const fs::path folder = fs::absolute(folder_ / "").parent_path();
    fs::create_directories(folder.parent_path());
    mkdir(folder.c_str(), S_IRWXU);
  }
  if (!only_we_can_write(folder_)) throw Error("it is missing, or another user can write to it");

  const fs::path partial = folder_ / concat(getpid(), '-', std::random_device()(), kExtension);
  std::ofstream stream(partial, std::ios::binary);
  stream << header(key, value) << value;
  stream.close();
  if (!stream) {
    fs::remove(partial);
    throw Error("it is full or read-only");
  }
  fs::permissions(partial, fs::perms::owner_read | fs::perms::owner_write);
  fs::rename(partial, file_for(key));
}

void DiskCache::trim() const {
  struct File {
    fs::path path;
    fs::file_time_type written;
    std::uintmax_t size;
  };
  std::vector<File> files;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder_)) {
    if (entry.path().extension() != kExtension) continue;
    std::error_code gone;  // Another process may be trimming too.
    File file{entry.path(), entry.last_write_time(gone), entry.file_size(gone)};
    if (!gone) files.push_back(std::move(file));
  }
  std::ranges::sort(files, std::greater(), &File::written);
  std::uintmax_t total = 0;
  for (const File& file : files) {
    total += file.size;
    if (total > capacity_) fs::remove(file.path);
  }
}

}  // namespace keel
