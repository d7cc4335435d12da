#include "runtime/descriptor_socket.h"

#include <poll.h>
#include <pthread.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <array>
#include <chrono>
#include <cstring>
#include <span>
#include <system_error>

#include "runtime/errors.h"

namespace keel {
namespace {

/// A stopped client must not keep the server from others, or from exiting.
constexpr timeval kServerTimeout{10, 0};
constexpr timeval kClientTimeout{60, 0};

/// The first character of a client's message.
constexpr char kRequest = '?';
constexpr char kNotice = '!';
/// What epoll reports for the listening socket. Clients are numbered from 1.
constexpr DescriptorServer::Client kListener{0};

/// One with neither part means that the other side has finished.
struct Message {
  std::string text;
  Descriptor descriptor;
};

template <typename Call>
auto checked(const char* what, Call call) {
  const auto result = TEMP_FAILURE_RETRY(call());
  if (result < 0) throw Error(what, " failed: ", std::generic_category().message(errno));
  return result;
}

Descriptor open_socket(int flags) {
  return Descriptor(static_cast<int>(checked(
      "socket", [&] { return socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | flags, 0); })));
}

/// `call` is bind or connect.
template <typename Call>
void attach(const char* what, Call call, const Descriptor& socket, const std::string& name) {
  sockaddr_un address{AF_UNIX, {}};
  name.copy(address.sun_path + 1, sizeof address.sun_path - 1);
  checked(what, [&] {
    return call(socket.number(), reinterpret_cast<const sockaddr*>(&address), sizeof address);
  });
}

void set_timeout(const Descriptor& socket, timeval timeout) {
  for (const int option : {SO_RCVTIMEO, SO_SNDTIMEO}) {
    checked("setsockopt", [&] {
      return setsockopt(socket.number(), SOL_SOCKET, option, &timeout, sizeof timeout);
    });
  }
}

void require_same_user(const Descriptor& socket) {
  ucred peer{};
  socklen_t size = sizeof peer;
  checked("getsockopt",
          [&] { return getsockopt(socket.number(), SOL_SOCKET, SO_PEERCRED, &peer, &size); });
  if (peer.uid != geteuid()) throw Error("the two processes belong to different users");
}

/// A message header with room for one descriptor. It points into itself.
struct Envelope {
  Envelope(char* text, std::size_t size) : part{text, size} {
    header.msg_iov = &part;
    header.msg_iovlen = 1;
    header.msg_control = control.data();
    header.msg_controllen = control.size();
  }

  iovec part;
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(int))> control{};
  msghdr header{};
};

void send_message(const Descriptor& socket, Message message) {
  Envelope envelope(message.text.data(), message.text.size());
  if (message.descriptor) {
    cmsghdr* control = CMSG_FIRSTHDR(&envelope.header);
    *control = {CMSG_LEN(sizeof(int)), SOL_SOCKET, SCM_RIGHTS};
    const int number = message.descriptor.number();
    std::memcpy(CMSG_DATA(control), &number, sizeof number);
  } else {
    envelope.header.msg_controllen = 0;
  }
  checked("sendmsg", [&] { return sendmsg(socket.number(), &envelope.header, MSG_NOSIGNAL); });
}

Message receive(const Descriptor& socket) {
  Message message{std::string(512, '\0'), {}};
  Envelope envelope(message.text.data(), message.text.size());
  message.text.resize(checked(
      "recvmsg", [&] { return recvmsg(socket.number(), &envelope.header, MSG_CMSG_CLOEXEC); }));
  if (const cmsghdr* control = CMSG_FIRSTHDR(&envelope.header)) {
    int number = -1;
    std::memcpy(&number, CMSG_DATA(control), sizeof number);
    message.descriptor = Descriptor(number);
  }
  if ((envelope.header.msg_flags & MSG_CTRUNC) != 0) throw Error("too many files are open");
  return message;
}

Descriptor connect_to(const std::string& server) {
  Descriptor socket = open_socket(0);
  set_timeout(socket, kClientTimeout);
  attach("connect", connect, socket, server);
  require_same_user(socket);
  return socket;
}

void watch(const Descriptor& epoll, const Descriptor& socket, DescriptorServer::Client client) {
  epoll_event event{EPOLLIN, {.u64 = static_cast<std::uint64_t>(client)}};
  checked("epoll_ctl",
          [&] { return epoll_ctl(epoll.number(), EPOLL_CTL_ADD, socket.number(), &event); });
}

}  // namespace

