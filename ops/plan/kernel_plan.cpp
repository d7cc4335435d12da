#include "ops/plan/kernel_plan.h"

#include <algorithm>

namespace keel {
namespace {

/// A call that moves fewer bytes counts as this many, since its time is mostly the host's.
constexpr std::size_t kSmallCall = 1_MiB;
/// What a plan's calls must have moved before it is worth a compilation.
constexpr std::size_t kWorkToCompile = 16_MiB;
/// An upload takes less, unless the GPU is busy.
constexpr std::chrono::milliseconds kUploadPatience{10};
constexpr std::size_t kCodeBytes = 32_KiB;  ///< An estimate for each kernel.

}  // namespace

KernelPlan::KernelPlan(Jit& jit, DeviceId device, const PlanKey& key, std::size_t min_memsize)
    : jit_(jit),
      device_(device),
      gpu_(jit.driver.properties(device)),
      specs_(key.kernels),
      general_specs_(key.general_kernels.empty() ? key.kernels : key.general_kernels),
      storage_({}, {}, Storage::Backend::of(jit.driver)),
      constants_(storage_, key.setup.constants_size, {Storage::Context::Kind::gpu, {device}}),
      events_(jit.driver, device),
      uploaded_(events_.take()) {
  const bool has_prebuilt = jit.prebuilt.supports(device) && !jit.compiler.inspects();
  const UploadStream uploads(jit.driver, device);
  if (const std::shared_ptr<const Program>& setup = key.setup.program) {
    load_now(setup_, setup->key.kernels, has_prebuilt ? Variant::general : Variant::specialized,
             uploads);
    const Buffers buffers{.constants = constants_.mutable_data()};
    const CudaDriver::Scope cuda(jit.driver, device);
    setup_->launch(*cuda, uploads.get(), *setup, buffers);
  }
  if (has_prebuilt && std::ranges::all_of(general_specs_, &KernelSpec::has_general_variant)) {
    load_now(general_, general_specs_, Variant::general, uploads);
    gate_.emplace(jit.driver, device);
  } else {
    load_now(specialized_, specs_, Variant::specialized, uploads);
  }
  record_uploads(uploads);
  // The specialized kernels will have much the same tables.
  const std::size_t tables = general_ ? 2 * general_->table_bytes() : specialized_->table_bytes();
  memsize_ = std::max(min_memsize,
                      distinct_kernels(specs_).size() * kCodeBytes + tables + constants_.size());
}

void KernelPlan::load_now(std::optional<LoadedProgram>& program,
                          const std::vector<KernelSpec>& specs, Variant variant,
                          const UploadStream& uploads) {
  program.emplace(jit_.driver, device_, specs, compile_kernels(jit_, device_, gpu_, specs, variant),
                  storage_, uploads);
}

void KernelPlan::record_uploads(const UploadStream& uploads) {
  // Earlier uploads had another stream, and the one event has to cover them too.
  if (is_uploading_) uploads.wait_for(*uploaded_);
  uploads.record(*uploaded_);
  is_uploading_ = true;
  upload_time_ = jit_.driver.now();
}

std::size_t KernelPlan::prepare(const Launch& launch, Stream stream) {
  if (launch.needs_specialized) specialize();
  if (gate_) advance(launch, stream);
  if (runs_specialized(stream)) return launch.program->workspace_size;
  if (!general_) {
    // Nothing is prebuilt for this GPU, and the stream can run no cluster.
    const UploadStream uploads(jit_.driver, device_);
    load_now(general_, general_specs_, Variant::specialized, uploads);
    record_uploads(uploads);
  }
  return launch.program->general().workspace_size;
}

bool KernelPlan::runs_specialized(Stream stream) const {
  return specialized_ && specialized_->can_run_on(jit_.driver, stream);
}

void KernelPlan::advance(const Launch& launch, Stream stream) {
  const bool is_capturing = jit_.driver.is_capturing(stream);
  work_ += std::max(launch.bytes, kSmallCall);
  if (++calls_ == 1 && launch.bytes > kSmallCall) look_in_the_cache();
  // What a graph captures recurs, if only in the process after this one.
  if (!is_queued_ && (is_capturing || (calls_ > 1 && work_ >= kWorkToCompile))) {
    make_jobs();
    for (const Job& each : jobs_) jit_.queue.submit(each.job);
    is_queued_ = true;
  }
  if (jobs_.empty() || !std::ranges::all_of(jobs_, &CompileJob::is_done, &Job::job)) return;
  const auto is_prebuilt = [](const Job& each) {
    return *each.result && (*each.result)->prebuilt != nullptr;
  };
  if (!std::ranges::all_of(jobs_, is_prebuilt) && !gate_->is_open(stream, is_capturing)) return;
  try {
    load_specialized();
  } catch (const Error& error) {
    jit_.log.warning("A plan keeps its general kernels, which are slower: ", error.what());
    gate_.reset();
    jobs_.clear();
  }
}

void KernelPlan::look_in_the_cache() {
  std::vector<Job> found;
  for (const KernelSpec& spec : distinct_kernels(specs_)) {
    std::optional<CompiledKernel> kernel =
        jit_.find(device_, gpu_.architecture, spec.build(gpu_.shared_memory_per_block));
    if (!kernel) return;
    found.push_back({std::make_shared<CompileJob>([] {}),
                     std::make_shared<std::optional<CompiledKernel>>(std::move(kernel))});
    found.back().job->run();
  }
  jobs_ = std::move(found);
  is_queued_ = true;
}

void KernelPlan::make_jobs() {
  if (!jobs_.empty()) return;
  for (const KernelSpec& spec : distinct_kernels(specs_)) {
    auto result = std::make_shared<std::optional<CompiledKernel>>();
    const auto compile = [&jit = jit_, device = device_, gpu = gpu_, spec, result] {
      *result = jit.compile(device, gpu.architecture, spec.build(gpu.shared_memory_per_block));
    };
    jobs_.push_back({std::make_shared<CompileJob>(compile), result});
  }
}

std::function<void()> KernelPlan::compilation() {
  if (!specialized_) make_jobs();
  return [jobs = jobs_] {
    for (const Job& each : jobs) each.job->run();
  };
}

void KernelPlan::specialize() {
  if (specialized_) return;
  compilation()();
  load_specialized();
}

void KernelPlan::load_specialized() {
  std::vector<CompiledKernel> compiled;
  for (const Job& each : jobs_) {
    each.job->check();
    compiled.push_back(each.result->value());
  }
  const UploadStream uploads(jit_.driver, device_);
  specialized_.emplace(jit_.driver, device_, specs_, compiled, storage_, uploads);
  record_uploads(uploads);
  gate_.reset();
  jobs_.clear();
}

void KernelPlan::wait_for_uploads(Stream stream) {
  const bool is_capturing = jit_.driver.is_capturing(stream);
  // A graph would keep the wait as a node, which not every kind of graph may have.
  const Driver::Time deadline = is_capturing ? upload_time_ + kUploadPatience : Driver::Time();
  is_uploading_ = !jit_.driver.wait_for_event_until(device_, *uploaded_, deadline);
  if (!is_uploading_) return;
  const CudaDriver::StreamScope cuda(jit_.driver, stream);
  const unsigned flags = is_capturing ? CU_EVENT_WAIT_EXTERNAL : CU_EVENT_WAIT_DEFAULT;
  cuda->check(cuda->cuStreamWaitEvent(cuda.stream(), to_cuda(*uploaded_), flags),
              "cuStreamWaitEvent");
}

void KernelPlan::launch(const Launch& launch, Stream stream) {
  if (is_uploading_) wait_for_uploads(stream);
  Buffers buffers = launch.buffers;
  if (setup_) buffers.constants = constants_.mutable_data();
  {
    const bool is_specialized = runs_specialized(stream);
    const CudaDriver::StreamScope cuda(jit_.driver, stream);
    if (is_specialized) return specialized_->launch(*cuda, cuda.stream(), *launch.program, buffers);
    general_->launch(*cuda, cuda.stream(), launch.program->general(), buffers);
  }
  if (gate_ && !jit_.driver.is_capturing(stream)) gate_->note_launch(stream);
}

}  // namespace keel
