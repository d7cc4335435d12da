#include "plugin/compat/thread_local_state.h"

#include <ATen/ThreadLocalPythonObjects.h>

#include <memory>
#include <string>

namespace keel::compat {
namespace {

// This table is the only part of at::ThreadLocalState that is open to extensions and is not a
// stack. An entry in ThreadLocalDebugInfo would break a profiler that was started outside a tag and
// is stopped inside it.
using PropagatedObjects = at::impl::ThreadLocalPythonObjects;

constexpr const char* kTagKey = "keel_tag";

/// It refers to no Python object, and so needs no interpreter.
struct PropagatedTag : c10::SafePyObject {
  explicit PropagatedTag(Tag tag) : SafePyObject(nullptr, nullptr), tag(tag) {}

  const Tag tag;
};

}  // namespace

Tag get_propagated_tag() {
  const std::string key = kTagKey;
  if (!PropagatedObjects::contains(key)) return Tag::none;
  return static_cast<const PropagatedTag&>(*PropagatedObjects::get(key)).tag;
}

void set_propagated_tag(Tag tag) {
  PropagatedObjects::set(kTagKey, std::make_shared<PropagatedTag>(tag));
}

}  // namespace keel::compat
