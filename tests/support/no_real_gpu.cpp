#include "tests/support/test_gpu.h"

namespace keel {

std::unique_ptr<TestGpu> make_real_gpu() { return nullptr; }

}  // namespace keel
