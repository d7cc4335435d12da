#include "ops/jit/disk_cache.h"

#include <gtest/gtest.h>

#include <fstream>
#include <thread>
#include <vector>

#include "tests/support/temporary_folder.h"

namespace keel {
namespace {

namespace fs = std::filesystem;

class DiskCacheTest : public testing::Test {
 protected:
  fs::path only_file() const { return fs::directory_iterator(folder)->path(); }

  const Log quiet{Log::Level::error};
  const TemporaryFolder root;
  const fs::path folder = root.path() / "not" / "made yet" / "";
  const DiskCache cache{folder, quiet};
  const std::string code = std::string("co\0\r\nde", 7);
};

TEST_F(DiskCacheTest, GivesBackTheBytesOfItsKeyOnly) {
  EXPECT_FALSE(cache.read("key"));
  cache.write("key", code);
  EXPECT_EQ(DiskCache(folder, quiet).read("key"), code);
  EXPECT_FALSE(cache.read("other key"));
}

TEST_F(DiskCacheTest, ADamagedFileIsAMissAndIsReplaced) {
  cache.write("key", code);
  for (std::uintmax_t size = fs::file_size(only_file()); size-- > 0;) {
    fs::resize_file(only_file(), size);
    EXPECT_FALSE(cache.read("key"));
  }
  cache.write("key", code);
  EXPECT_EQ(cache.read("key"), code);
}

TEST_F(DiskCacheTest, WhatAnotherUserCouldHaveWrittenIsNotRead) {
  cache.write("key", code);
  for (const fs::path& path : {folder, only_file()}) {
    fs::permissions(path, fs::perms::others_write, fs::perm_options::add);
    EXPECT_FALSE(cache.read("key"));
    fs::permissions(path, fs::perms::others_write, fs::perm_options::remove);
    EXPECT_TRUE(cache.read("key"));
  }
}

TEST_F(DiskCacheTest, AFolderThatCannotBeMadeKeepsNothing) {
  std::ofstream(root.path() / "not") << "a file";
  cache.write("key", code);
  EXPECT_FALSE(cache.read("key"));
}

TEST_F(DiskCacheTest, TheOldestGoPastTheCapacityAndOtherFilesStay) {
  const DiskCache small(folder, quiet, 2500);
  small.write("old", std::string(1000, 'a'));
  fs::last_write_time(only_file(), fs::file_time_type::clock::now() - std::chrono::hours(1));
  std::ofstream(folder / "notes.txt") << std::string(5000, 'n');
  small.write("new", std::string(1000, 'b'));
  small.write("newer", std::string(1000, 'c'));
  EXPECT_FALSE(small.read("old"));
  EXPECT_TRUE(small.read("new") && small.read("newer"));
  EXPECT_TRUE(fs::exists(folder / "notes.txt"));
}

TEST_F(DiskCacheTest, WritersAtOnceNeverShowHalfAFile) {
  const std::string value(100000, 'v');
  std::vector<std::jthread> threads;
  threads.reserve(4);
  for (int thread = 0; thread < 4; ++thread) {
    threads.emplace_back([&] {
      for (int i = 0; i < 20; ++i) {
        cache.write("key", value);
        EXPECT_TRUE(cache.read("key") == value);
      }
    });
  }
}

}  // namespace
}  // namespace keel
