#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "ops/jit/jit.h"
#include "ops/plan/load_gate.h"
#include "ops/plan/loaded_program.h"

namespace keel {

/// The kernels of one PlanKey on a device. It runs any Program with that key.
///
/// It starts with general kernels, which need no compiler. If it is used again and again, its
/// specialized kernels are compiled in the background, and then take over for good.
class KernelPlan final : public Plan {
 public:
  KernelPlan(Jit& jit, DeviceId device, const PlanKey& key, std::size_t min_memsize);

  std::size_t memsize() const override { return memsize_; }
  /// The workspace depends on the batch, so each Program has its own figure.
  std::size_t workspace_size() const override { return 0; }
  std::size_t prepare(const Launch& launch, Stream stream) override;
  std::function<void()> compilation() override;
  void specialize() override;
  void launch(const Launch& launch, Stream stream) override;

 private:
  struct Job {
    std::shared_ptr<CompileJob> job;
    std::shared_ptr<std::optional<CompiledKernel>> result;
  };

  void load_now(std::optional<LoadedProgram>& program, const std::vector<KernelSpec>& specs,
                Variant variant, const UploadStream& uploads);
  void record_uploads(const UploadStream& uploads);
  void wait_for_uploads(Stream stream);
  bool runs_specialized(Stream stream) const;
  void advance(const Launch& launch, Stream stream);
  void look_in_the_cache();
  void make_jobs();
  void load_specialized();

  Jit& jit_;
  const DeviceId device_;
  const DeviceProperties gpu_;
  const std::vector<KernelSpec> specs_;
  const std::vector<KernelSpec> general_specs_;
  std::size_t memsize_ = 0;
  /// Straight from the driver, so that no graph's pool or user's MemPool comes to hold a table.
  Storage storage_;
  LazyBlock constants_;
  std::optional<LoadedProgram> setup_;
  std::optional<LoadedProgram> general_;  ///< Graphs and queued work may need it to the end.
  std::optional<LoadedProgram> specialized_;
  EventPool events_;
  const Event uploaded_;
  Driver::Time upload_time_;
  bool is_uploading_ = false;  ///< That event is not yet known to have finished.

  // On the way to `specialized_`.
  std::size_t calls_ = 0;
  std::size_t work_ = 0;
  std::vector<Job> jobs_;  ///< One for each distinct kernel.
  bool is_queued_ = false;
  std::optional<LoadGate> gate_;  ///< Only while it may still get there.
};

}  // namespace keel
