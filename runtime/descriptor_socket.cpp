#include "runtime/descriptor_socket.h"

#include <pthread.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <array>
#include <chrono>
#include <cstring>
#include <system_error>

#include "runtime/errors.h"

namespace keel {
namespace {

/// A stopped client must not keep the server from others, or from exiting.
constexpr timeval kServerPatience{10, 0};
constexpr timeval kClientPatience{60, 0};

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

Descriptor open_socket() {
  return Descriptor(static_cast<int>(
      checked("socket", [] { return socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0); })));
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

void set_patience(const Descriptor& socket, timeval patience) {
  for (const int option : {SO_RCVTIMEO, SO_SNDTIMEO}) {
    checked("setsockopt", [&] {
      return setsockopt(socket.number(), SOL_SOCKET, option, &patience, sizeof patience);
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

void send(const Descriptor& socket, Message message) {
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

}  // namespace

DescriptorServer::DescriptorServer(const std::string& name, Source source)
    : source_(std::move(source)), socket_(open_socket()) {
  attach("bind", bind, socket_, name);
  checked("listen", [&] { return listen(socket_.number(), SOMAXCONN); });
  thread_ = std::thread([this] { serve(); });
}

DescriptorServer::~DescriptorServer() {
  shutdown(socket_.number(), SHUT_RDWR);
  thread_.join();
}

void DescriptorServer::serve() {
  pthread_setname_np(pthread_self(), "keel-share");
  while (true) {
    const Descriptor client(accept4(socket_.number(), nullptr, nullptr, SOCK_CLOEXEC));
    if (!client) {
      if (errno == EINVAL) return;  // It was shut down.
      std::this_thread::sleep_for(std::chrono::milliseconds(10));
      continue;
    }
    try {
      answer(client);
    } catch (const Error&) {
      // The client has gone or is another user's, and so there is nobody to tell.
    }
    // Closing would not end the answer if a child had been forked meanwhile.
    shutdown(client.number(), SHUT_RDWR);
  }
}

void DescriptorServer::answer(const Descriptor& client) {
  require_same_user(client);
  set_patience(client, kServerPatience);
  const std::string request = receive(client).text;
  try {
    for (std::size_t index = 0;; ++index) {
      Descriptor next = source_(request, index);
      if (!next) return;
      send(client, {"+", std::move(next)});
    }
  } catch (const std::exception& error) {
    send(client, {error.what(), {}});
  }
}

void request_descriptors(const std::string& server, std::string_view request,
                         const std::function<void(const Descriptor&)>& take) {
  const Descriptor socket = open_socket();
  set_patience(socket, kClientPatience);
  attach("connect", connect, socket, server);
  require_same_user(socket);
  send(socket, {std::string(request), {}});
  Message message = receive(socket);
  for (; message.descriptor; message = receive(socket)) take(message.descriptor);
  if (!message.text.empty()) throw Error(message.text);
}

}  // namespace keel
