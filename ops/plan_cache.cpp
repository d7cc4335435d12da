#include "ops/plan_cache.h"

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

std::string limit_text(std::int64_t limit) {
  return limit == PlanCache::kUnlimited ? "(unlimited)" : concat(limit);
}

}  // namespace

PlanCache::PlanCache(Builder build, std::int64_t count_limit, std::int64_t byte_limit)
    : build_(std::move(build)),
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
  auto plan = build_(key);
  const auto memsize = static_cast<std::int64_t>(plan->memsize());

  Nodes evicted;
  const std::lock_guard lock(mutex_);
  if (auto built_meanwhile = touch(key)) return built_meanwhile;
  if (status_.count_limit == 0 || status_.byte_limit == 0) return plan;
  if (exceeds(memsize, status_.byte_limit)) {
    if (!strict_) return plan;
    throw Error("The plan's memsize is too large: ", to_string(key), " keeps ", memsize,
                " bytes, and the cache's limit is ", status_.byte_limit,
                ". Raise it with set_memsize, or pass strict=False to run such plans uncached.");
  }
  nodes_.push_front({key, plan, memsize});
  index_[key] = nodes_.begin();
  ++status_.count;
  status_.bytes += memsize;
  evicted = evict_down_to(status_.count_limit, status_.byte_limit);
  return plan;
}

void PlanCache::set_count_limit(std::int64_t limit) {
  Nodes evicted;
  const std::lock_guard lock(mutex_);
  status_.count_limit = checked(limit, "size");
  evicted = evict_down_to(limit, kUnlimited);
}

void PlanCache::set_byte_limit(std::int64_t limit, bool strict) {
  Nodes evicted;
  const std::lock_guard lock(mutex_);
  status_.byte_limit = checked(limit, "memsize");
  strict_ = strict;
  evicted = evict_down_to(kUnlimited, limit);
}

void PlanCache::clear() {
  Nodes evicted;
  const std::lock_guard lock(mutex_);
  evicted = evict_down_to(0, 0);
}

PlanCache::Status PlanCache::status() const {
  const std::lock_guard lock(mutex_);
  return status_;
}

std::string PlanCache::describe() const {
  const std::lock_guard lock(mutex_);
  std::string text = concat(status_.count, " / ", limit_text(status_.count_limit), " (counts)\n",
                            status_.bytes, " / ", limit_text(status_.byte_limit), " (bytes)\n",
                            "hits / misses: ", status_.hits, " / ", status_.misses, '\n');
  for (const Node& node : nodes_)
    text += concat(to_string(node.key), ": ", node.memsize, " bytes\n");
  return text;
}

std::shared_ptr<SharedPlan> PlanCache::touch(const PlanKey& key) {
  const auto found = index_.find(key);
  if (found == index_.end()) return nullptr;
  nodes_.splice(nodes_.begin(), nodes_, found->second);
  return nodes_.front().plan;
}

PlanCache::Nodes PlanCache::evict_down_to(std::int64_t count, std::int64_t bytes) {
  Nodes evicted;
  while (exceeds(status_.count, count) || exceeds(status_.bytes, bytes)) {
    evicted.splice(evicted.end(), nodes_, std::prev(nodes_.end()));
    index_.erase(evicted.back().key);
    --status_.count;
    status_.bytes -= evicted.back().memsize;
    ++status_.evictions;
  }
  return evicted;
}

}  // namespace keel