DescriptorServer::DescriptorServer(const std::string& name, CloseOnFork& close_on_fork,
                                   Handlers handlers)
    : close_on_fork_(close_on_fork),
      handlers_(std::move(handlers)),
      listener_(close_on_fork.keep(open_socket(SOCK_NONBLOCK))),
      epoll_(
          static_cast<int>(checked("epoll_create1", [] { return epoll_create1(EPOLL_CLOEXEC); }))),
      stop_signal_(static_cast<int>(checked("eventfd", [] { return eventfd(0, EFD_CLOEXEC); }))) {
  attach("bind", bind, *listener_, name);
  checked("listen", [&] { return listen(listener_->number(), SOMAXCONN); });
  watch(epoll_, *listener_, kListener);
  thread_ = std::thread([this] { run(); });
}

DescriptorServer::~DescriptorServer() {
  eventfd_write(stop_signal_.number(), 1);
  thread_.join();
}

void DescriptorServer::while_caught_up(const std::function<void()>& action) {
  const std::lock_guard lock(mutex_);
  // Nothing may be concluded from the notices while some cannot be read.
  if (!process_events())
    throw Error("Too many files are open to accept another process's connection.");
  action();
}

void DescriptorServer::run() {
  pthread_setname_np(pthread_self(), "keel-share");
  while (true) {
    std::array<pollfd, 2> awaited{
        {{stop_signal_.number(), POLLIN, 0}, {epoll_.number(), POLLIN, 0}}};
    poll(awaited.data(), awaited.size(), -1);
    if (awaited.front().revents != 0) return;
    std::unique_lock lock(mutex_);
    if (process_events()) continue;
    lock.unlock();
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
}

/// False if a client is waiting and cannot be accepted.
bool DescriptorServer::process_events() {
  while (true) {
    std::array<epoll_event, 64> events{};
    const auto count =
        TEMP_FAILURE_RETRY(epoll_wait(epoll_.number(), events.data(), events.size(), 0));
    if (count <= 0) return true;
    bool is_stuck = false;
    for (const epoll_event& event : std::span(events).first(count)) {
      const Client client{event.data.u64};
      if (client == kListener) {
        is_stuck = !accept_client();
      } else {
        serve(client);
      }
    }
    if (is_stuck && count == 1) return false;
  }
}

bool DescriptorServer::accept_client() {
  Descriptor socket(accept4(listener_->number(), nullptr, nullptr, SOCK_CLOEXEC));
  if (!socket) return errno == EAGAIN || errno == ECONNABORTED || errno == EINTR;
  try {
    require_same_user(socket);
    set_timeout(socket, kServerTimeout);
    const Client client{++clients_accepted_};
    watch(epoll_, socket, client);
    connections_[client].socket = close_on_fork_.keep(std::move(socket));
  } catch (const Error&) {
    // The client has gone or is another user's, and so there is nobody to tell.
  }
  return true;
}

/// Handles one message. The connection lasts only if that is a notice.
void DescriptorServer::serve(Client client) {
  Connection& connection = connections_.at(client);
  const Descriptor& socket = *connection.socket;
  try {
    const std::string text = receive(socket).text;
    if (text.starts_with(kNotice)) {
      connection.sent_notices = true;
      return handlers_.on_notice(client, text.substr(1));
    }
    if (text.starts_with(kRequest)) answer(socket, text.substr(1));
  } catch (const Error&) {
    // The client has gone.
  }
  if (connection.sent_notices) handlers_.on_disconnect(client);
  // Closing would do neither of these while a new child, before its exec, has the socket too.
  epoll_ctl(epoll_.number(), EPOLL_CTL_DEL, socket.number(), nullptr);
  shutdown(socket.number(), SHUT_RDWR);
  connections_.erase(client);
}

void DescriptorServer::answer(const Descriptor& socket, std::string_view request) {
  try {
    for (std::size_t index = 0;; ++index) {
      Descriptor next = handlers_.answer(request, index);
      if (!next) return;
      send_message(socket, {"+", std::move(next)});
    }
  } catch (const std::exception& error) {
    send_message(socket, {error.what(), {}});
  }
}

void request_descriptors(const std::string& server, std::string_view request,
                         const std::function<void(const Descriptor&)>& take) {
  const Descriptor socket = connect_to(server);
  send_message(socket, {concat(kRequest, request), {}});
  Message message = receive(socket);
  for (; message.descriptor; message = receive(socket)) take(message.descriptor);
  if (!message.text.empty()) throw Error(message.text);
}

NoticeSender::NoticeSender(const std::string& server, CloseOnFork& close_on_fork)
    : socket_(close_on_fork.keep(connect_to(server))) {}

void NoticeSender::send(std::string_view notice) {
  if (is_broken_) return;
  try {
    send_message(*socket_, {concat(kNotice, notice), {}});
  } catch (const Error&) {
    // The socket stays open, or a server that is only stopped would take this process for dead.
    is_broken_ = true;
  }
}

}  // namespace keel
