#pragma once

#include <gtest/gtest.h>

#include <string>
#include <string_view>

namespace keel {

/// Whether `action` throws an Expected whose message contains `part`.
template <typename Expected, typename Action>
testing::AssertionResult throws(Action action, std::string_view part = "") {
  try {
    action();
  } catch (const Expected& error) {
    if (std::string_view(error.what()).find(part) != std::string_view::npos) {
      return testing::AssertionSuccess();
    }
    return testing::AssertionFailure() << "the message was: " << error.what();
  }
  return testing::AssertionFailure() << "nothing was thrown";
}

}  // namespace keel
