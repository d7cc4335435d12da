#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "allocator/device/device_allocator.h"
#include "allocator/ipc/ipc_counter.h"
#include "runtime/descriptor_numbers.h"
#include "runtime/descriptor_socket.h"
#include "runtime/log.h"

namespace keel {

/// The producer's side of CUDA IPC: makes handles for blocks on pages, serves those pages, and
/// knows when every consumer has closed them.
///
/// Blocks that lie on the same run of pages have one handle, so a consumer maps them once. A handle
/// and its pages' descriptors last while one of those blocks is shared, and the pages cannot move
/// meanwhile. Its bytes are never used again. The exporter must outlive the shared blocks.
class BlockExporter {
 public:
  /// `handle_version` is that of PyTorch's format, as in IpcHandle.
  BlockExporter(Driver& driver, CloseOnFork& close_on_fork, int handle_version, Log log);

  /// The handle of the pages under a live block. Each call stands for one tensor that a consumer
  /// will open, which counts as open until its counter has been added and then released.
  /// @throws InvalidArgument if the block is asleep or spilled.
  std::string share(DeviceAllocator& allocator, Location block);
  /// Names the counter that PyTorch made for a call of `share`. Ignores other blocks.
  void add_counter(Address block, IpcCounter counter);
  /// Ends the sharing of the tag's blocks that no process has open or is yet to open. Their handles
  /// fail from then on.
  void withdraw_closed(DeviceAllocator& allocator, Tag tag);
  /// Ends the thread, as the process exits.
  void stop();

 private:
  using Client = DescriptorServer::Client;
  using Pages = std::pair<DeviceId, std::vector<PageHandle>>;

  /// What a consumer under Keel has reported. One without Keel shows only in the counters.
  struct Usage {
    int mappings = 0;
    int tensors = 0;
  };
  /// What a handle names.
  struct Export {
    Pages pages;
    std::string secret;
    std::string handle;
    std::vector<CloseOnFork::Kept> descriptors;  ///< Empty if the process had too few numbers.
    std::map<Client, Usage> consumers;
    int blocks = 0;
    int unreleased = 0;  ///< The sum of its blocks'.
    /// How many of those were open in consumers that died, and so will never be released.
    int abandoned = 0;
  };
  struct SharedBlock {
    Export* exported = nullptr;
    int unreleased = 0;  ///< Calls of `share` whose counter was not yet seen released.
    std::vector<IpcCounter> counters;
  };

  Export make_export(Pages pages, std::size_t page_size);
  CloseOnFork::Kept descriptor_of(DeviceId device, PageHandle page);
  void forget(Address block);
  void read_counters(SharedBlock& block);
  bool is_closed(Address block);

  Descriptor serve_page(std::string_view secret, std::size_t index);
  void take_notice(Client client, std::string_view notice);
  void drop_consumer(Client client);

  Driver& driver_;
  CloseOnFork& close_on_fork_;
  const int handle_version_;
  const Log log_;
  const std::string socket_name_;

  /// Keeps `share`, `withdraw_closed` and `stop` apart. The order of locks is this one, the
  /// server's, an allocator's, and `mutex_`.
  std::mutex sharing_mutex_;
  DescriptorNumbers numbers_;
  bool warned_of_numbers_ = false;

  std::mutex mutex_;
  std::map<Address, SharedBlock> blocks_;
  std::map<Pages, Export> exports_;
  std::map<std::string, Export*, std::less<>> by_secret_;
  std::map<std::pair<DeviceId, PageHandle>, std::weak_ptr<const Descriptor>> descriptors_;

  /// Started for the first handle, under `sharing_mutex_`. Its thread uses the members above.
  std::unique_ptr<DescriptorServer> server_;
};

}  // namespace keel
