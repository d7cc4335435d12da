// The C API of torch_keel.fft's plan cache.
#include "plugin/c_api/answer.h"
#include "plugin/operators/override_plan_cache.h"

namespace keel {
namespace {

PlanCache& plans(std::int64_t device) {
  PlanCache& cache = ProcessState::instance().device(existing_device(device)).plans;
  adopt_torch_plan_limit(device);
  return cache;
}

std::string to_json(const PlanCache::Status& status) {
  return concat(R"({"size":)", status.count_limit, R"(,"memsize":)", status.byte_limit,
                R"(,"curr_size":)", status.count, R"(,"curr_memsize":)", status.bytes,
                R"(,"hits":)", status.hits, R"(,"misses":)", status.misses, R"(,"evictions":)",
                status.evictions, '}');
}

/// A key's text is Keel's own, and needs no escaping.
std::string to_json(const std::optional<PlanCache::Node>& node) {
  if (!node) return "null";
  return concat(R"({"key":")", node->key, R"(","dimensions":)", node->dimensions, R"(,"memsize":)",
                node->memsize, R"(,"work_size":)", node->work_size, R"(,"first_use":)",
                node->first_use, R"(,"last_use":)", node->last_use, '}');
}

}  // namespace

KEEL_API Result keel_plan_cache_status(std::int64_t device) {
  return answer([&] { return to_json(plans(device).status()); });
}

/// A list of the status and then the nodes.
KEEL_API Result keel_plan_cache_describe(std::int64_t device) {
  return answer([&] {
    const auto [status, nodes] = plans(device).describe();
    std::string text = '[' + to_json(status);
    for (const PlanCache::Node& node : nodes) text += ',' + to_json(node);
    return text + ']';
  });
}

KEEL_API Result keel_plan_cache_set_size(std::int64_t device, std::int64_t limit) {
  return answer([&] { plans(device).set_count_limit(limit); });
}

KEEL_API Result keel_plan_cache_set_memsize(std::int64_t device, std::int64_t limit,
                                            std::int64_t strict) {
  return answer([&] { plans(device).set_byte_limit(limit, strict != 0); });
}

KEEL_API Result keel_plan_cache_clear(std::int64_t device) {
  return answer([&] { ProcessState::instance().device(existing_device(device)).plans.clear(); });
}

KEEL_API Result keel_plan_cache_find(std::int64_t device, const char* key) {
  return answer([&] { return to_json(plans(device).find(key)); });
}

KEEL_API Result keel_plan_cache_contains(std::int64_t device, const char* key) {
  return answer([&] { return plans(device).contains(key) ? "true" : "false"; });
}

KEEL_API Result keel_plan_cache_erase(std::int64_t device, const char* key) {
  return answer([&] { return plans(device).erase(key) ? "true" : "false"; });
}

KEEL_API Result keel_plan_cache_newest(std::int64_t device) {
  return answer([&] { return to_json(plans(device).newest()); });
}

KEEL_API Result keel_plan_cache_after(std::int64_t device, std::int64_t first_use,
                                      std::int64_t last_use) {
  return answer([&] { return to_json(plans(device).after(first_use, last_use)); });
}

}  // namespace keel
