#include "ops/cache/plan_cache.h"

#include <algorithm>

#include "runtime/errors.h"

namespace keel {
namespace {

std::int64_t checked(std::int64_t limit, const char* name) {
  if (limit < PlanCache::kUnlimited) {
    throw InvalidArgument("The plan cache's ", name, " cannot be ", limit,
                          ". Give a positive limit, 0 for no caching, or -1 for no limit.");
  }
  return limit;
}

bool exceeds(std::int64_t amount, std::int64_t limit) {
  return limit != PlanCache::kUnlimited && amount > limit;
}

}  // namespace

PlanCache::PlanCache(Builder build, std::int64_t count_limit, std::int64_t byte_limit,
                     std::function<void()> after_change)
    : build_(std::move(build)),
      after_change_(std::move(after_change)),
      status_{.count_limit = checked(count_limit, "size"),
              .byte_limit = checked(byte_limit, "memsize")} {}

std::shared_ptr<SharedPlan> PlanCache::get(const PlanKey& key) {
  {
    const std::lock_guard lock(mutex_);
    if (auto plan = touch(key)) {
      ++status_.hits;
      return plan;
    }
    ++status_.misses;
  }
  std::shared_ptr<SharedPlan> built = build_(key);
  std::shared_ptr<SharedPlan> cached;
  change([&] {
    cached = touch(key);
    if (cached) return Entries();
    Entries evicted = insert(key, built);
    if (index_.contains(key)) cached = built;
    return evicted;
  });
  return cached ? cached : lend_uncached(std::move(built));
}

std::shared_ptr<SharedPlan> PlanCache::lend_uncached(std::shared_ptr<SharedPlan> plan) {
  SharedPlan* const lent = plan.get();
  return {lent, [this, plan = std::move(plan)](SharedPlan*) mutable {
            plan = nullptr;
            try {
              after_change_();
            } catch (const Error&) {
              // The device has failed, which the program's next call will report.
            }
          }};
}

PlanCache::Entries PlanCache::insert(const PlanKey& key, const std::shared_ptr<SharedPlan>& plan) {
  const auto memsize = static_cast<std::int64_t>(plan->memsize());
  if (status_.count_limit == 0 || status_.byte_limit == 0) return {};
  if (exceeds(memsize, status_.byte_limit)) {
    if (!strict_) return {};
    throw Error("The plan's memsize is too large: ", to_string(key), " keeps ", memsize,
                " bytes, and the cache's limit is ", status_.byte_limit,
                ". Raise it with set_memsize, or pass strict=False to run such plans uncached.");
  }
  ++uses_;
  entries_.push_front(
      {key,
       plan,
       {to_string(key), key.lengths.size(), memsize, plan->workspace_size(), uses_, uses_}});
  index_[key] = entries_.begin();
  ++status_.count;
  status_.bytes += memsize;
  return evict_down_to(status_.count_limit, status_.byte_limit);
}

std::optional<PlanCache::Node> PlanCache::find(std::string_view key) {
  const std::lock_guard lock(mutex_);
  const auto entry = locate(key);
  if (entry == entries_.end()) {
    ++status_.misses;
    return std::nullopt;
  }
  ++status_.hits;
  touch(entry->key);
  return entry->node;
}

bool PlanCache::contains(std::string_view key) const {
  const std::lock_guard lock(mutex_);
  return locate(key) != entries_.end();
}

bool PlanCache::erase(std::string_view key) {
  bool was_there = false;
  change([&] {
    Entries removed;
    if (const auto entry = locate(key); entry != entries_.end()) remove(entry, removed);
    was_there = !removed.empty();
    return removed;
  });
  return was_there;
}

std::optional<PlanCache::Node> PlanCache::newest() const {
  const std::lock_guard lock(mutex_);
  return entries_.empty() ? std::nullopt : std::optional(entries_.front().node);
}

std::optional<PlanCache::Node> PlanCache::after(std::int64_t first_use,
                                                std::int64_t last_use) const {
  const std::lock_guard lock(mutex_);
  for (const Entry& entry : entries_) {
    if (entry.node.last_use < last_use) return entry.node;
    if (entry.node.first_use == first_use) last_use = entry.node.last_use;
  }
  return std::nullopt;
}

void PlanCache::set_count_limit(std::int64_t limit) {
  change([&] {
    status_.count_limit = checked(limit, "size");
    return evict_down_to(limit, kUnlimited);
  });
}

void PlanCache::set_byte_limit(std::int64_t limit, bool strict) {
  change([&] {
    status_.byte_limit = checked(limit, "memsize");
    strict_ = strict;
    return evict_down_to(kUnlimited, limit);
  });
}

void PlanCache::clear() {
  change([this] { return evict_down_to(0, 0); });
}

std::vector<std::shared_ptr<SharedPlan>> PlanCache::plans() const {
  const std::lock_guard lock(mutex_);
  std::vector<std::shared_ptr<SharedPlan>> plans;
  plans.reserve(entries_.size());
  for (const Entry& entry : entries_) plans.push_back(entry.plan);
  return plans;
}

PlanCache::Status PlanCache::status() const {
  const std::lock_guard lock(mutex_);
  return status_;
}

std::pair<PlanCache::Status, std::vector<PlanCache::Node>> PlanCache::describe() const {
  const std::lock_guard lock(mutex_);
  std::vector<Node> nodes;
  nodes.reserve(entries_.size());
  for (const Entry& entry : entries_) nodes.push_back(entry.node);
  return {status_, std::move(nodes)};
}

void PlanCache::change(const std::function<Entries()>& action) {
  std::unique_lock lock(mutex_);
  Entries removed = action();
  lock.unlock();
  removed.clear();
  after_change_();
}

std::shared_ptr<SharedPlan> PlanCache::touch(const PlanKey& key) {
  const auto found = index_.find(key);
  if (found == index_.end()) return nullptr;
  entries_.splice(entries_.begin(), entries_, found->second);
  entries_.front().node.last_use = ++uses_;
  return entries_.front().plan;
}

PlanCache::Entries::const_iterator PlanCache::locate(std::string_view key) const {
  return std::ranges::find_if(entries_,
                              [key](const Entry& entry) { return entry.node.key == key; });
}

void PlanCache::remove(Entries::const_iterator entry, Entries& removed) {
  index_.erase(entry->key);
  --status_.count;
  status_.bytes -= entry->node.memsize;
  removed.splice(removed.end(), entries_, entry);
}

PlanCache::Entries PlanCache::evict_down_to(std::int64_t count, std::int64_t bytes) {
  Entries evicted;
  while (exceeds(status_.count, count) || exceeds(status_.bytes, bytes)) {
    remove(std::prev(entries_.end()), evicted);
    ++status_.evictions;
  }
  return evicted;
}

}  // namespace keel
