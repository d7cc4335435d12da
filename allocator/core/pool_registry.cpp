#include "allocator/core/pool_registry.h"

#include <algorithm>

#include "runtime/errors.h"

namespace keel {
namespace {

constexpr PoolId kForeignGraphs{~0ULL, ~0ULL};

}  // namespace

PoolRegistry::Entry& PoolRegistry::at(PoolId id) {
  const auto found = entries_.find(id);
  if (found == entries_.end()) {
    throw InvalidArgument("This device has no memory pool (", id.first, ", ", id.second, ").");
  }
  return found->second;
}

PoolRegistry::Entry& PoolRegistry::retain(PoolId id,
                                          const std::function<std::unique_ptr<Pool>()>& make) {
  if (id == PoolId()) throw InvalidArgument("(0, 0) does not name a private memory pool.");
  if (!entries_.contains(id)) entries_[id].pool = make ? make() : default_pool_.make_private(id);
  Entry& entry = at(id);
  if (entry.users++ == 0) entry.lifetime_token = std::make_shared<char>();
  return entry;
}

/// Destructors call this, so a pool that went with a failed capture is no error.
void PoolRegistry::release(PoolId id) {
  const auto found = entries_.find(id);
  if (found == entries_.end() || found->second.users == 0) return;
  if (--found->second.users > 0) return;
  found->second.released = fences_.epoch();
  found->second.lifetime_token = nullptr;
  found->second.kept_for_graphs.clear();
}

bool PoolRegistry::is_out_of_use(PoolId id) const {
  const auto found = entries_.find(id);
  return found != entries_.end() && found->second.users == 0 &&
         found->second.released <= fences_.device_passed();
}

void PoolRegistry::erase_empty() {
  std::erase_if(entries_, [this](const auto& item) {
    const auto& [id, entry] = item;
    // Another reference belongs to a call of the slow path that has released the lock.
    return entry.users == 0 && entry.pool.use_count() == 1 && !has_route_to(id) &&
           entry.pool->reserved_bytes() == 0;
  });
}

bool PoolRegistry::has_graphs() const {
  return std::ranges::any_of(
      entries_, [](const auto& item) { return item.second.captured && item.second.users > 0; });
}

void PoolRegistry::begin_route(PoolId id, Filter filter, std::optional<Stream> capture) {
  if (capture) at(id).keeps_free_memory = at(id).captured = true;
  routes_.push_back({id, std::move(filter), std::this_thread::get_id(),
                     capture ? captures_.announce(*capture) : nullptr});
}

void PoolRegistry::end_route(PoolId id) {
  const auto to_pool = [id](const Route& route) { return route.pool == id; };
  auto found = std::find_if(routes_.rbegin(), routes_.rend(), [&](const Route& route) {
    return to_pool(route) && route.thread == std::this_thread::get_id();
  });
  if (found == routes_.rend()) {
    // This ends a capture that `end_failed_captures` has ended already. PyTorch will release it.
    if (const auto pool = entries_.find(id);
        pool != entries_.end() && pool->second.failed_captures > 0) {
      --pool->second.failed_captures;
      retain(id);
      return;
    }
    found = std::find_if(routes_.rbegin(), routes_.rend(), to_pool);
  }
  if (found == routes_.rend()) return;
  const Route ended = std::move(*found);
  routes_.erase(std::next(found).base());
  if (ended.capture) captures_.end(*ended.capture);
}

void PoolRegistry::end_failed_captures() {
  for (auto route = routes_.begin(); route != routes_.end();) {
    if (!route->capture || !captures_.has_failed(*route->capture)) {
      ++route;
      continue;
    }
    const PoolId id = route->pool;
    route = routes_.erase(route);
    ++at(id).failed_captures;
    release(id);
  }
}

bool PoolRegistry::has_route_to(PoolId id) const {
  return std::ranges::find(routes_, id, &Route::pool) != routes_.end();
}

PoolRegistry::Entry* PoolRegistry::route(StreamId stream) {
  end_failed_captures();
  for (auto route = routes_.rbegin(); route != routes_.rend(); ++route) {
    if (!route->filter(stream)) continue;
    // A route that accepts a stream which is not capturing is no capture's, and cannot fail as one.
    if (route->capture && !route->capture->has_started) route->capture = nullptr;
    return &at(route->pool);
  }
  return nullptr;
}

/// The oldest route, since that of a MemPool inside a capture looks like a capture's too.
PoolRegistry::Entry* PoolRegistry::capturing_into(StreamId stream) {
  end_failed_captures();
  const auto found = std::ranges::find_if(
      routes_, [stream](const Route& route) { return route.capture && route.filter(stream); });
  return found == routes_.end() ? nullptr : &at(found->pool);
}

PoolRegistry::Entry& PoolRegistry::for_foreign_graphs() {
  Entry& entry = entries_.contains(kForeignGraphs) ? at(kForeignGraphs) : retain(kForeignGraphs);
  entry.keeps_free_memory = entry.captured = true;
  return entry;
}

}  // namespace keel
