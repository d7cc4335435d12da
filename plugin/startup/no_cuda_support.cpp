#include "plugin/startup/cuda_support.h"

namespace keel {

CudaBackend make_cuda_backend(const Settings& /*settings*/) { return {}; }

}  // namespace keel
