#include "plugin/c_api/answer.h"

#include <c10/util/Exception.h>

namespace keel {
namespace {

thread_local std::string last_text;

Result fail(Result result, const char* message) {
  last_text = message;
  return result;
}

}  // namespace

KEEL_API const char* keel_last_text() { return last_text.c_str(); }

Result answer_with(const std::function<std::string()>& action) {
  try {
    last_text = action();
    return kSuccess;
  } catch (const InvalidArgument& error) {
    return fail(kValueError, error.what());
  } catch (const OutOfMemory& error) {
    return fail(kOutOfMemoryError, error.what());
  } catch (const c10::OutOfMemoryError& error) {
    return fail(kOutOfMemoryError, error.what_without_backtrace());
  } catch (const c10::Error& error) {
    return fail(kRuntimeError, error.what_without_backtrace());
  } catch (const std::exception& error) {
    return fail(kRuntimeError, error.what());
  }
}

DeviceId existing_device(std::int64_t index) {
  Runtime::instance().services().platform.check_exists(index);
  return static_cast<DeviceId>(index);
}

}  // namespace keel
