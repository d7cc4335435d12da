#include "allocator/device/pool_reservations.h"

#include "tests/support/allocator_test.h"

namespace keel {
namespace {

class PoolReservationsTest : public AllocatorTest {
 protected:
  static constexpr PoolId kPool{0, 1};
  static constexpr PoolId kOtherPool{0, 2};
};

TEST_F(PoolReservationsTest, EachPoolIsCountedApartAndItsPeakOutlastsIt) {
  PoolReservations reservations;
  allocate(1_MiB);
  const std::size_t shared = this->reserved();
  allocator.mem_pools().retain(kPool);
  in_pool(kPool, [&] { use_and_free(512, compute), use_and_free(30_MiB, compute); });
  const std::size_t first = this->reserved() - shared;
  in_pool(kOtherPool, [&] { allocate(50_MiB); });

  std::map<PoolId, Counters> reserved = reservations.update(allocator);
  EXPECT_EQ(reserved.size(), 2);
  EXPECT_EQ(reserved[kPool].current(), first);
  EXPECT_EQ(reserved[kPool].of(SizeClass::small).current, 2_MiB);
  EXPECT_EQ(reserved[kOtherPool].current(), this->reserved() - first - shared);

  allocator.mem_pools().release(kPool);
  allocator.empty_cache();
  reserved = reservations.update(allocator);
  EXPECT_EQ(reserved[kPool].current(), 0);
  EXPECT_EQ(reserved[kPool].peak(), first);
  EXPECT_EQ(reserved[kPool].all().removed, first);

  reservations.reset_peaks(allocator);
  reservations.reset_totals(allocator);
  reserved = reservations.update(allocator);
  EXPECT_EQ(reserved[kPool].peak(), 0);
  EXPECT_EQ(reserved[kOtherPool].all().added, 0);
  EXPECT_EQ(reserved[kOtherPool].peak(), this->reserved() - shared);
}

}  // namespace
}  // namespace keel
