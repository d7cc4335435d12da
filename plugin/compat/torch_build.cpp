#include "plugin/compat/torch_build.h"

#include <caffe2/core/macros.h>

#include <map>
#include <string>

#include "runtime/errors.h"

namespace caffe2 {
[[gnu::weak, gnu::visibility("default")]] const std::map<std::string, std::string>&
GetBuildOptions();  // NOLINT(*-identifier-naming)
}  // namespace caffe2

namespace keel {
namespace {

/// Nightly builds share a version, and differ in the commit.
std::string identify(std::map<std::string, std::string> options) {
  const std::string& cuda = options["CUDA_VERSION"];
  return concat(options["TORCH_VERSION"], " (", cuda.empty() ? "no CUDA" : "CUDA " + cuda,
                ", commit ", options["COMMIT_SHA"].substr(0, 9), ')');
}

}  // namespace

void check_torch_build() {
  const std::string wanted = identify(CAFFE2_BUILD_STRINGS);
  const std::string found =
      caffe2::GetBuildOptions != nullptr ? identify(caffe2::GetBuildOptions()) : "this one";
  if (found == wanted) return;
  throw Error("Keel was built for PyTorch ", wanted, ", not ", found, ", so it has registered ",
              "nothing. Build it for this one: python -m torch_keel build");
}

}  // namespace keel
