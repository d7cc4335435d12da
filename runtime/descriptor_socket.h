// Passes file descriptors between processes of one user, over a Unix socket. Unlike pidfd_getfd,
// that needs no privilege. The socket has an abstract name, so it leaves no file behind.
#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <map>
#include <mutex>
#include <string>
#include <string_view>
#include <thread>

#include "runtime/close_on_fork.h"

namespace keel {

/// Answers each request with a series of descriptors, and takes notices, on a thread of its own.
class DescriptorServer {
 public:
  enum class Client : std::uint64_t {};

  /// They are called one at a time.
  struct Handlers {
    /// The descriptor at `index` of the answer, or none where the answer ends. If it throws, the
    /// client gets the message.
    std::function<Descriptor(std::string_view request, std::size_t index)> answer;
    std::function<void(Client, std::string_view)> on_notice = [](Client, std::string_view) {};
    /// A client that sent notices has closed its connection, exited or crashed.
    std::function<void(Client)> on_disconnect = [](Client) {};
  };

  DescriptorServer(const std::string& name, CloseOnFork& close_on_fork, Handlers handlers);
  /// Lets an answer that is under way end.
  ~DescriptorServer();

  /// Handles all that clients have sent so far, and then calls `action` while handling nothing.
  void while_caught_up(const std::function<void()>& action);

 private:
  struct Connection {
    CloseOnFork::Kept socket;
    bool sent_notices = false;
  };

  void run();
  bool process_events();
  bool accept_client();
  void serve(Client client);
  void answer(const Descriptor& socket, std::string_view request);

  CloseOnFork& close_on_fork_;
  const Handlers handlers_;
  const CloseOnFork::Kept listener_;
  const Descriptor epoll_;
  const Descriptor stop_signal_;
  std::mutex mutex_;
  std::map<Client, Connection> connections_;
  std::uint64_t clients_accepted_ = 0;
  std::thread thread_;
};

/// Gives `take` each descriptor of the answer. Only one is open at a time, however many there are.
void request_descriptors(const std::string& server, std::string_view request,
                         const std::function<void(const Descriptor&)>& take);

/// A persistent connection that carries notices to a DescriptorServer. Any thread may send.
class NoticeSender {
 public:
  NoticeSender(const std::string& server, CloseOnFork& close_on_fork);

  /// Waits for no reply. Once the server has gone or stopped reading, notices are dropped.
  void send(std::string_view notice);
  bool is_broken() const { return is_broken_; }

 private:
  const CloseOnFork::Kept socket_;
  std::atomic<bool> is_broken_ = false;
};

}  // namespace keel
