// How typed values cross the C API. torch_keel/_library/codec.py is the other half, and has the
// same table:
//
//   Name        C++                       `number`              `data`
//   None        void
//   bool, int   bool, integers, enums     the value
//   Pointer     any pointer               the address
//   str, bytes  std::string, Bytes        the size              the bytes, not terminated
//   list[T]     std::vector<T>            the count             the items' Values
//   T | None    std::optional<T>          1, or 0 for None      the item's Value
//   {a: T, ...} std::tuple<Field, ...>    the count             the fields' Values
//
// A Value does not say what type it has. Both sides know that from the entry point's signature.
#pragma once

#include <algorithm>
#include <cstdint>
#include <forward_list>
#include <optional>
#include <string>
#include <tuple>
#include <type_traits>
#include <vector>

namespace keel::c_api {

struct Value {
  std::int64_t number = 0;
  const void* data = nullptr;
};

/// Owns what the Values of one result point to.
class ValueStorage {
 public:
  Value store(std::string bytes) { return view(strings_.emplace_front(std::move(bytes))); }
  Value store(std::vector<Value> items) { return view(arrays_.emplace_front(std::move(items))); }

 private:
  template <typename Container>
  static Value view(const Container& stored) {
    return {static_cast<std::int64_t>(stored.size()), stored.data()};
  }

  std::forward_list<std::string> strings_;
  std::forward_list<std::vector<Value>> arrays_;
};

/// Python's `bytes`, where a std::string would be its `str`.
struct Bytes {
  std::string content;
};

/// A string literal as a template argument.
template <std::size_t kSize>
struct FieldName {
  // NOLINTNEXTLINE(google-explicit-constructor)
  constexpr FieldName(const char (&literal)[kSize]) { std::copy_n(literal, kSize, text); }

  char text[kSize]{};
};

template <FieldName kName, typename T>
struct Field {
  T value;
};

/// A std::tuple of these is a record, which Python declares as a NamedTuple. The names are part of
/// the signature: `std::tuple{field<"free">(info.free), field<"total">(info.total)}`.
template <FieldName kName, typename T>
Field<kName, T> field(T value) {
  return {std::move(value)};
}

/// Each has the type's `name`, and `encode` if it can be a result, `decode` if an argument.
template <typename T>
struct Codec;

template <>
struct Codec<void> {
  static std::string name() { return "None"; }
};

template <typename T>
requires std::is_integral_v<T> || std::is_enum_v<T>
struct Codec<T> {
  static std::string name() { return std::is_same_v<T, bool> ? "bool" : "int"; }
  static Value encode(T value, ValueStorage& /*storage*/) {
    return {static_cast<std::int64_t>(value)};
  }
  static T decode(Value value) { return static_cast<T>(value.number); }
};

template <typename T>
struct Codec<T*> {
  static std::string name() { return "Pointer"; }
  static Value encode(T* pointer, ValueStorage& /*storage*/) {
    return {reinterpret_cast<std::intptr_t>(pointer)};
  }
  static T* decode(Value value) { return reinterpret_cast<T*>(value.number); }
};

template <>
struct Codec<std::string> {
  static std::string name() { return "str"; }
  static Value encode(const std::string& text, ValueStorage& storage) {
    return storage.store(text);
  }
  static std::string decode(Value value) {
    return {static_cast<const char*>(value.data), static_cast<std::size_t>(value.number)};
  }
};

template <>
struct Codec<Bytes> {
  static std::string name() { return "bytes"; }
  static Bytes decode(Value value) { return {Codec<std::string>::decode(value)}; }
};

template <typename T>
struct Codec<std::vector<T>> {
  static std::string name() { return "list[" + Codec<T>::name() + ']'; }
  static Value encode(const std::vector<T>& items, ValueStorage& storage) {
    std::vector<Value> values;
    values.reserve(items.size());
    for (const T& item : items) values.push_back(Codec<T>::encode(item, storage));
    return storage.store(std::move(values));
  }
  static std::vector<T> decode(Value value) {
    const auto* const values = static_cast<const Value*>(value.data);
    std::vector<T> items(value.number);
    std::transform(values, values + value.number, items.begin(), Codec<T>::decode);
    return items;
  }
};

template <typename T>
struct Codec<std::optional<T>> {
  static std::string name() { return Codec<T>::name() + " | None"; }
  static Value encode(const std::optional<T>& item, ValueStorage& storage) {
    return item ? storage.store(std::vector{Codec<T>::encode(*item, storage)}) : Value();
  }
};

template <FieldName... kNames, typename... Ts>
struct Codec<std::tuple<Field<kNames, Ts>...>> {
  static std::string name() {
    const std::string fields = ((", " + std::string(kNames.text) + ": " + Codec<Ts>::name()) + ...);
    return '{' + fields.substr(2) + '}';
  }
  static Value encode(const std::tuple<Field<kNames, Ts>...>& record, ValueStorage& storage) {
    return storage.store(std::vector<Value>{
        Codec<Ts>::encode(std::get<Field<kNames, Ts>>(record).value, storage)...});
  }
};

}  // namespace keel::c_api
