// The C API of torch_keel.events. Python keeps the objects, and is told when their tickets are due.
#include <c10/core/Stream.h>

#include "plugin/c_api/answer.h"

namespace keel {
namespace {

Mailbox& mailbox(std::int64_t of_releases) {
  Services& services = ProcessState::instance().services();
  return of_releases != 0 ? services.python_releases : services.python_callbacks;
}

Stream stream_of(std::int64_t device, std::int64_t id) {
  const c10::Device gpu(c10::DeviceType::CUDA,
                        static_cast<c10::DeviceIndex>(existing_device(device)));
  return ProcessState::instance().services().torch_cuda().from_torch(
      c10::Stream(c10::Stream::UNSAFE, gpu, id));
}

std::string message_of(const std::exception_ptr& failure) {
  try {
    if (failure) std::rethrow_exception(failure);
  } catch (const std::exception& error) {
    return error.what();
  }
  return "";
}

}  // namespace

KEEL_API Result keel_events_after(std::int64_t device, std::int64_t stream_id,
                                  std::int64_t ticket) {
  return answer([&] {
    const Stream stream = stream_of(device, stream_id);
    ProcessState::instance()
        .device(stream.device)
        .events.then_execute(stream,
                             [ticket, &due = mailbox(0)](const std::exception_ptr& failure) {
                               due.post({ticket, message_of(failure)});
                             });
  });
}

/// Says whether the ticket is due already.
KEEL_API Result keel_events_keep_alive(std::int64_t device, std::int64_t stream_id,
                                       std::int64_t ticket) {
  return answer([&] {
    const Stream stream = stream_of(device, stream_id);
    EventManager::Owner owner(&mailbox(1), [ticket](Mailbox* due) { due->post({ticket, ""}); });
    const std::weak_ptr<void> watched = owner;
    ProcessState::instance().device(stream.device).events.then_release(stream, std::move(owner));
    return watched.expired() ? "true" : "false";
  });
}

/// Waits, and gives a line for each ticket: its number, a space, and any error.
KEEL_API Result keel_events_take(std::int64_t of_releases) {
  return answer([&] {
    std::string text;
    for (const auto& [ticket, error] : mailbox(of_releases).take()) {
      text.append(std::to_string(ticket)).append(" ").append(error).append("\n");
    }
    return text;
  });
}

KEEL_API Result keel_events_close(std::int64_t of_releases) {
  return answer([&] { mailbox(of_releases).close(); });
}

KEEL_API Result keel_events_stats() {
  return answer([] {
    const EventManager::Counts counts = ProcessState::instance().event_counts();
    return concat(R"({"queued":)", counts.queued, R"(,"free":)", counts.free, R"(,"created":)",
                  counts.created, '}');
  });
}

}  // namespace keel
