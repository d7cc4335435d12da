#include "ops/common/divisor.cuh"

#include <gtest/gtest.h>

#include <random>

namespace keel {
namespace {

TEST(DivisorTest, GivesTheQuotientAndRemainderOfAnyTwoNumbers) {
  std::mt19937 random(3);
  const auto any_size = [&] { return static_cast<unsigned>(random() >> random() % 32); };
  std::vector<unsigned> values{~0U};
  for (int shift = 0; shift < 32; ++shift) {
    const unsigned power = 1U << shift;
    values.insert(values.end(), {power, power + 1, 2 * power - 1});
  }
  while (values.size() < 20'000) values.push_back(std::max(any_size(), 1U));

  for (const unsigned value : values) {
    const Divisor divisor(value);
    const unsigned last_multiple = ~0U / value * value;
    for (const unsigned number :
         {0U, value - 1, value, last_multiple - 1, last_multiple, ~0U, any_size()}) {
      ASSERT_EQ(number / divisor, number / value) << number << " / " << value;
      ASSERT_EQ(number % divisor, number % value) << number << " % " << value;
    }
  }
}

TEST(DivisorTest, IsOneByDefault) {
  EXPECT_EQ(~0U / Divisor(), ~0U);
  EXPECT_EQ(Divisor().value(), 1);
}

}  // namespace
}  // namespace keel
