// Blocks on pages, opened by other processes.
#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>

#include "allocator/card_allocator.h"
#include "runtime/descriptor_socket.h"

namespace keel {

/// Serves the pages of blocks to processes of the same user that hold their handles.
///
/// A handle names this process's socket and holds a secret, which is good until the block is freed.
/// Only a live block's pages are served, and those cannot move. It must outlive the allocators.
class BlockExporter {
 public:
  explicit BlockExporter(Driver& driver);

  /// The same text each time for one block. `backing` is that block's, and has pages.
  std::string handle_for(CardAllocator& allocator, Location block, const Backing& backing);
  /// Ends the thread, as the process exits.
  void stop();

 private:
  struct Offer {
    DeviceId device = 0;
    std::vector<PageHandle> pages;
  };

  Descriptor export_page(std::string_view secret, std::size_t index);

  Driver& driver_;
  const std::string name_;
  std::mutex mutex_;
  std::map<std::string, Offer, std::less<>> offers_;
  std::unique_ptr<DescriptorServer> server_;  ///< Started for the first handle.
};

/// Another process's pages, mapped side by side for one device.
class ImportedPages {
 public:
  /// Whether a BlockExporter made this handle.
  static bool recognises(std::string_view handle);

  ImportedPages(Driver& driver, DeviceId device, std::string_view handle);
  ImportedPages(const ImportedPages&) = delete;
  ImportedPages& operator=(const ImportedPages&) = delete;
  /// No work that uses them may be queued.
  ~ImportedPages() { unmap(); }

  Address start() const { return start_; }
  void add_peer(DeviceId peer);

 private:
  void map_next(const Descriptor& page);
  void unmap();

  Driver& driver_;
  const DeviceId device_;
  std::size_t page_size_ = 0;
  std::size_t page_count_ = 0;
  std::size_t mapped_ = 0;
  Address start_ = 0;
};

}  // namespace keel
