#include "allocator/ipc/ipc_handle.h"

#include <cstdint>
#include <cstring>

#include "runtime/errors.h"

namespace keel {
namespace {

constexpr char kCudaMalloc = 'c';
constexpr char kExpandableSegment = 'e';
constexpr int kOldestVersion = 2;
constexpr int kVersionWithHandleType = 3;
constexpr std::string_view kSuffix = "keel-pages-2";
constexpr std::size_t kKeelsPartSize = 2 * IpcHandle::kNameSize + kSuffix.size();
/// More than any GPU has, and little enough that no sum of sizes overflows.
constexpr std::size_t kMaxBytes = std::size_t{1} << 41U;

/// PyTorch's `ShareHeader`. Its padding is spelled out because consumers compare handles as bytes.
struct Header {
  std::int32_t pid = 0;
  std::int32_t padding = 0;
  std::uint64_t page_size = 0;
  std::uint64_t page_count = 0;
  std::int32_t handle_type = 1;  ///< Expandable_Segments_Handle_Type::POSIX_FD
  std::int32_t end_padding = 0;
};

std::size_t header_size(int version) {
  return version >= kVersionWithHandleType ? sizeof(Header) : offsetof(Header, handle_type);
}

void require_intact(bool condition) {
  if (!condition) throw InvalidArgument("The handle of the shared CUDA tensor is damaged.");
}

}  // namespace

bool IpcHandle::is_keels(std::string_view bytes) {
  return bytes.size() > kKeelsPartSize && bytes.ends_with(kSuffix);
}

IpcHandle IpcHandle::parse(std::string_view bytes) {
  require_intact(is_keels(bytes));
  const auto take = [&bytes](std::size_t size) {
    require_intact(size <= bytes.size());
    const std::string_view taken = bytes.substr(0, size);
    bytes.remove_prefix(size);
    return taken;
  };
  IpcHandle handle;
  handle.version = static_cast<unsigned char>(take(1).front());
  require_intact(take(1).front() == kExpandableSegment);
  Header header;
  const std::string_view header_bytes = take(header_size(handle.version));
  std::memcpy(static_cast<void*>(&header), header_bytes.data(), header_bytes.size());
  require_intact(header.handle_type == Header().handle_type);
  require_intact(header.page_size > 0 && header.page_count > 0 &&
                 header.page_count <= kMaxBytes / header.page_size);
  handle.pid = header.pid;
  handle.page_size = header.page_size;
  const std::string_view numbers = take(header.page_count * sizeof(int));
  handle.descriptors.resize(header.page_count);
  std::memcpy(handle.descriptors.data(), numbers.data(), numbers.size());
  handle.socket = take(kNameSize);
  handle.secret = take(kNameSize);
  require_intact(bytes == kSuffix);
  return handle;
}

std::string IpcHandle::to_bytes() const {
  const Header header{.pid = pid, .page_size = page_size, .page_count = descriptors.size()};
  std::string bytes{static_cast<char>(version), kExpandableSegment};
  bytes.append(reinterpret_cast<const char*>(&header), header_size(version));
  bytes.append(reinterpret_cast<const char*>(descriptors.data()), descriptors.size() * sizeof(int));
  return bytes.append(socket).append(secret).append(kSuffix);
}

/// This kind is the same in every version, and PyTorch accepts older versions than its own.
std::string cuda_malloc_ipc_handle(std::string_view cuda_handle) {
  return std::string{kOldestVersion, kCudaMalloc}.append(cuda_handle);
}

}  // namespace keel
