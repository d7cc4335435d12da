#include "allocator/device/private_pools.h"

#include <algorithm>

#include "runtime/errors.h"

namespace keel {
namespace {

/// A capture that is not under way this long after its route began is not about to start.
constexpr std::chrono::seconds kTimeToStart{5};

}  // namespace

PrivatePools::Entry& PrivatePools::at(PoolId id) {
  const auto found = entries_.find(id);
  if (found == entries_.end()) {
    throw InvalidArgument("This device has no memory pool (", id.first, ", ", id.second, ").");
  }
  return found->second;
}

PrivatePools::Entry& PrivatePools::retain(PoolId id,
                                          const std::function<std::unique_ptr<Pool>()>& make) {
  if (id == PoolId()) throw InvalidArgument("(0, 0) does not name a private memory pool.");
  if (!entries_.contains(id)) entries_[id].pool = make();
  Entry& entry = at(id);
  if (entry.users++ == 0) entry.tenure = std::make_shared<char>();
  return entry;
}

/// Destructors call this, so a pool that went with a failed capture is no error.
void PrivatePools::release(PoolId id) {
  const auto found = entries_.find(id);
  if (found == entries_.end() || found->second.users == 0) return;
  if (--found->second.users > 0) return;
  found->second.retired = fences_.epoch();
  found->second.tenure = nullptr;
  found->second.kept_for_graphs.clear();
}

bool PrivatePools::is_out_of_use(PoolId id) const {
  const auto found = entries_.find(id);
  return found != entries_.end() && found->second.users == 0 &&
         found->second.retired <= fences_.device_passed();
}

bool PrivatePools::announces_capture(const Filter& filter, Stream current) {
  return driver_.is_capturing(current) || !filter(current.id);
}

void PrivatePools::begin_route(PoolId id, Filter filter, std::optional<Stream> capture) {
  if (capture) at(id).keeps_free_memory = at(id).captured = true;
  // A MemPool that is used inside a capture begins none.
  const bool begins_capture = capture && !driver_.is_capturing(*capture);
  routes_.push_back({id, std::move(filter), capture, std::this_thread::get_id(), driver_.now(),
                     begins_capture ? driver_.foreign_graphs().announce_capture() : nullptr});
}

void PrivatePools::end_route(PoolId id) {
  const auto to_pool = [id](const Route& route) { return route.pool == id; };
  auto found = std::find_if(routes_.rbegin(), routes_.rend(), [&](const Route& route) {
    return to_pool(route) && route.thread == std::this_thread::get_id();
  });
  if (found == routes_.rend()) {
    // The end of a capture that was given up for lost: its release is still to come.
    if (const auto pool = entries_.find(id);
        pool != entries_.end() && pool->second.failed_captures > 0) {
      --pool->second.failed_captures;
      retain(id, nullptr);
      return;
    }
    found = std::find_if(routes_.rbegin(), routes_.rend(), to_pool);
  }
  if (found == routes_.rend()) return;
  const Route ended = std::move(*found);
  routes_.erase(std::next(found).base());
  // Around a conditional node's body, PyTorch ends its route in mid-capture and begins another.
  if (ended.announcement && ended.capture && driver_.is_capturing(*ended.capture)) {
    driver_.foreign_graphs().note_foreign_capture();
  }
}

bool PrivatePools::has_route_to(PoolId id) const {
  return std::ranges::find(routes_, id, &Route::pool) != routes_.end();
}

bool PrivatePools::has_capture_from(Stream origin) const {
  return std::ranges::any_of(routes_, [&](const Route& route) { return route.capture == origin; });
}

PrivatePools::Entry* PrivatePools::route(StreamId stream) {
  end_failed_captures();
  for (auto route = routes_.rbegin(); route != routes_.rend(); ++route) {
    if (!route->filter(stream)) continue;
    // Then it only looked like a capture's, and must not be ended as a failed one.
    if (route->capture && !route->seen_capturing) {
      route->capture = std::nullopt;
      route->announcement = nullptr;
    }
    return &at(route->pool);
  }
  return nullptr;
}

/// The oldest, since a MemPool that is used inside a capture looks like a capture too.
PrivatePools::Entry* PrivatePools::capturing_into(StreamId stream) {
  end_failed_captures();
  const auto found = std::ranges::find_if(
      routes_, [stream](const Route& route) { return route.capture && route.filter(stream); });
  return found == routes_.end() ? nullptr : &at(found->pool);
}

PrivatePools::Entry& PrivatePools::for_foreign_graphs(
    const std::function<std::unique_ptr<Pool>()>& make) {
  Entry& entry =
      entries_.contains(kForeignGraphs) ? at(kForeignGraphs) : retain(kForeignGraphs, make);
  entry.keeps_free_memory = entry.captured = true;
  return entry;
}

bool PrivatePools::has_graphs() const {
  return std::ranges::any_of(
      entries_, [](const auto& item) { return item.second.captured && item.second.users > 0; });
}

bool PrivatePools::may_be_capturing() {
  return std::ranges::any_of(routes_, [this](Route& route) {
    if (!route.capture) return false;
    // The thread that made the route cannot be starting the capture, if it is the one that asks.
    return is_capturing(route) ||
           (!route.seen_capturing && route.thread != std::this_thread::get_id() &&
            driver_.now() - route.began < kTimeToStart);
  });
}

/// A capture that succeeds also stops before its route ends, so only its own thread can tell.
void PrivatePools::end_failed_captures() {
  for (auto route = routes_.begin(); route != routes_.end();) {
    const bool failed = route->capture && !is_capturing(*route) &&
                        (route->seen_capturing || driver_.now() - route->began >= kTimeToStart) &&
                        route->thread == std::this_thread::get_id();
    if (!failed) {
      ++route;
      continue;
    }
    const PoolId id = route->pool;
    route = routes_.erase(route);
    ++at(id).failed_captures;
    release(id);
  }
}

bool PrivatePools::is_capturing(Route& route) {
  const bool capturing = driver_.is_capturing(*route.capture);
  route.seen_capturing = route.seen_capturing || capturing;
  return capturing;
}

}  // namespace keel
