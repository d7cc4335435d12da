#include "allocator/host/host_mem_pools.h"

#include <string>

#include "runtime/errors.h"

namespace keel {
namespace {

std::string to_text(PoolId pool) { return concat('(', pool.first, ", ", pool.second, ')'); }

}  // namespace

void HostMemPools::create(PoolId pool) {
  const std::lock_guard lock(mutex_);
  if (pool == PoolId()) throw InvalidArgument("(0, 0) is the default pool. Choose another id.");
  if (find(pool) != nullptr) {
    throw InvalidArgument("The HostMemPool ", to_text(pool), " already exists.");
  }
  entries_[pool] = {1, std::make_shared<const PoolId>(pool)};
}

bool HostMemPools::retain(PoolId pool) {
  const std::lock_guard lock(mutex_);
  Entry* entry = find(pool);
  if (entry == nullptr || entry->owners == 0) return false;
  ++entry->owners;
  return true;
}

bool HostMemPools::release(PoolId pool) {
  const std::lock_guard lock(mutex_);
  Entry* entry = find(pool);
  if (entry != nullptr && entry->owners > 0) --entry->owners;
  return entry != nullptr;
}

int HostMemPools::users(PoolId pool) {
  const std::lock_guard lock(mutex_);
  const Entry* entry = find(pool);
  return entry == nullptr ? 0 : entry->users();
}

void HostMemPools::begin_route(PoolId pool) {
  const std::lock_guard lock(mutex_);
  const Entry* entry = find(pool);
  if (entry == nullptr || entry->owners == 0) {
    throw InvalidArgument("Pool ", to_text(pool), " is not a live HostMemPool.");
  }
  routes_.get().push_back(entry->route);
}

void HostMemPools::end_route(PoolId pool) {
  if (pool == PoolId() || current() != pool) {
    throw InvalidArgument("Pool ", to_text(pool), " is not the innermost HostMemPool of this ",
                          "thread. Leave pools in reverse order, on the thread that entered them.");
  }
  routes_.get().pop_back();
}

PoolId HostMemPools::current() const {
  const std::vector<Route>* routes = routes_.find();
  return routes == nullptr || routes->empty() ? PoolId() : *routes->back();
}

HostMemPools::Entry* HostMemPools::find(PoolId pool) {
  const auto found = entries_.find(pool);
  if (found == entries_.end()) return nullptr;
  if (found->second.users() > 0) return &found->second;
  entries_.erase(found);
  return nullptr;
}

}  // namespace keel
