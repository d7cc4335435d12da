#include "ops/cache/plan_cache.h"

#include <array>
#include <atomic>
#include <future>
#include <thread>

#include "ops/cache/captured_plans.h"
#include "tests/support/expectations.h"
#include "tests/support/simulated_test.h"

namespace keel {
namespace {

/// Its memsize is its key's length, and it counts how many of it are alive.
class FakePlan final : public Plan {
 public:
  FakePlan(SimulatedDriver& gpu, const PlanKey& key, std::atomic<int>& alive)
      : gpu_(gpu), memsize_(key.lengths.front()), alive_(alive) {
    ++alive_;
  }
  ~FakePlan() override { --alive_; }

  std::size_t memsize() const override { return memsize_; }
  std::size_t workspace_size() const override { return 0; }
  void launch(const Launch& /*launch*/, Stream stream) override { gpu_.launch(stream); }

 private:
  SimulatedDriver& gpu_;
  std::size_t memsize_;
  std::atomic<int>& alive_;
};

/// As a stream that its maker may destroy.
Stream external(Stream stream) { return {stream.device, stream.id, /*permanent=*/false}; }

class PlanCacheTest : public SimulatedTest {
 protected:
  ~PlanCacheTest() override {
    cache.clear();
    gpu.wait_for_device(0);
    EXPECT_EQ(undestroyed(), 0);
  }

  std::shared_ptr<SharedPlan> get(std::int64_t length) { return cache.get({.lengths = {length}}); }

  int undestroyed() {
    events.flush();
    return alive;
  }

  /// Newest first.
  std::vector<int> cached() const {
    std::vector<int> lengths;
    for (const auto& node : cache.describe().second)
      lengths.push_back(static_cast<int>(node.memsize));
    return lengths;
  }
  static std::string key_of(std::int64_t length) { return to_string(PlanKey{.lengths = {length}}); }
  std::optional<PlanCache::Node> after(const PlanCache::Node& node) const {
    return cache.after(node.first_use, node.last_use);
  }

