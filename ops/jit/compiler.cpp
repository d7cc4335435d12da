#include "ops/jit/compiler.h"

#include <nvrtc.h>

#include <algorithm>
#include <fstream>
#include <memory>
#include <type_traits>
#include <vector>

#include "ops/jit/cubin.h"
#include "ops/jit/embedded_headers.h"
#include "runtime/errors.h"

namespace keel {
namespace {

struct DestroyProgram {
  void operator()(nvrtcProgram program) const { nvrtcDestroyProgram(&program); }
};
using NvrtcProgram = std::unique_ptr<std::remove_pointer_t<nvrtcProgram>, DestroyProgram>;

void check(nvrtcResult result) {
  if (result != NVRTC_SUCCESS) throw DriverError("NVRTC failed: ", nvrtcGetErrorString(result));
}

KernelSource with_prelude(KernelSource source) {
  source.text.insert(0, "#include \"ops/jit/prelude.cuh\"\n");
  if (source.variant == Variant::general) source.text.insert(0, "#define KEEL_GENERAL\n");
  return source;
}

std::vector<std::string> options_for(const KernelSource& source, int architecture) {
  std::vector<std::string> options{"--std=c++20", "--device-as-default-execution-space",
                                   concat("--gpu-architecture=sm_", architecture)};
  if (!source.contracts) options.emplace_back("--fmad=false");
  return options;
}

/// Names everything that the machine code depends on.
std::string cache_key(const KernelSource& source, int architecture) {
  static const std::string& toolchain = *new std::string([] {
    int major = 0;
    int minor = 0;
    check(nvrtcVersion(&major, &minor));
    std::string text = concat("nvrtc ", major, '.', minor);
    for (const EmbeddedHeader& header : embedded_headers())
      text += concat(' ', digest(header.text));
    return text;
  }());
  std::string key = toolchain;
  for (const std::string& option : options_for(source, architecture)) key += concat(' ', option);
  return concat(key, '\n', source.text);
}

NvrtcProgram create_program(const KernelSource& source) {
  std::vector<const char*> paths;
  std::vector<const char*> texts;
  for (const EmbeddedHeader& header : embedded_headers()) {
    paths.push_back(header.path);
    texts.push_back(header.text);
  }
  nvrtcProgram program = nullptr;
  check(nvrtcCreateProgram(&program, source.text.c_str(), (source.name + ".cu").c_str(),
                           static_cast<int>(paths.size()), texts.data(), paths.data()));
  return NvrtcProgram(program);
}

template <typename GetSize, typename Get>
std::string read_output(const NvrtcProgram& program, GetSize get_size, Get get) {
  std::size_t size = 0;
  check(get_size(program.get(), &size));
  std::string output(size, '\0');
  check(get(program.get(), output.data()));
  return output;
}

std::string run_nvrtc(const KernelSource& source, const std::vector<std::string>& options) {
  std::vector<const char*> arguments;
  arguments.reserve(options.size());
  for (const std::string& option : options) arguments.push_back(option.c_str());
  const NvrtcProgram program = create_program(source);
  const nvrtcResult result =
      nvrtcCompileProgram(program.get(), static_cast<int>(arguments.size()), arguments.data());
  if (result != NVRTC_SUCCESS) {
    throw DriverError("NVRTC could not compile ", source.name, " (", nvrtcGetErrorString(result),
                      "):\n",
                      read_output(program, nvrtcGetProgramLogSize, nvrtcGetProgramLog).c_str());
  }
  return read_output(program, nvrtcGetCUBINSize, nvrtcGetCUBIN);
}

/// The switch asks for this line, so it is printed whatever the log's level.
void report_resources(const std::string& name, int architecture, const std::string& cubin) {
  const Log log(Log::Level::info);
  if (const std::optional<ResourceUsage> usage = resource_usage(cubin)) {
    log.info(name, " on sm_", architecture, ": ", usage->registers, " registers, ",
             usage->stack_bytes, " bytes of stack for spills");
  } else {
    log.info(name, " on sm_", architecture, ": its cubin does not say what registers it takes");
  }
}

}  // namespace

bool KernelCompiler::supports(int architecture) {
  int count = 0;
  check(nvrtcGetNumSupportedArchs(&count));
  std::vector<int> supported(count);
  check(nvrtcGetSupportedArchs(supported.data()));
  return std::ranges::count(supported, architecture) > 0;
}

std::string KernelCompiler::compile(const KernelSource& source, int architecture) const {
  const KernelSource whole = with_prelude(source);
  const std::string stem = concat(source.name, ".sm_", architecture);
  // The source goes first, so that it is there to read if it does not compile.
  dump(stem + ".cu", whole.text);
  std::optional<std::string> cubin = find(source, architecture);
  if (!cubin) {
    log_.info("compiling ", source.name, " for sm_", architecture);
    cubin = run_nvrtc(whole, options_for(source, architecture));
    cache_.write(cache_key(source, architecture), *cubin);
  }
  dump(stem + ".cubin", *cubin);
  if (options_.report_resources) report_resources(source.name, architecture, *cubin);
  return std::move(*cubin);
}

std::optional<std::string> KernelCompiler::find(const KernelSource& source,
                                                int architecture) const {
  return cache_.read(cache_key(source, architecture));
}

void KernelCompiler::dump(const std::string& file_name, const std::string& contents) const {
  if (options_.dump_folder.empty()) return;
  std::error_code ignored;  // Writing the file then fails too.
  std::filesystem::create_directories(options_.dump_folder, ignored);
  std::ofstream file(options_.dump_folder / file_name, std::ios::binary);
  file << contents;
  file.close();
  if (!file) {
    log_.warning(file_name, " was not written to ", options_.dump_folder,
                 ". Set KEEL_JIT_DUMP_DIR to a folder that you can write to.");
  }
}

}  // namespace keel
