#include "ops/jit/compile_queue.h"

#include <gtest/gtest.h>

#include <future>
#include <stdexcept>
#include <string>

namespace keel {
namespace {

using namespace std::chrono_literals;

/// Its one thread is held in a first job until `release`.
class CompileQueueTest : public testing::Test {
 protected:
  CompileQueueTest() {
    queue.submit(blocker_);
    started_.get_future().wait();
  }

  std::shared_ptr<CompileJob> submit(char name) {
    auto job = std::make_shared<CompileJob>([this, name] { ran += name; });
    queue.submit(job);
    return job;
  }
  void release() { released_.set_value(); }

  std::string ran;

 private:
  std::promise<void> started_;
  std::promise<void> released_;
  const std::shared_ptr<CompileJob> blocker_ = std::make_shared<CompileJob>([this] {
    started_.set_value();
    released_.get_future().wait();
  });

 protected:
  CompileQueue queue{1};
};

TEST_F(CompileQueueTest, TheNewestJobGoesFirstAndADroppedOneNever) {
  const auto first = submit('a');
  submit('b');
  const auto last = submit('c');
  release();
  queue.stop(1h);
  EXPECT_EQ(ran, "ca");
}

TEST_F(CompileQueueTest, AJobThatItsOwnerHasRunIsNotRunAgain) {
  const auto job = submit('a');
  EXPECT_FALSE(job->is_done());
  job->run();
  EXPECT_TRUE(job->is_done());
  release();
  queue.stop(1h);
  EXPECT_EQ(ran, "a");
}

TEST_F(CompileQueueTest, OnlyTheNewestJobsOutlastAStop) {
  std::vector jobs{submit('a')};
  for (int i = 0; i < CompileQueue::kLastJobs; ++i) jobs.push_back(submit('b'));
  const std::jthread once_stopping([this] {
    std::this_thread::sleep_for(1s);
    release();
  });
  queue.stop(1h);
  EXPECT_EQ(ran, std::string(CompileQueue::kLastJobs, 'b'));
}

TEST_F(CompileQueueTest, NoJobIsTakenOnceItHasStopped) {
  release();
  queue.stop(0ms);
  const auto late = submit('a');
  queue.stop(1h);
  EXPECT_FALSE(late->is_done());
}

TEST(CompileJobTest, WhatTheWorkThrowsReachesTheOwner) {
  CompileJob job([] { throw std::runtime_error("no compiler"); });
  job.run();
  EXPECT_TRUE(job.is_done());
  EXPECT_THROW(job.check(), std::runtime_error);
}

}  // namespace
}  // namespace keel
