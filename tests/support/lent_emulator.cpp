// The emulator in the form that `emulate_kernels` takes.
#include "tests/support/kernel_emulator.h"

extern "C" __attribute__((visibility("default"))) void emulate(const keel::Launch* launch,
                                                               std::size_t shared_bytes) {
  keel::emulator::run(*launch, shared_bytes, keel::emulator::ThreadOrder::falling);
}
