// Blocks as other devices and other processes reach them.
#include <fcntl.h>

#include <filesystem>

#include "allocator/copy.h"
#include "allocator/shared_blocks.h"
#include "tests/support/allocator_test.h"
#include "tests/support/expectations.h"

namespace keel {
namespace {

class PeerTest : public testing::WithParamInterface<bool>, public AllocatorTest {
 protected:
  PeerTest() : AllocatorTest(GetParam() ? kUsual : kWithoutVirtualMemory) {}

  CardAllocator other{card, 1, other_events, policy};
  const Stream elsewhere = card.create_stream(1);
};

TEST_P(PeerTest, ACopyIsDirectWithPeerAccessAndTakesThePeerCallWithout) {
  const Location from{0, allocate(64_MiB).start};
  const Location to{1, other.allocate(64_MiB, elsewhere)};
  copy_across(card, to, from, 64_MiB, compute, /*has_peer_access=*/false);
  EXPECT_EQ(card.count(Call::copy_between), 1);

  other.add_peer(0);
  other.retain_pool({0, 1});
  other.begin_routing(
      {0, 1}, [](StreamId) { return true; }, elsewhere);
  for (const Location target : {to, {1, other.allocate(64_MiB, elsewhere)}}) {
    copy_across(card, target, from, 64_MiB, compute, /*has_peer_access=*/true);
  }
  EXPECT_EQ(card.count(Call::copy), 2);
  card.finish(compute);
}

TEST_P(PeerTest, ATargetRecordedOnTheCopyingStreamIsNotReturnedUnderTheCopy) {
  const Address to = other.allocate(64_MiB, elsewhere);
  copy_across(card, {1, to}, {0, allocate(64_MiB).start}, 64_MiB, compute, false);
  other.record_stream(to, compute, events);
  other.free(to);
  other.empty_cache();
  EXPECT_TRUE(card.is_idle(compute));
  EXPECT_EQ(card.memory_info(1).free, kCard);
}

TEST_P(PeerTest, EmptyingOneDevicesCacheBreaksNoCaptureOnAnother) {
  const Range block = allocate(64_MiB);
  card.launch(elsewhere);
  allocator.record_stream(block.start, elsewhere, other_events);
  free(block);
  const Stream capturing = card.create_stream(1);
  card.begin_capture(capturing);
  allocator.empty_cache();
  card.end_capture(capturing);
  EXPECT_EQ(held(), 0);
}

INSTANTIATE_TEST_SUITE_P(VirtualMemory, PeerTest, testing::Bool());

/// The importer is this same process, by way of the real socket.
class ProcessSharingTest : public AllocatorTest {
 protected:
  Range share(Range block, std::string& handle) {
    const Backing backing = allocator.backing(block.start).value();
    handle = exporter.handle_for(allocator, {0, block.start}, backing);
    return {block.start - backing.addresses.start, block.size};
  }
  static std::ptrdiff_t open_descriptors() {
    return std::distance(std::filesystem::directory_iterator("/proc/self/fd"), {});
  }

  BlockExporter exporter{card};
  std::string handle;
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
    const Range block = allocate(size);
    const Range within = share(block, handle);
    ASSERT_TRUE(ImportedPages::recognises(handle));
    ImportedPages pages(card, 0, handle);
    for (std::size_t at = 0; at < size; at += 1_MiB) {
      EXPECT_TRUE(share_memory({block.start + at, 1}, {pages.start() + within.start + at, 1}));
    }
    pages.add_peer(1);
    EXPECT_TRUE(card.peer_can_access(0, {pages.start(), size}, 1));
    free(block);
  }
}

TEST_F(ProcessSharingTest, AHandleLastsAsLongAsItsBlockAndNoLonger) {
  const Range block = allocate(kPage);
  std::string again;
  share(block, handle);
  share(block, again);
  EXPECT_EQ(handle, again);
  free(block);
  const Range successor = allocate(kPage);
  ASSERT_EQ(successor.start, block.start);
  share(successor, again);
  EXPECT_TRUE(throws<Error>([&] { ImportedPages(card, 0, handle); }, "has been freed"));
  free(successor);
}

TEST_F(ProcessSharingTest, AFailedImportSaysWhyAndLeavesNothingBehind) {
  const Range block = allocate(20 * kPage);
  share(block, handle);
  const std::ptrdiff_t descriptors = open_descriptors();
  card.inject(Call::map, Failure::out_of_memory, 10);
  EXPECT_TRUE(throws<Error>([&] { ImportedPages(card, 0, handle); }, "no room"));
  EXPECT_TRUE(throws<Error>([&] { ImportedPages(card, 0, handle.substr(0, 30)); }, "damaged"));
  exporter.stop();
  EXPECT_TRUE(throws<Error>([&] { ImportedPages(card, 0, handle); }, "must still be running"));
  EXPECT_EQ(open_descriptors(), descriptors - 1);
  free(block);
  allocator.empty_cache();
  EXPECT_EQ(held(), 0);
}

TEST(DescriptorSocketTest, AnAnswerEndsEvenIfItsSocketWasInherited) {
  const std::string name = concat("keel-test-", getpid());
  std::vector<Descriptor> inherited;
  const DescriptorServer server(name, [&](std::string_view, std::size_t) {
    // As a fork would, this keeps every socket of the server's open.
    for (int number = 3; number < 64; ++number) inherited.emplace_back(fcntl(number, F_DUPFD, 64));
    return Descriptor();
  });
  EXPECT_NO_THROW(request_descriptors(name, "anything", [](const Descriptor&) { FAIL(); }));
}

}  // namespace
}  // namespace keel
