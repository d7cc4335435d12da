#pragma once

#include <utility>
#include <variant>

namespace keel {

/// A planner's refusal. The caller then computes the result some other way.
struct Unsupported {
  const char* reason;  ///< In words that follow "because".
};

/// What a planner returns: a value, or why there is none.
template <typename Value>
class Planned {
 public:
  // NOLINTBEGIN(google-explicit-constructor)
  Planned(Value&& value) : result_(std::move(value)) {}
  Planned(Unsupported unsupported) : result_(unsupported) {}
  // NOLINTEND(google-explicit-constructor)

  explicit operator bool() const { return std::holds_alternative<Value>(result_); }

  // These throw std::bad_variant_access if the result is of the other sort.
  Value& operator*() { return std::get<Value>(result_); }
  const Value& operator*() const { return std::get<Value>(result_); }
  Value* operator->() { return &**this; }
  const Value* operator->() const { return &**this; }
  Unsupported unsupported() const { return std::get<Unsupported>(result_); }

 private:
  std::variant<Value, Unsupported> result_;
};

}  // namespace keel
