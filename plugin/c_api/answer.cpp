#include "plugin/c_api/answer.h"

#include <c10/util/Exception.h>

#include <cstdlib>
#include <cstring>

namespace keel {

KEEL_API void keel_free_text(char* text) { std::free(text); }

Result answer_with(const std::function<std::string()>& action) {
  try {
    return {Result::kSuccess, strdup(action().c_str())};
  } catch (const InvalidArgument& error) {
    return {Result::kValueError, strdup(error.what())};
  } catch (const OutOfMemory& error) {
    return {Result::kOutOfMemoryError, strdup(error.what())};
  } catch (const c10::OutOfMemoryError& error) {
    return {Result::kOutOfMemoryError, strdup(error.what_without_backtrace())};
  } catch (const CudaError& error) {
    return {Result::kAcceleratorError, strdup(error.what())};
  } catch (const c10::AcceleratorError& error) {
    return {Result::kAcceleratorError, strdup(error.what_without_backtrace())};
  } catch (const c10::Error& error) {
    return {Result::kRuntimeError, strdup(error.what_without_backtrace())};
  } catch (const std::exception& error) {
    return {Result::kRuntimeError, strdup(error.what())};
  }
}

DeviceId existing_device(std::int64_t index) {
  ProcessState::instance().services().platform.check_exists(index);
  return static_cast<DeviceId>(index);
}

}  // namespace keel
