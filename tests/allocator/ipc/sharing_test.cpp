// Blocks as other processes reach them.
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include <csignal>
#include <cstring>
#include <filesystem>

#include "allocator/ipc/block_exporter.h"
#include "allocator/ipc/block_importer.h"
#include "allocator/ipc/ipc_handle.h"
#include "tests/support/allocator_test.h"
#include "tests/support/expectations.h"

namespace keel {
namespace {

std::ptrdiff_t open_descriptors() {
  return std::distance(std::filesystem::directory_iterator("/proc/self/fd"), {});
}

bool is_open(int descriptor) { return fcntl(descriptor, F_GETFD) != -1; }

template <typename Field>
Field field_at(const std::string& bytes, std::size_t offset) {
  Field field{};
  std::memcpy(&field, &bytes.at(offset), sizeof field);
  return field;
}

/// A file of IPC reference counters, as PyTorch lays it out.
class CounterFile {
 public:
  ~CounterFile() { remove(); }

  IpcCounter add() {
    IpcCounter counter{name_, count_++};
    set(counter, 1);
    return counter;
  }
  void set(const IpcCounter& counter, std::int64_t value) {
    const auto offset = static_cast<off_t>(64 + 8 * counter.index);
    ASSERT_EQ(pwrite(file_.number(), &value, sizeof value, offset), 8);
  }
  void remove() { shm_unlink(name_.c_str()); }

 private:
  const std::string name_ = concat("/keel_test_", getpid());
  const Descriptor file_{shm_open(name_.c_str(), O_RDWR | O_CREAT | O_TRUNC, 0600)};
  std::size_t count_ = 0;
};

/// The consumer is this same process or a fork of it, by way of the real socket.
class ProcessSharingTest : public AllocatorTest {
 protected:
  static constexpr Tag kWeights{2};
  static constexpr Tag kCache{3};

  /// What PyTorch pickles.
  struct Sent {
    std::string handle;
    std::size_t offset = 0;
    IpcCounter counter;
  };

  ~ProcessSharingTest() override {
    for (const Address block : shared_) allocator.free(block);
  }

  Address make(std::size_t size, Tag tag = kWeights) {
    return allocator.allocate(size, compute, tag);
  }
  Sent share(Address block) {
    Sent sent{exporter.share(allocator, {0, block}),
              block - allocator.backing(block).value().addresses.start, counters.add()};
    exporter.add_counter(block, sent.counter);
    shared_.insert(block);
    return sent;
  }
  void release(Address block) {
    shared_.erase(block);
    EXPECT_GT(allocator.free(block), 0);
  }
  Address open(const Sent& sent) { return importer.open(0, sent.handle) + sent.offset; }
  void close(const Sent& sent) {
    importer.close(0, sent.handle);
    counters.set(sent.counter, 0);
  }
  bool may_sleep(Tag tag = kWeights) {
    exporter.withdraw_closed(allocator, tag);
    return allocator.sleep_controller().why_tag_cannot_sleep(tag).empty();
  }
  void sleep_and_wake() {
    ASSERT_TRUE(may_sleep());
    allocator.sleep_controller().sleep({kWeights}, /*keep=*/true);
    allocator.sleep_controller().wake({kWeights}, /*release_host=*/true);
  }

  /// Runs `action` in a child, which then waits to be killed.
  pid_t fork_and_wait_for(const std::function<void()>& action) {
    close_on_fork.before_fork();
    const pid_t child = fork();
    if (child == 0) {
      close_on_fork.after_fork_in_child();
      try {
        action();
        raise(SIGSTOP);
      } catch (const Error& error) {
        std::fputs(error.what(), stderr);
      }
      _exit(1);
    }
    close_on_fork.after_fork_in_parent();
    int status = 0;
    waitpid(child, &status, WUNTRACED);
    EXPECT_TRUE(WIFSTOPPED(status));
    return WIFSTOPPED(status) ? child : 0;
  }
  static void crash(pid_t child) {
    ASSERT_GT(child, 0);
    kill(child, SIGKILL);
    waitpid(child, nullptr, 0);
  }

  CounterFile counters;
  CloseOnFork close_on_fork;
  BlockExporter exporter{gpu, close_on_fork, 2, Log()};
  BlockImporter importer{gpu, close_on_fork, [this](DeviceId device) {
                           return device != 0 || allocator.synchronize();
                         }};

