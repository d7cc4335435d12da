// The entry points of torch_keel.fft's plan cache.
#include "plugin/bindings/c_api/registry.h"
#include "plugin/operators/common/torch_plan_cache.h"

namespace keel::c_api {
namespace {

PlanCache& plans(std::int64_t device) {
  PlanCache& cache = ProcessState::instance().device(checked_device(device)).plans;
  adopt_torch_plan_limit(device);
  return cache;
}

auto status_record(const PlanCache::Status& status) {
  return std::tuple{field<"size">(status.count_limit),   field<"memsize">(status.byte_limit),
                    field<"curr_size">(status.count),    field<"curr_memsize">(status.bytes),
                    field<"hits">(status.hits),          field<"misses">(status.misses),
                    field<"evictions">(status.evictions)};
}

auto node_record(const PlanCache::Node& node) {
  return std::tuple{field<"key">(node.key),
                    field<"dimensions">(node.dimensions),
                    field<"memsize">(node.memsize),
                    field<"work_size">(node.work_size),
                    field<"first_use">(node.first_use),
                    field<"last_use">(node.last_use)};
}

auto optional_node_record(const std::optional<PlanCache::Node>& node) {
  return node ? std::optional(node_record(*node)) : std::nullopt;
}

}  // namespace

void define_plan_cache(Registry& api) {
  api.def("plan_cache_status(device)",
          [](std::int64_t device) { return status_record(plans(device).status()); });

  api.def("plan_cache_describe(device)", [](std::int64_t device) {
    const auto [status, nodes] = plans(device).describe();
    return std::tuple{field<"status">(status_record(status)),
                      field<"nodes">(map_to_vector(nodes, node_record))};
  });

  api.def("plan_cache_set_size(device, limit)",
          [](std::int64_t device, std::int64_t limit) { plans(device).set_count_limit(limit); });

  api.def("plan_cache_set_memsize(device, limit, strict)",
          [](std::int64_t device, std::int64_t limit, bool strict) {
            plans(device).set_byte_limit(limit, strict);
          });

  api.def("finish_compiling()", [] { ProcessState::instance().finish_compiling(); });
  api.def("wait_for_kernels()", [] {
    ProcessState& process = ProcessState::instance();
    for (const DeviceId device : process.used_devices()) {
      for (const auto& plan : process.device(device).plans.plans()) plan->specialize();
    }
  });
  api.def("plan_cache_clear(device)", [](std::int64_t device) {
    ProcessState::instance().device(checked_device(device)).plans.clear();
  });

  api.def("plan_cache_find(device, key)", [](std::int64_t device, const std::string& key) {
    return optional_node_record(plans(device).find(key));
  });

  api.def("plan_cache_contains(device, key)",
          [](std::int64_t device, const std::string& key) { return plans(device).contains(key); });

  api.def("plan_cache_erase(device, key)",
          [](std::int64_t device, const std::string& key) { return plans(device).erase(key); });

  api.def("plan_cache_newest(device)",
          [](std::int64_t device) { return optional_node_record(plans(device).newest()); });

  api.def("plan_cache_after(device, first_use, last_use)",
          [](std::int64_t device, std::int64_t first_use, std::int64_t last_use) {
            return optional_node_record(plans(device).after(first_use, last_use));
          });
}

}  // namespace keel::c_api