  std::atomic<int> alive = 0;
  std::function<void()> while_building = [] {};
  PlanCache cache{[this](const PlanKey& key) {
                    while_building();
                    return std::make_shared<SharedPlan>(
                        key, std::make_unique<FakePlan>(gpu, key, alive), gpu, events);
                  },
                  PlanCache::kUnlimited, 1000};
};

TEST_F(PlanCacheTest, StartsEmptyAndReusesAPlan) {
  EXPECT_EQ(cache.status().count, 0);
  EXPECT_EQ(get(10), get(10));
  EXPECT_EQ(cache.status().count, 1);
  EXPECT_EQ(cache.status().hits, 1);
  EXPECT_EQ(cache.status().misses, 1);
}

TEST_F(PlanCacheTest, TheLeastRecentlyUsedGoesAtTheCountLimit) {
  cache.set_count_limit(2);
  for (const int length : {1, 2, 1, 3}) get(length);
  EXPECT_EQ(cached(), (std::vector{3, 1}));
  EXPECT_EQ(cache.status().evictions, 1);
  EXPECT_EQ(undestroyed(), 2);
}

TEST_F(PlanCacheTest, OldPlansGoUntilTheNewOneFitsAndAnExactFitFits) {
  for (const int length : {100, 300, 600}) get(length);
  EXPECT_EQ(cache.status().bytes, 1000);
  get(350);
  EXPECT_EQ(cached(), (std::vector{350, 600}));
  EXPECT_EQ(cache.status().bytes, 950);
}

TEST_F(PlanCacheTest, AnOversizePlanRunsUncachedUnlessTheLimitIsStrict) {
  get(10);
  EXPECT_EQ(get(2000)->memsize(), 2000);
  cache.set_byte_limit(1000, /*strict=*/true);
  EXPECT_TRUE(throws<Error>([&] { get(2000); }, "memsize is too large"));
  EXPECT_EQ(cached(), std::vector{10});
  cache.set_byte_limit(2000, /*strict=*/true);
  get(2000);
  EXPECT_EQ(cached(), std::vector{2000});
}

TEST_F(PlanCacheTest, LoweringALimitEvictsAtOnceAndZeroTurnsCachingOff) {
  for (const int length : {1, 2, 3, 4}) get(length);
  cache.set_count_limit(3);
  cache.set_byte_limit(7, /*strict=*/true);
  EXPECT_EQ(cached(), (std::vector{4, 3}));
  cache.set_byte_limit(0, /*strict=*/true);
  EXPECT_NE(get(5), get(5));
  EXPECT_EQ(undestroyed(), 0);
}

TEST_F(PlanCacheTest, ALimitBelowMinusOneIsRefused) {
  EXPECT_THROW(cache.set_count_limit(-2), InvalidArgument);
  EXPECT_THROW(cache.set_byte_limit(-2, /*strict=*/true), InvalidArgument);
  EXPECT_EQ(cache.status().count_limit, PlanCache::kUnlimited);
  EXPECT_EQ(cache.status().byte_limit, 1000);
}

TEST_F(PlanCacheTest, AHitMovesAPlanToTheFrontAndIterationIsLive) {
  get(10);
  get(20);
  PlanCache::Node node = cache.newest().value();
  EXPECT_FALSE(after(after(node).value()));
  EXPECT_TRUE(cache.contains(key_of(10)));
  EXPECT_EQ(cached(), (std::vector{20, 10}));
  for (int i = 0; i < 100; ++i) {
    ASSERT_EQ(cache.find(node.key).value().memsize, i % 2 == 0 ? 20 : 10);
    ASSERT_EQ(cached().front(), node.memsize);
    node = after(node).value();
  }
  EXPECT_EQ(cache.status().hits, 100);
}

TEST_F(PlanCacheTest, IterationGoesOnFromWhereAnEvictedPlanWas) {
  for (const int length : {10, 20, 30}) get(length);
  const PlanCache::Node middle = after(cache.newest().value()).value();
  EXPECT_TRUE(cache.erase(middle.key));
  get(20);
  EXPECT_EQ(after(middle).value().memsize, 10);
  EXPECT_NE(cache.newest().value().first_use, middle.first_use);
  cache.clear();
  EXPECT_FALSE(after(middle));
}

TEST_F(PlanCacheTest, ErasingRemovesAPlanAndItsBytesAndAnUnknownKeyNothing) {
  get(10);
  get(20);
  EXPECT_EQ(cache.status().bytes, 30);
  EXPECT_TRUE(cache.erase(key_of(10)));
  EXPECT_FALSE(cache.erase(key_of(10)));
  EXPECT_FALSE(cache.find(key_of(10)));
  EXPECT_EQ(cache.status().bytes, 20);
  EXPECT_EQ(undestroyed(), 1);
}

TEST_F(PlanCacheTest, PlansOfOneAndSeveralDimensionsShareTheCache) {
  get(10);
  cache.get({.lengths = {10, 4}});
  EXPECT_EQ(cache.newest().value().dimensions, 2);
  EXPECT_EQ(cache.status().count, 2);
}

TEST_F(PlanCacheTest, BuildsOutsideItsLockAndKeepsTheFirstOfTwoBuilds) {
  std::shared_ptr<SharedPlan> first;
  bool entered = false;
  while_building = [&] {
    if (!std::exchange(entered, true)) first = get(10);
  };
  const auto second = get(10);
  EXPECT_EQ(second, first);
  EXPECT_EQ(undestroyed(), 1);
}

TEST_F(PlanCacheTest, AnEvictedPlanLivesUntilItsWorkOnEveryStreamHasFinished) {
  get(10)->launch({}, compute);
  gpu.finish(compute);
  get(10)->launch({}, compute);
  get(10)->launch({}, external(copy));
  gpu.destroy_stream(copy);
  cache.clear();
  gpu.finish(copy);
  EXPECT_EQ(undestroyed(), 1);
  gpu.finish(compute);
  EXPECT_EQ(undestroyed(), 0);
}

TEST_F(PlanCacheTest, LaunchesOnAPermanentStreamRecordNoEvent) {
  for (int i = 0; i < 3; ++i) get(10)->launch({}, compute);
  EXPECT_EQ(gpu.count(Call::record), 0);
}

TEST_F(PlanCacheTest, APlanEvictedWhileItsStreamCapturesOutlivesItsEarlierWork) {
  get(10)->launch({}, compute);
  gpu.begin_capture(compute);
  cache.clear();
  EXPECT_EQ(undestroyed(), 1);
  gpu.end_capture(compute);
  EXPECT_EQ(undestroyed(), 1);
  gpu.finish(compute);
  EXPECT_EQ(undestroyed(), 0);
}

TEST_F(PlanCacheTest, APlanOutlivesItsWorkOnTheDefaultStreamOfAnotherContext) {
  for (const bool runs_in_green_context : {false, true}) {
    gpu.use_green_context(0, runs_in_green_context);
    get(10)->launch({}, Stream());
    gpu.use_green_context(0, !runs_in_green_context);
    cache.clear();
    EXPECT_EQ(undestroyed(), 1);
    gpu.use_green_context(0, false);
    gpu.wait_for_device(0);
    EXPECT_EQ(undestroyed(), 0);
  }
}

TEST_F(PlanCacheTest, EveryWayOfRemovingAPlanIsFollowedByAChanceToDestroyIt) {
  PlanCache watched(
      [this](const PlanKey& key) {
        return std::make_shared<SharedPlan>(key, std::make_unique<FakePlan>(gpu, key, alive), gpu,
                                            events);
      },
      1, 1000, [this] { events.reclaim_retired(); });
  const std::array<std::function<void()>, 5> removals{
      [&] { watched.clear(); }, [&] { watched.erase(key_of(10)); },
      [&] { watched.get({.lengths = {20}}); }, [&] { watched.set_byte_limit(5, false); },
      [&] { watched.set_count_limit(0); }};
  for (const auto& remove : removals) {
    watched.set_byte_limit(1000, false);
    watched.get({.lengths = {10}});
    remove();
    EXPECT_FALSE(watched.contains(key_of(10)));
    EXPECT_EQ(alive, watched.status().count);
  }
  watched.get({.lengths = {10}});
  EXPECT_EQ(alive, 0) << "a plan that ran uncached";
}

TEST_F(PlanCacheTest, NeitherEvictingNorPollingDestroysAPlan) {
  get(10)->launch({}, compute);
  get(20);
  gpu.finish(compute);
  cache.clear();
  events.poll();
  EXPECT_EQ(alive, 2);
  EXPECT_EQ(undestroyed(), 0);
}

TEST_F(PlanCacheTest, ACapturedPlanLivesAsLongAsItsGraph) {
  std::shared_ptr<void> graph;
  CapturedPlans captured([&](Stream, std::shared_ptr<void> plan) {
    graph = std::move(plan);
    return true;
  });
  EXPECT_FALSE(get(10)->launch({}, copy));
  gpu.finish(copy);
  gpu.begin_capture(compute);
  EXPECT_TRUE(get(10)->launch({}, compute));
  captured.keep(get(10), compute);
  cache.clear();
  gpu.end_capture(compute);
  EXPECT_EQ(undestroyed(), 1);
  graph = nullptr;
  EXPECT_EQ(undestroyed(), 0);
}

TEST_F(PlanCacheTest, APlanOfAGraphWhoseEndIsUnknownIsKeptAndFoundAgain) {
  CapturedPlans captured([](Stream, const std::shared_ptr<void>&) { return false; });
  captured.keep(get(10), compute);
  captured.keep(get(10), compute);
  cache.clear();
  EXPECT_EQ(undestroyed(), 1);
  EXPECT_EQ(captured.find({.lengths = {10}}).use_count(), 2);
  EXPECT_EQ(captured.find({.lengths = {20}}), nullptr);
}

TEST_F(PlanCacheTest, FinishedStreamsDoNotKeepTheirEvents) {
  for (int i = 0; i < 100; ++i) {
    const Stream stream = external(gpu.create_stream());
    get(10)->launch({}, stream);
    gpu.finish(stream);
  }
  EXPECT_EQ(gpu.count(Call::create_event), 1);
}

TEST_F(PlanCacheTest, NoLaunchWaitsForTheCompilerWhileAnotherThreadDoes) {
  struct Compiling final : Plan {
    std::size_t memsize() const override { return 1; }
    std::size_t workspace_size() const override { return 0; }
    std::function<void()> compilation() override { return compile; }
    void launch(const Launch& /*launch*/, Stream /*stream*/) override {}

    std::function<void()> compile;
  };
  auto owned = std::make_unique<Compiling>();
  Compiling& inner = *owned;
  SharedPlan plan({}, std::move(owned), gpu, events);
  std::future<bool> launched;
  inner.compile = [&] {
    launched = std::async(std::launch::async, [&] { return plan.launch({}, compute); });
    EXPECT_EQ(launched.wait_for(std::chrono::seconds(20)), std::future_status::ready);
  };
  plan.specialize();
  EXPECT_TRUE(launched.valid());
}

TEST_F(PlanCacheTest, ThreadsMayEvictEachOthersPlans) {
  cache.set_count_limit(2);
  {
    std::vector<std::jthread> threads;
    threads.reserve(4);
    for (int thread = 0; thread < 4; ++thread) {
      threads.emplace_back([&, thread, stream = gpu.create_stream()] {
        for (int i = 0; i < 500; ++i) {
          get(1 + (i + thread) % 5)->launch({}, stream);
          if (i % 8 == 0) gpu.finish(stream);
        }
      });
    }
  }
  EXPECT_EQ(cache.status().hits + cache.status().misses, 2000);
  EXPECT_EQ(cache.status().count, 2);
}

}  // namespace
}  // namespace keel
