#include "ops/cuda/kernel_compiler.h"

#include <nvrtc.h>

#include <algorithm>
#include <memory>
#include <type_traits>
#include <vector>

#include "ops/kernel_sources.h"
#include "runtime/errors.h"

namespace keel {
namespace {

struct DestroyProgram {
  void operator()(nvrtcProgram program) const { nvrtcDestroyProgram(&program); }
};
using Program = std::unique_ptr<std::remove_pointer_t<nvrtcProgram>, DestroyProgram>;

void check(nvrtcResult result) {
  if (result != NVRTC_SUCCESS) throw DriverError("NVRTC failed: ", nvrtcGetErrorString(result));
}

/// Names everything that the machine code depends on.
std::string cache_key(const std::vector<std::string>& options) {
  int major = 0;
  int minor = 0;
  check(nvrtcVersion(&major, &minor));
  std::string key = concat("nvrtc ", major, '.', minor);
  for (const KernelSource& source : kernel_sources()) key += concat(' ', digest(source.text));
  for (const std::string& option : options) key += concat(' ', option);
  return key;
}

Program create_program() {
  std::vector<const char*> names;
  std::vector<const char*> texts;
  for (const KernelSource& source : kernel_sources()) {
    names.push_back(source.name);
    texts.push_back(source.text);
  }
  nvrtcProgram program = nullptr;
  check(nvrtcCreateProgram(&program, "#include \"row_entry.cuh\"\n", "keel.cu",
                           static_cast<int>(names.size()), texts.data(), names.data()));
  return Program(program);
}

template <typename GetSize, typename Get>
std::string read_output(const Program& program, GetSize get_size, Get get) {
  std::size_t size = 0;
  check(get_size(program.get(), &size));
  std::string output(size, '\0');
  check(get(program.get(), output.data()));
  return output;
}

std::string run_nvrtc(const std::vector<std::string>& options) {
  std::vector<const char*> arguments;
  arguments.reserve(options.size());
  for (const std::string& option : options) arguments.push_back(option.c_str());
  const Program program = create_program();
  const nvrtcResult result =
      nvrtcCompileProgram(program.get(), static_cast<int>(arguments.size()), arguments.data());
  if (result != NVRTC_SUCCESS) {
    throw DriverError("NVRTC could not compile one of Keel's kernels (",
                      nvrtcGetErrorString(result), "):\n",
                      read_output(program, nvrtcGetProgramLogSize, nvrtcGetProgramLog).c_str());
  }
  return read_output(program, nvrtcGetCUBINSize, nvrtcGetCUBIN);
}

}  // namespace

bool KernelCompiler::supports(int architecture) {
  int count = 0;
  check(nvrtcGetNumSupportedArchs(&count));
  std::vector<int> supported(count);
  check(nvrtcGetSupportedArchs(supported.data()));
  return std::ranges::count(supported, architecture) > 0;
}

CompiledKernel KernelCompiler::compile(const PlanKey& key, int architecture) const {
  const std::string name = concat("keel_", to_string(key.kind), '_', key.lengths.front());
  const std::vector<std::string> options = {
      "--std=c++20",
      "--device-as-default-execution-space",
      concat("--gpu-architecture=sm_", architecture),
      concat("-DKEEL_NAME=", name),
      concat("-DKEEL_KIND=", static_cast<int>(key.kind)),
      concat("-DKEEL_LENGTH=", key.lengths.front()),
  };
  const std::string saved_as = cache_key(options);
  if (auto cubin = cache_.read(saved_as)) return {name, std::move(*cubin)};

  log_.info("compiling ", name, " for sm_", architecture);
  std::string cubin = run_nvrtc(options);
  cache_.write(saved_as, cubin);
  return {name, std::move(cubin)};
}

}  // namespace keel
