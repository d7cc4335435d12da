#pragma once

#include <gtest/gtest.h>

#include <cstdlib>

namespace keel {

/// For a fixture's SetUp. Under `make test-gpu` the test fails instead.
inline void skip_without_gpu() {
  const char* required = std::getenv("REQUIRE_GPU");
  ASSERT_FALSE(required != nullptr && *required == '1') << "REQUIRE_GPU forbids skipping";
  GTEST_SKIP() << "needs a CUDA device";
}

}  // namespace keel
