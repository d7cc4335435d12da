// The exceptions that Keel throws. The plugin turns them into PyTorch's and Python's.
#pragma once

#include <locale>
#include <sstream>
#include <stdexcept>
#include <string>

namespace keel {

/// Joins its arguments as a stream would print them, whatever locale the program has set.
template <typename... Parts>
std::string concat(const Parts&... parts) {
  std::ostringstream text;
  text.imbue(std::locale::classic());
  (text << ... << parts);
  return text.str();
}

class Error : public std::runtime_error {
 public:
  template <typename... Parts>
  explicit Error(const Parts&... parts) : std::runtime_error(concat(parts...)) {}
};

/// A setting or an argument is wrong. Nothing was changed.
class InvalidArgument : public Error {
  using Error::Error;
};

/// The GPU has no room. Whatever threw this is still usable.
class OutOfMemory : public Error {
  using Error::Error;
};

/// CUDA or one of its libraries failed, for a reason other than a full GPU.
class DriverError : public Error {
  using Error::Error;
};

/// One for which CUDA gave an error code.
class CudaError : public DriverError {
 public:
  CudaError(int code, const std::string& message) : DriverError(message), code_(code) {}

  int code() const { return code_; }

 private:
  int code_;
};

}  // namespace keel
