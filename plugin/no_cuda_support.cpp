#include "plugin/cuda_support.h"

namespace keel {

Gpus connect_gpus(const Settings& /*settings*/) { return {}; }

const char* why_no_gpu() { return "Keel was built without CUDA"; }

bool cuda_has_started() { return false; }

void use_keel_allocator(bool /*enabled*/) {}

void use_pinned_pool(bool /*enabled*/) {}

}  // namespace keel
