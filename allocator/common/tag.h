#pragma once

#include <cstddef>
#include <cstdint>
#include <set>

namespace keel {

/// What a program marks blocks with, so that they can sleep apart from the rest. Its own tags are
/// numbered after these two.
enum class Tag : std::uint16_t {
  none,
  resident,  ///< Keel's own memory, which never sleeps.
};

using Tags = std::set<Tag>;

enum class TagState { awake, saved, dropped };

/// One tag's memory on one device, in bytes.
struct TagStatistics {
  TagState state = TagState::awake;
  std::size_t allocated = 0;  ///< Live blocks, awake or not.
  std::size_t reserved = 0;   ///< Its pages on the GPU.
  std::size_t asleep = 0;     ///< Those that have been given back.
  std::size_t host = 0;       ///< Its pinned buffers.
};

}  // namespace keel
