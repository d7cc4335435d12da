// Passes file descriptors between processes of one user, over a Unix socket. Unlike pidfd_getfd,
// that needs no privilege. The socket has an abstract name, so it leaves no file behind.
#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <thread>

#include "runtime/descriptor.h"

namespace keel {

/// Answers each request with a series of descriptors, on a thread of its own.
class DescriptorServer {
 public:
  /// The descriptor at `index` of the answer, or none where the answer ends. If it throws, the
  /// client gets the message.
  using Source = std::function<Descriptor(std::string_view request, std::size_t index)>;

  DescriptorServer(const std::string& name, Source source);
  /// Lets an answer that is under way end.
  ~DescriptorServer();

 private:
  void serve();
  void answer(const Descriptor& client);

  const Source source_;
  Descriptor socket_;
  std::thread thread_;
};

/// Gives `take` each descriptor of the answer. Only one is open at a time, however many there are.
void request_descriptors(const std::string& server, std::string_view request,
                         const std::function<void(const Descriptor&)>& take);

}  // namespace keel