 private:
  std::set<Address> shared_;
};

TEST_F(ProcessSharingTest, TheImporterSeesEachByteOfABlockOnScatteredPages) {
  std::vector<Range> holes(6);
  for (Range& hole : holes) {
    hole = allocate(kPage);
    allocate(kPage);
  }
  for (const Range& hole : holes) free(hole);
  allocate(3_MiB);
  for (const std::size_t size : {5 * kPage, 2_MiB, 1_KiB}) {
    const Address block = make(size, Tag::none);
    const Sent sent = share(block);
    ASSERT_TRUE(IpcHandle::is_keels(sent.handle));
    const Address opened = open(sent);
    for (std::size_t at = 0; at < size; at += 1_MiB) {
      EXPECT_TRUE(share_memory({block + at, 1}, {opened + at, 1}));
    }
    // The first is open as the peer is added, and the others come later.
    if (size == 5 * kPage) importer.add_peer(0, 1);
    EXPECT_TRUE(gpu.peer_can_access(0, {opened, size}, 1));
    close(sent);
    release(block);
  }
}

TEST_F(ProcessSharingTest, ThousandsOfTensorsCostOneExportMappingAndWaitForEachPage) {
  constexpr std::size_t kTensors = 3000;
  constexpr std::size_t kPages = 6;
  std::vector<std::pair<Address, Sent>> tensors;
  for (std::size_t made = 0; made < kTensors; ++made) {
    const Address block = make(4_KiB);
    tensors.emplace_back(block, share(block));
  }
  EXPECT_EQ(gpu.count(Call::share_page), kPages);
  const std::size_t mappings = gpu.mapping_count();
  const auto waits = allocator.monitor().statistics().totals.device_waits;
  for (const auto& [block, sent] : tensors) ASSERT_TRUE(share_memory({block, 1}, {open(sent), 1}));
  EXPECT_EQ(gpu.mapping_count(), mappings + kPages);
  EXPECT_FALSE(may_sleep());
  for (const auto& [block, sent] : tensors) close(sent);
  EXPECT_EQ(gpu.mapping_count(), mappings);
  EXPECT_EQ(allocator.monitor().statistics().totals.device_waits, waits + kPages);
  EXPECT_TRUE(may_sleep());
}

TEST_F(ProcessSharingTest, PagesAreUnmappedOnlyAfterTheirWorkAndNeverDuringACapture) {
  const Sent sent = share(make(kPage));
  const Address opened = open(sent);
  gpu.launch(copy, opened, kPage);
  const PoolId graph{1, 0};
  begin_capture(graph, compute);
  close(sent);
  end_capture(graph, compute);
  EXPECT_TRUE(gpu.is_mapped(opened));
  EXPECT_FALSE(may_sleep());
  importer.unmap_closed(0);
  EXPECT_FALSE(gpu.is_mapped(opened));
  EXPECT_TRUE(may_sleep());
}

TEST_F(ProcessSharingTest, AHandleLastsAsLongAsABlockOnItsPagesAndNoLonger) {
  const Address first = make(4_MiB);
  const Address second = make(4_MiB);
  const Sent sent = share(first);
  EXPECT_EQ(share(first).handle, sent.handle);
  EXPECT_EQ(share(second).handle, sent.handle);
  release(first);
  open(sent);
  close(sent);
  release(second);
  const Address successor = make(4_MiB);
  ASSERT_EQ(successor, first);
  EXPECT_NE(share(successor).handle, sent.handle);
  EXPECT_TRUE(throws<Error>([&] { open(sent); }, "has been freed"));
}

TEST_F(ProcessSharingTest, AFailedImportSaysWhyAndLeavesNothingBehind) {
  const std::ptrdiff_t descriptors = open_descriptors();
  const Address block = make(20 * kPage);
  const Sent sent = share(block);
  gpu.inject(Call::map, Failure::out_of_memory, 10);
  EXPECT_TRUE(throws<Error>([&] { open(sent); }, "no room"));
  for (const std::string& damaged :
       {sent.handle.substr(0, 30), std::string(sent.handle).erase(30, 4)}) {
    EXPECT_TRUE(throws<Error>([&] { importer.open(0, damaged); }, "damaged"));
  }
  exporter.stop();
  EXPECT_TRUE(throws<Error>([&] { open(sent); }, "must still be running"));
  release(block);
  EXPECT_EQ(open_descriptors(), descriptors);
  allocator.empty_cache();
  EXPECT_EQ(reserved(), 0);
}

TEST(IpcHandleTest, AHandleOfAnotherTypeThanFileDescriptorsIsRefused) {
  const std::string name(IpcHandle::kNameSize, 'x');
  std::string bytes = IpcHandle{3, 1, 2_MiB, {7}, name, name}.to_bytes();
  EXPECT_EQ(IpcHandle::parse(bytes).descriptors, std::vector{7});
  ++bytes.at(2 + 24);
  EXPECT_TRUE(throws<InvalidArgument>([&] { IpcHandle::parse(bytes); }, "damaged"));
}

TEST_F(ProcessSharingTest, AFailedExportLeavesTheBlockUnshared) {
  const Address block = make(4 * kPage);
  share(make(1_KiB, kCache));
  const std::ptrdiff_t descriptors = open_descriptors();
  gpu.inject(Call::share_page, Failure::error, 2);
  EXPECT_THROW(share(block), DriverError);
  EXPECT_EQ(open_descriptors(), descriptors);
  EXPECT_TRUE(may_sleep());
}

TEST_F(ProcessSharingTest, AnOpenTensorOutlivesItsProducer) {
  const Sent sent = share(make(kPage));
  const Address opened = open(sent);
  exporter.stop();
  EXPECT_EQ(open(sent), opened);
  close(sent);
  close(sent);
  EXPECT_FALSE(gpu.is_mapped(opened));
}

// Consumers without Keel.

/// The offsets are those that libc10_cuda.so reads: in 2.11 and 2.12, and in 2.14 and 2.16.
TEST_F(ProcessSharingTest, AHandleIsPyTorchsOwnForAnExpandableSegment) {
  for (const auto& [version, first_number] : {std::pair{2, 26}, std::pair{3, 34}}) {
    BlockExporter versioned(gpu, close_on_fork, version, Log());
    const Address block = make(3 * kPage);
    const std::string bytes = versioned.share(allocator, {0, block});
    EXPECT_EQ(bytes.substr(0, 2), (std::string{static_cast<char>(version), 'e'}));
    EXPECT_EQ(field_at<std::int64_t>(bytes, 2), getpid());
    EXPECT_EQ(field_at<std::size_t>(bytes, 10), kPage);
    EXPECT_EQ(field_at<std::size_t>(bytes, 18), 3);
    EXPECT_TRUE(version == 2 || field_at<std::int64_t>(bytes, 26) == 1);
    const std::vector<PageHandle> pages = allocator.backing(block).value().pages;
    for (std::size_t page = 0; page < pages.size(); ++page) {
      const Descriptor fetched(dup(field_at<int>(bytes, first_number + 4 * page)));
      EXPECT_EQ(gpu.import_page(0, fetched), pages[page]);
      gpu.release_page(0, pages[page]);
    }
    // Keel opens the handles of every version.
    EXPECT_TRUE(share_memory({block, 1}, {importer.open(0, bytes), 1}));
    importer.close(0, bytes);
    release(block);
  }
}

TEST_F(ProcessSharingTest, APageHasOneDescriptorWhichClosesWithItsLastSharedBlock) {
  const Address first = make(kPage + 4_MiB);
  const Address second = make(kPage + 4_MiB);
  const std::vector<int> of_first = IpcHandle::parse(share(first).handle).descriptors;
  const std::vector<int> of_second = IpcHandle::parse(share(second).handle).descriptors;
  ASSERT_EQ(of_first.back(), of_second.front());
  release(first);
  EXPECT_FALSE(is_open(of_first.front()));
  EXPECT_TRUE(std::ranges::all_of(of_second, is_open));
  release(second);
  EXPECT_TRUE(std::ranges::none_of(of_second, is_open));
}

TEST_F(ProcessSharingTest, AForkedChildKeepsNoPagesDescriptor) {
  const int number = IpcHandle::parse(share(make(kPage)).handle).descriptors.front();
  crash(fork_and_wait_for([&] {
    if (is_open(number)) throw Error("It was inherited.");
  }));
  EXPECT_TRUE(is_open(number));
}

TEST_F(ProcessSharingTest, PagesDoNotCountAgainstTheSoftLimitOnOpenFiles) {
  const auto check = [&] {
    const rlimit low{32, 256};
    setrlimit(RLIMIT_NOFILE, &low);
    const std::vector<int> numbers = IpcHandle::parse(share(make(60 * kPage)).handle).descriptors;
    rlimit after{};
    getrlimit(RLIMIT_NOFILE, &after);
    const bool is_past_limit = std::ranges::min(numbers) >= 32;
    _exit(is_past_limit && std::ranges::all_of(numbers, is_open) && after.rlim_cur == 32 ? 0 : 1);
  };
  EXPECT_EXIT(check(), testing::ExitedWithCode(0), "");
}

TEST_F(ProcessSharingTest, PastTheHardLimitOnOpenFilesKeelStillOpensTheTensor) {
  const auto check = [&] {
    const rlimit low{64, 64};
    setrlimit(RLIMIT_NOFILE, &low);
    const Address block = make(60 * kPage);
    const Sent sent = share(block);
    const bool has_no_numbers = IpcHandle::parse(sent.handle).descriptors == std::vector(60, -1);
    const bool next_has_one = is_open(IpcHandle::parse(share(make(kPage)).handle).descriptors[0]);
    const bool opens = share_memory({block + 59 * kPage, 1}, {open(sent) + 59 * kPage, 1});
    _exit(has_no_numbers && next_has_one && opens ? 0 : 1);
  };
  EXPECT_EXIT(check(), testing::ExitedWithCode(0), "raise `ulimit -Hn`");
}

// Sleep.

TEST_F(ProcessSharingTest, ATagSleepsOnceItsTensorsAreClosedAndIsSharedAgainAfterWaking) {
  const Address block = make(3 * kPage);
  open(share(make(kPage, kCache)));
  for (int round = 0; round < 3; ++round) {
    const Sent sent = share(block);
    EXPECT_FALSE(may_sleep()) << "The handle is in flight.";
    EXPECT_TRUE(share_memory({block, 1}, {open(sent), 1}));
    EXPECT_FALSE(may_sleep());
    close(sent);
    sleep_and_wake();
    EXPECT_FALSE(may_sleep(kCache));
  }
}

TEST_F(ProcessSharingTest, AHandleFromBeforeASleepNamesNothingAfterIt) {
  const Address block = make(3 * kPage);
  const Sent before = share(block);
  counters.set(before.counter, 0);
  sleep_and_wake();
  share(block);
  share(make(3 * kPage));
  EXPECT_TRUE(throws<Error>([&] { open(before); }, "put to sleep"));
  EXPECT_TRUE(std::ranges::none_of(IpcHandle::parse(before.handle).descriptors, is_open));
}

TEST_F(ProcessSharingTest, ConsumersWithoutKeelKeepATagAwakeUntilEachCounterIsReleased) {
  const Address block = make(1_KiB);
  const std::array sent{share(block), share(block), share(make(1_KiB))};
  // A counter goes below zero if its handle was opened twice.
  std::int64_t value = 0;
  for (const Sent& each : sent) {
    EXPECT_FALSE(may_sleep());
    counters.set(each.counter, value--);
  }
  EXPECT_TRUE(may_sleep());
  share(block);
  counters.remove();
  EXPECT_TRUE(may_sleep());
}

TEST_F(ProcessSharingTest, AConsumerReleasesOnlyItsOwnCounterAndMayOutliveTheFile) {
  const IpcCounter first = counters.add();
  const IpcCounter second = counters.add();
  second.release();
  EXPECT_FALSE(first.is_released());
  EXPECT_TRUE(second.is_released());
  counters.remove();
  EXPECT_NO_THROW(first.release());
}

TEST_F(ProcessSharingTest, AHandleWithNoCounterKeepsItsTagAwakeUntilTheBlockIsFreed) {
  const Address block = make(kPage);
  exporter.share(allocator, {0, block});
  counters.set(share(block).counter, 0);
  EXPECT_FALSE(may_sleep());
  release(block);
  EXPECT_TRUE(may_sleep());
}

TEST_F(ProcessSharingTest, ASecondConsumerOfOneHandleKeepsItsTagAwake) {
  const Sent sent = share(make(kPage));
  const pid_t second = fork_and_wait_for([&] { open(sent); });
  open(sent);
  close(sent);
  EXPECT_FALSE(may_sleep());
  crash(second);
  EXPECT_TRUE(may_sleep());
}

TEST_F(ProcessSharingTest, ACrashReleasesTheTensorsThatItsConsumerHadOpenAndNoOthers) {
  const std::array sent{share(make(1_KiB)), share(make(1_KiB)), share(make(1_KiB))};
  const pid_t consumer = fork_and_wait_for([&] {
    open(sent[0]);
    open(sent[1]);
    close(sent[1]);
  });
  crash(consumer);
  EXPECT_FALSE(may_sleep());
  counters.set(sent[2].counter, 0);
  EXPECT_TRUE(may_sleep());
}

TEST_F(ProcessSharingTest, TwoCrashesWithOneHandleDoNotReleaseALaterOne) {
  const Address block = make(kPage);
  const Sent first = share(block);
  for (int consumer = 0; consumer < 2; ++consumer) crash(fork_and_wait_for([&] { open(first); }));
  EXPECT_TRUE(may_sleep(kCache));  // This waits until both have been noticed.
  const Sent later = share(block);
  EXPECT_FALSE(may_sleep());
  counters.set(later.counter, 0);
  EXPECT_TRUE(may_sleep());
}

TEST(DescriptorSocketTest, AnAnswerEndsEvenIfItsSocketWasInherited) {
  const std::string name = concat("keel-test-", getpid());
  std::vector<Descriptor> inherited;
  CloseOnFork close_on_fork;
  const auto answer = [&](std::string_view, std::size_t) {
    // As a fork would, this keeps every socket of the server's open.
    for (int number = 3; number < 64; ++number) inherited.emplace_back(fcntl(number, F_DUPFD, 64));
    return Descriptor();
  };
  const DescriptorServer server(name, close_on_fork, {answer});
  EXPECT_NO_THROW(request_descriptors(name, "anything", [](const Descriptor&) { FAIL(); }));
}

}  // namespace
}  // namespace keel
