#include "runtime/event_manager.h"

#include <atomic>
#include <future>
#include <thread>

#include "tests/support/expectations.h"
#include "tests/support/simulated_test.h"

namespace keel {
namespace {

template <typename Action>
EventManager::Owner when_dropped(Action action) {
  static int nothing = 0;
  return {&nothing, [action](int*) { action(); }};
}

bool comes_true(std::promise<void>& promise) {
  return promise.get_future().wait_for(std::chrono::seconds(30)) == std::future_status::ready;
}

class EventManagerTest : public SimulatedTest {
 protected:
  EventManager::Owner counted() {
    return when_dropped([this] { ++dropped; });
  }
  void expect_counts(std::size_t queued, std::size_t free) {
    EXPECT_EQ(events.queued_count(), queued);
    EXPECT_EQ(events.free_count(), free);
  }

  std::atomic<int> dropped = 0;
};

TEST_F(EventManagerTest, StartsWithNothingQueuedAndNoEvents) {
  expect_counts(0, 0);
  EXPECT_EQ(card.count_all(), 0);
}

TEST_F(EventManagerTest, LaterRoundsReuseTheFirstRoundsEvents) {
  for (int round = 0; round < 3; ++round) {
    card.launch(compute);
    for (std::size_t i = 1; i <= 5; ++i) {
      events.enqueue(events.mark(compute), counted());
      expect_counts(i, round == 0 ? 0 : 5 - i);
    }
    events.poll();
    EXPECT_EQ(dropped, 5 * round);
    card.finish(compute);
    events.poll();
    expect_counts(0, 5);
  }
  EXPECT_EQ(card.count(Call::create_event), 5);
}

TEST_F(EventManagerTest, ReleasingOnAFinishedStreamDropsAtOnce) {
  for (int i = 1; i <= 3; ++i) {
    events.then_release(compute, counted());
    EXPECT_EQ(dropped, i);
    expect_counts(0, 1);
  }
}

TEST_F(EventManagerTest, ThePollerClearsWhatNobodyPolls) {
  std::promise<void> done;
  EventManager background(card, 0, Log());
  card.launch(compute);
  for (int i = 0; i < 4; ++i) background.then_release(compute, counted());
  background.then_release(compute, when_dropped([&] { done.set_value(); }));
  card.finish(compute);
  ASSERT_TRUE(comes_true(done));
  EXPECT_EQ(background.queued_count(), 0);
  EXPECT_EQ(background.free_count(), 5);
}

TEST_F(EventManagerTest, DestructionRunsEachEntryOnceAfterItsWork) {
  int calls = 0;
  {
    EventManager pending(card, 0, Log());
    card.launch(compute);
    card.launch(copy);
    pending.then_release(copy, counted());
    pending.then_execute(compute, [&](auto) { calls += card.is_idle(compute) ? 1 : 100; });
  }
  EXPECT_EQ(calls, 1);
  EXPECT_EQ(dropped, 1);
  EXPECT_EQ(card.count(Call::destroy_event), card.count(Call::create_event));
}

TEST_F(EventManagerTest, CallbacksRunInOrderAndMayCallTheManager) {
  std::vector<int> order;
  card.launch(compute);
  for (int i = 0; i < 3; ++i) {
    events.then_execute(compute, [&, i](auto) {
      order.push_back(i);
      events.then_release(copy, counted());
    });
  }
  card.finish(compute);
  events.flush();
  EXPECT_EQ(order, (std::vector{0, 1, 2}));
  EXPECT_EQ(dropped, 3);
}

TEST_F(EventManagerTest, ASlowStreamOrCallbackDelaysNoRelease) {
  std::promise<void> entered;
  std::promise<void> released;
  EventManager background(card, 0, Log());
  const Stream stuck = card.create_stream();
  card.launch(stuck);
  background.then_release(stuck, counted());
  background.then_execute(compute, [&](auto) {
    entered.set_value();
    EXPECT_TRUE(comes_true(released));
    EXPECT_EQ(dropped, 0);
  });
  ASSERT_TRUE(comes_true(entered));
  background.enqueue(background.mark(copy), when_dropped([&] { released.set_value(); }));
  std::promise<void> after;
  background.then_execute(compute, [&](auto) { after.set_value(); });
  EXPECT_TRUE(comes_true(after));
}

TEST_F(EventManagerTest, ARetiredOwnerThatBlocksDelaysNoRelease) {
  std::promise<void> entered;
  std::promise<void> released;
  EventManager background(card, 0, Log());
  background.retire(background.mark(compute), when_dropped([&] {
                      entered.set_value();
                      dropped += comes_true(released) ? 1 : 100;
                    }));
  ASSERT_TRUE(comes_true(entered));
  background.enqueue(background.mark(compute), when_dropped([&] { released.set_value(); }));
  background.flush();
  EXPECT_EQ(dropped, 1);
}

TEST_F(EventManagerTest, ADeviceErrorReachesTheCallback) {
  std::exception_ptr seen;
  events.then_execute(compute, [&](std::exception_ptr error) { seen = std::move(error); });
  card.inject(Call::query, Failure::error);
  events.flush();
  ASSERT_TRUE(seen);
  EXPECT_THROW(std::rethrow_exception(seen), DriverError);
}

TEST_F(EventManagerTest, ACallbackThatThrowsStopsNoOther) {
  events.then_execute(compute, [](auto) { throw Error("thrown by a test"); });
  events.then_execute(compute, [&](auto) { ++dropped; });
  events.flush();
  EXPECT_EQ(dropped, 1);
}

TEST_F(EventManagerTest, ACapturingStreamIsRefused) {
  card.begin_capture(compute);
  EXPECT_TRUE(throws<InvalidArgument>([&] { events.then_execute(compute, {}); }, "capturing"));
  expect_counts(0, 0);
}

TEST_F(EventManagerTest, FlushLeavesNoFinishedReleaseHalfDone) {
  EventManager background(card, 0, Log());
  std::vector<std::jthread> threads;
  threads.reserve(4);
  for (int thread = 0; thread < 4; ++thread) {
    threads.emplace_back([&, stream = card.create_stream()] {
      for (int i = 0; i < 300; ++i) {
        bool done = false;
        background.enqueue(background.mark(stream), when_dropped([&] {
                             std::this_thread::yield();
                             done = true;
                           }));
        background.flush();
        ASSERT_TRUE(done);
      }
    });
  }
}

}  // namespace
}  // namespace keel
