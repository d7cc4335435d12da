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

/// All the lengths that share a convolution share its kernel, and so its name.
std::string kernel_name(const Pass& pass) {
  PassShape shape = pass.shape;
  const Method method = shape.method(0);
  if (method.name != Method::Name::bluestein || shape.role != Role::transform)
    return "keel_" + to_string(shape);
  shape.lengths[0] = method.points;
  return "keel_bluestein_" + to_string(shape);
}

template <typename = void>
struct AnyValue {
  template <typename Type>
  operator Type() const;  // NOLINT(*-explicit-*)
};

/// A member that was left out would take its default on the GPU, where no emulator shows it.
template <typename Whole, typename... Members>
std::string braced(const Members&... members) {
  static_assert(
      !requires {
        Whole{AnyValue<Members>()..., AnyValue<>()};
      },
      "It has more members.");
  return concat('{', concat(members, ',')..., '}');
}

std::string as_source(const End& end) {
  return braced<End>(concat("Place(", static_cast<int>(end.place), ')'), end.contiguous,
                     end.centered, end.half, end.chirped, end.spacing, end.mirrored, end.twisted,
                     end.folded, end.period, end.gap);
}

std::string as_source(const Fusion& fusion) {
  return braced<Fusion>(concat("Role(", static_cast<int>(fusion.role), ')'), fusion.complex,
                        fusion.packed, concat("Law(", static_cast<int>(fusion.law), ')'),
                        fusion.length, fusion.hop, fusion.carry, fusion.phases);
}

std::string as_source(const std::vector<Step>& steps) {
  std::string source;
  for (const Step& step : steps) {
    source += braced<Step>(
        concat("Work(", static_cast<int>(step.work), ')'), step.axis, step.points, step.radix,
        step.done, step.lanes, step.lines, step.slots,
        concat("Order(", static_cast<int>(step.order), ')'), as_source(step.from),
        as_source(step.to), step.lane_pitch, step.line_pitch, step.point_pitch, step.roots,
        step.factors, step.row_lanes, step.prefetches, as_source(step.fusion), step.gives_frames);
    source += ',';
  }
  return source;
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
  check(nvrtcCreateProgram(&program, "#include \"entry.cuh\"\n", "keel.cu",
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

CompiledKernel KernelCompiler::compile(const Pass& pass, int architecture) const {
  const std::string name = kernel_name(pass);
  const std::vector<std::string> options = {
      "--std=c++20",
      "--device-as-default-execution-space",
      concat("--gpu-architecture=sm_", architecture),
      concat("-DKEEL_NAME=", name),
      concat("-DKEEL_INPUT=", to_string(pass.shape.input.precision)),
      concat("-DKEEL_OUTPUT=", to_string(pass.shape.output.precision)),
      concat("-DKEEL_REAL=", to_string(pass.shape.precision())),
      concat("-DKEEL_THREADS=", pass.threads),
      concat("-DKEEL_BLOCKS=", pass.resident_blocks),
      concat("-DKEEL_STEPS=", as_source(pass.steps)),
  };
  const std::string saved_as = cache_key(options);
  if (auto cubin = cache_.read(saved_as)) return {name, std::move(*cubin)};

  log_.info("compiling ", name, " for sm_", architecture);
  std::string cubin = run_nvrtc(options);
  cache_.write(saved_as, cubin);
  return {name, std::move(cubin)};
}

}  // namespace keel
