// What CudaDriver can tell of graphs and their capture.
#include <sys/mman.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <unordered_set>

#include "runtime/cuda/cuda_driver.h"
#include "runtime/errors.h"

namespace keel {
namespace {

GraphNode from_cuda(CUgraphNode node) { return GraphNode{reinterpret_cast<std::uintptr_t>(node)}; }

/// None if any of its edges is a programmatic one, across which two kernels may overlap.
std::vector<CUgraphNode> dependencies_of(const DriverApi& api, GraphNode node) {
  auto* const handle = reinterpret_cast<CUgraphNode>(node);
  std::size_t count = 0;
  if (api.node_dependencies(handle, nullptr, &count) != CUDA_SUCCESS || count == 0) return {};
  std::vector<CUgraphNode> found(count);
  if (api.node_dependencies(handle, found.data(), &count) != CUDA_SUCCESS) return {};
  return found;
}

/// The number of a new graph. Before CUDA 13.1, only a graph's description gives it.
std::optional<std::uint64_t> next_graph_number(const DriverApi& api) {
  const Descriptor file(memfd_create("keel-graph", MFD_CLOEXEC));
  CUgraph graph = nullptr;
  if (!file || api.cuGraphCreate(&graph, 0) != CUDA_SUCCESS) return std::nullopt;
  api.cuGraphDebugDotPrint(graph, ("/proc/self/fd/" + std::to_string(file.number())).c_str(), 0);
  api.cuGraphDestroy(graph);

  std::array<char, 128> buffer{};
  if (pread(file.number(), buffer.data(), buffer.size() - 1, 0) < 0) return std::nullopt;
  const std::string_view text = buffer.data();
  constexpr std::string_view kLabel = "graph_";
  const std::size_t label = text.find(kLabel);
  std::uint64_t number = 0;
  if (label != std::string_view::npos) {
    std::from_chars(text.begin() + label + kLabel.size(), text.end(), number);
  }
  return number > 0 ? std::optional(number) : std::nullopt;
}

}  // namespace

bool CudaDriver::is_capturing(Stream stream) {
  // Allocations ask this, and only a default stream's handle needs a context.
  std::optional<Scope> scope;
  if (to_cuda(stream.id) <= CU_STREAM_PER_THREAD) {
    scope.emplace(*this, stream.device, caller_context(stream.device).handle);
  }
  const DriverApi& api = api_for(stream.device);
  CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
  const CUresult result = api.cuStreamIsCapturing(to_cuda(stream.id), &status);
  // The default stream is drawn into the capture of any stream that synchronises with it.
  if (result == CUDA_ERROR_STREAM_CAPTURE_IMPLICIT) return true;
  if (result != CUDA_SUCCESS) api.check(result, "cuStreamIsCapturing");
  return status != CU_STREAM_CAPTURE_STATUS_NONE;
}

std::vector<GraphNode> CudaDriver::capture_dependencies(Stream stream) {
  const Scope cuda(*this, stream.device, caller_context(stream.device).handle);
  CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
  const CUgraphNode* nodes = nullptr;
  std::size_t count = 0;
  cuda->check(cuda->capture_info(to_cuda(stream.id), &status, nullptr, nullptr, &nodes, &count),
              "cuStreamGetCaptureInfo");
  if (status != CU_STREAM_CAPTURE_STATUS_ACTIVE) {
    throw DriverError("The stream's capture has already failed or ended.");
  }
  std::vector<GraphNode> found;
  for (CUgraphNode node : std::span(nodes, count)) found.push_back(from_cuda(node));
  return found;
}

std::vector<GraphNode> CudaDriver::capture_ancestors(Stream stream) {
  std::vector<GraphNode> found = capture_dependencies(stream);
  std::unordered_set<GraphNode> seen(found.begin(), found.end());
  for (std::size_t next = 0; next < found.size(); ++next) {
    for (CUgraphNode earlier : dependencies_of(*api_, found[next])) {
      if (seen.insert(from_cuda(earlier)).second) found.push_back(from_cuda(earlier));
    }
  }
  return found;
}

std::optional<std::uint64_t> CudaDriver::graph_count() try {
  // The numbers are the process's, whichever CudaDriver takes them.
  static std::mutex mutex;
  static std::uint64_t taken_here = 0;
  const auto opened = std::ranges::find_if(
      contexts_, [](const Context& context) { return context.handle != nullptr; });
  if (opened == contexts_.end()) return std::nullopt;
  const Scope cuda(*this, static_cast<DeviceId>(opened - contexts_.begin()));
  const std::lock_guard lock(mutex);
  const std::optional<std::uint64_t> number = next_graph_number(*api_);
  return number ? std::optional(*number - ++taken_here) : std::nullopt;
} catch (const Error&) {
  return std::nullopt;
}

}  // namespace keel
