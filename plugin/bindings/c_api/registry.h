// The private C API, which torch_keel calls through ctypes. It changes together with the package.
//
// To add an entry point, call `def` in the file of its Python module, and declare the function in
// torch_keel/_library/api.py. The import of torch_keel fails if the two signatures differ.
#pragma once

#include <functional>
#include <string>
#include <utility>
#include <vector>

#include "plugin/bindings/c_api/value.h"
#include "plugin/state/process_state.h"

namespace keel::c_api {

struct EntryPoint {
  /// Such as "device_memory(device): (int) -> {free: int, total: int}".
  std::string signature;
  std::function<Value(const Value* arguments, ValueStorage& storage)> invoke;
};

class Registry {
 public:
  /// @param declaration The name, and the names of the parameters: "device_memory(device)".
  /// @param function A function, or a lambda that captures nothing. It runs without the GIL, and
  ///   may throw. The types in the signature are deduced from it.
  template <typename Function>
  void def(const char* declaration, Function function) {
    add(declaration, +function);
  }

  const std::vector<EntryPoint>& entry_points() const { return entry_points_; }

 private:
  template <typename T>
  using CodecOf = Codec<std::remove_cvref_t<T>>;

  template <typename Result, typename... Parameters>
  void add(const char* declaration, Result (*function)(Parameters...)) {
    const auto invoke = [function](const Value* arguments, ValueStorage& storage) {
      return call(function, arguments, storage, std::index_sequence_for<Parameters...>());
    };
    entry_points_.push_back(
        {format_signature(declaration, {CodecOf<Parameters>::name()...}, Codec<Result>::name()),
         invoke});
  }

  template <typename Result, typename... Parameters, std::size_t... kIndices>
  static Value call(Result (*function)(Parameters...), [[maybe_unused]] const Value* arguments,
                    ValueStorage& storage, std::index_sequence<kIndices...> /*indices*/) {
    if constexpr (std::is_void_v<Result>) {
      function(CodecOf<Parameters>::decode(arguments[kIndices])...);
      return {};
    } else {
      return Codec<Result>::encode(function(CodecOf<Parameters>::decode(arguments[kIndices])...),
                                   storage);
    }
  }

  static std::string format_signature(const char* declaration,
                                      const std::vector<std::string>& parameter_types,
                                      const std::string& result_type);

  std::vector<EntryPoint> entry_points_;
};

// Each is in the file of its name.
void define_package(Registry& api);
void define_devices(Registry& api);
void define_events(Registry& api);
void define_fft(Registry& api);
void define_memory(Registry& api);
void define_plan_cache(Registry& api);
void define_replay(Registry& api);

/// @throws as ProcessState::services does.
inline Services& services() { return ProcessState::instance().services(); }

/// Checks an index from Python before narrowing it, since it could wrap around to a valid one.
/// @throws InvalidArgument if there is no such device.
inline DeviceId checked_device(std::int64_t index) {
  services().platform.check_exists(index);
  return static_cast<DeviceId>(index);
}

/// `convert` of each item.
template <typename Items, typename Convert>
auto map_to_vector(const Items& items, const Convert& convert) {
  std::vector<decltype(convert(*items.begin()))> results;
  results.reserve(items.size());
  for (const auto& item : items) results.push_back(convert(item));
  return results;
}

}  // namespace keel::c_api
