// The event manager's promises, on each GPU.
#include <atomic>
#include <thread>

#include "tests/support/expectations.h"
#include "tests/support/owners.h"
#include "tests/support/test_gpu.h"

namespace keel {
namespace {

class EventContract : public OnEachGpu {
 protected:
  void SetUp() override {
    OnEachGpu::SetUp();
    if (!gpu) return;
    stream = gpu->create_stream();
    manual.emplace(driver(), 0, Log(), EventManager::Polling::manual);
  }

  EventManager::Owner counted() {
    return when_dropped([this] { ++dropped; });
  }
  void expect_counts(std::size_t queued, std::size_t free) {
    EXPECT_EQ(manual->queued_count(), queued);
    EXPECT_EQ(manual->free_count(), free);
  }

  Stream stream;
  std::atomic<int> dropped = 0;
  std::optional<EventManager> manual;
};

TEST_P(EventContract, StartsWithNothingQueuedAndNoEvents) {
  expect_counts(0, 0);
  EXPECT_EQ(manual->counts().created, 0);
}

TEST_P(EventContract, LaterRoundsReuseTheFirstRoundsEvents) {
  for (int round = 0; round < 3; ++round) {
    gpu->hold(stream);
    for (std::size_t i = 1; i <= 5; ++i) {
      manual->enqueue(manual->mark(stream), counted());
      expect_counts(i, round == 0 ? 0 : 5 - i);
    }
    manual->poll();
    EXPECT_EQ(dropped, 5 * round);
    gpu->finish(stream);
    manual->poll();
    expect_counts(0, 5);
  }
  EXPECT_EQ(manual->counts().created, 5);
}

TEST_P(EventContract, ReleasingOnAFinishedStreamDropsAtOnce) {
  gpu->hold(stream);
  gpu->finish(stream);
  for (int i = 1; i <= 100; ++i) {
    manual->then_release(stream, counted());
    ASSERT_EQ(dropped, i);
    expect_counts(0, 1);
  }
}

TEST_P(EventContract, ThePollerClearsWhatNobodyPolls) {
  std::promise<void> done;
  EventManager background(driver(), 0, Log());
  gpu->hold(stream);
  for (int i = 0; i < 4; ++i) background.then_release(stream, counted());
  background.then_release(stream, when_dropped([&] { done.set_value(); }));
  gpu->let_finish(stream);
  ASSERT_TRUE(comes_true(done));
  EXPECT_EQ(background.queued_count(), 0);
  EXPECT_EQ(background.free_count(), 5);
}

TEST_P(EventContract, DestructionRunsEachEntryOnceAfterItsWork) {
  int calls = 0;
  gpu->hold(stream);
  manual->then_release(stream, counted());
  manual->then_execute(stream, [&](auto) { calls += dropped; });
  const std::jthread finisher([this] { gpu->let_finish(stream); });
  manual.reset();
  EXPECT_EQ(calls, 1);
  EXPECT_EQ(dropped, 1);
}

TEST_P(EventContract, CallbacksRunInOrderAndMayCallTheDriverAndTheManager) {
  std::promise<void> done;
  std::vector<int> order;
  EventManager background(driver(), 0, Log());
  gpu->hold(stream);
  for (int i = 0; i < 3; ++i) {
    background.then_execute(stream, [&, i](auto) {
      order.push_back(i);
      driver().wait_for_device(0);
      if (i == 2) background.then_execute(stream, [&](auto) { done.set_value(); });
    });
  }
  gpu->let_finish(stream);
  ASSERT_TRUE(comes_true(done));
  EXPECT_EQ(order, (std::vector{0, 1, 2}));
}

TEST_P(EventContract, ABlockedCallbackDoesNotHoldUpItsStream) {
  std::promise<void> entered;
  std::promise<void> stream_went_on;
  EventManager background(driver(), 0, Log());
  background.then_execute(stream, [&](auto) {
    entered.set_value();
    EXPECT_TRUE(comes_true(stream_went_on));
  });
  ASSERT_TRUE(comes_true(entered));
  gpu->hold(stream);
  gpu->finish(stream);
  stream_went_on.set_value();
}

TEST_P(EventContract, ACapturingStreamIsRefused) {
  gpu->begin_capture(stream);
  EXPECT_TRUE(throws<InvalidArgument>([&] { manual->then_execute(stream, {}); }, "capturing"));
  expect_counts(0, 0);
  gpu->end_capture(stream);
}

TEST_P(EventContract, AMillionCallbacksNeedNoMoreEventsThanOneRound) {
  constexpr int kRound = 1000;
  EventManager background(driver(), 0, Log());
  for (int round = 0; round < 1000; ++round) {
    const auto done = std::make_shared<std::promise<void>>();
    for (int i = 1; i < kRound; ++i) background.then_execute(stream, [this](auto) { ++dropped; });
    background.then_execute(stream, [done](auto) { done->set_value(); });
    ASSERT_TRUE(comes_true(*done));
  }
  EXPECT_EQ(dropped, 1000 * (kRound - 1));
  EXPECT_LE(background.counts().created, kRound);
  EXPECT_EQ(background.free_count(), background.counts().created);
}

KEEL_ON_EACH_GPU(EventContract);

}  // namespace
}  // namespace keel
