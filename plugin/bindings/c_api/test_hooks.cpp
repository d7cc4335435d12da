// The entry points that only the tests call.
#include "plugin/bindings/c_api/registry.h"
#include "plugin/operators/common/gpu_launch.h"
#include "plugin/operators/common/run_program.h"

namespace keel::c_api {

void define_test_hooks(Registry& api) {
  api.def("force_kernels(enabled)", force_kernels);
  api.def("emulate_kernels(emulator)", emulate_kernels);
}

}  // namespace keel::c_api
