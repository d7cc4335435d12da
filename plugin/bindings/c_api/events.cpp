// The entry points of torch_keel.events. Python keeps the callbacks and the tensors, each under a
// ticket, and takes the tickets from a Mailbox once their work has finished.
#include <c10/core/Stream.h>

#include "plugin/bindings/c_api/registry.h"

namespace keel::c_api {
namespace {

Stream to_stream(std::int64_t device, std::int64_t stream_id) {
  const c10::Device gpu(c10::DeviceType::CUDA,
                        static_cast<c10::DeviceIndex>(checked_device(device)));
  return services().torch_cuda().from_torch(c10::Stream(c10::Stream::UNSAFE, gpu, stream_id));
}

EventManager& events_of(Stream stream) {
  return ProcessState::instance().device(stream.device).events;
}

std::string message_of(const std::exception_ptr& failure) {
  try {
    if (failure) std::rethrow_exception(failure);
  } catch (const std::exception& error) {
    return error.what();
  }
  return "";
}

auto take_notices(Mailbox& mailbox) {
  return map_to_vector(mailbox.take(), [](const Mailbox::Notice& notice) {
    return std::tuple{field<"ticket">(notice.ticket), field<"error">(notice.error)};
  });
}

void post_after(std::int64_t device, std::int64_t stream_id, std::int64_t ticket) {
  const Stream stream = to_stream(device, stream_id);
  events_of(stream).then_execute(
      stream, [ticket, &mailbox = services().python_callbacks](const std::exception_ptr& failure) {
        mailbox.post({ticket, message_of(failure)});
      });
}

/// Returns whether the ticket has been posted already.
bool post_on_release(std::int64_t device, std::int64_t stream_id, std::int64_t ticket) {
  const Stream stream = to_stream(device, stream_id);
  EventManager::Owner owner(&services().python_releases, [ticket](Mailbox* mailbox) {
    mailbox->post({ticket, ""});
  });
  const std::weak_ptr<void> observer = owner;
  events_of(stream).then_release(stream, std::move(owner));
  return observer.expired();
}

}  // namespace

void define_events(Registry& api) {
  api.def("events_after(device, stream_id, ticket)", post_after);
  api.def("events_take_callbacks()", [] { return take_notices(services().python_callbacks); });
  api.def("events_close_callbacks()", [] { services().python_callbacks.close(); });

  api.def("events_keep_alive(device, stream_id, ticket)", post_on_release);
  api.def("events_take_releases()", [] { return take_notices(services().python_releases); });
  api.def("events_close_releases()", [] { services().python_releases.close(); });

  api.def("events_stats()", [] {
    const EventManager::Counts counts = ProcessState::instance().event_counts();
    return std::tuple{field<"queued">(counts.queued), field<"free">(counts.free),
                      field<"created">(counts.created)};
  });
}

}  // namespace keel::c_api
