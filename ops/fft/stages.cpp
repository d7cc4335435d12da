#include "ops/fft/stages.h"

#include <algorithm>
#include <span>

namespace keel {
namespace {

using Factors = std::vector<unsigned>;

/// Lines this short may need stages that only copy, to read and write whole sectors.
constexpr unsigned kShortLine = 128;

/// Adds each way to finish `begun` with `count` more radices that never grow. The largest comes
/// first because the first stage needs no twiddles.
void factor(unsigned rest, unsigned count, Factors& begun, std::vector<Factors>& found) {
  if (count == 0) {
    if (rest == 1) found.push_back(begun);
    return;
  }
  for (unsigned radix = begun.empty() ? kMaxRadix : begun.back(); radix > 1; --radix) {
    if (rest % radix != 0) continue;
    begun.push_back(radix);
    factor(rest / radix, count - 1, begun, found);
    begun.pop_back();
  }
}

/// Those with the fewest radices, and with one more.
std::vector<Factors> factorings(unsigned points) {
  if (points == 1) return {{1}};
  std::vector<Factors> found;
  Factors begun;
  unsigned count = 1;
  while (found.empty()) factor(points, count++, begun, found);
  if (count <= kMaxRadices) factor(points, count, begun, found);
  return found;
}

Factors factors_of(const Radices& radices) {
  return {radices.begin(), std::ranges::find(radices, 0)};
}

void add_butterflies(std::vector<Stage>& stages, Stage stage, std::span<const unsigned> radices) {
  for (const unsigned radix : radices) {
    stage.radix = radix;
    stages.push_back(stage);
    stage.sub_length *= radix;
  }
}

ThreadMapping mapping_for(const Access& access, int axis) {
  if (access.innermost == Innermost::batch) return ThreadMapping::ffts;
  return static_cast<int>(access.innermost) == axis ? ThreadMapping::points : ThreadMapping::lines;
}

void map_threads(Stage& stage, const Access& access) {
  stage.mapping = mapping_for(access, stage.axis);
  stage.interleaved = access.interleaved;
}

StageIo memory_io(const PassShape& shape, const Access& access, int axis, bool real) {
  const bool packed = shape.algorithm(axis) == Algorithm::packed;
  const Format real_place = packed ? Format::real_pairs : Format::real;
  return {.format = real ? real_place : Format::complex,
          .contiguous = access.contiguous && mapping_for(access, axis) == ThreadMapping::points,
          .centered = access.centered};
}

/// The inverse FFT starts with the radix that the forward one ends with, so they share a stage.
void add_inverse(std::vector<Stage>& stages, Stage stage, const Factors& radices, StageOp between) {
  stages.back().op = between;
  stage.sub_length = radices.back();
  stage.twiddles = {};
  add_butterflies(stages, stage, Factors(radices.rbegin() + 1, radices.rend()));
}

Stage with_op(Stage stage, StageOp op, unsigned radix) {
  stage.op = op;
  stage.radix = radix;
  return stage;
}

/// Whether the butterflies next to a real FFT's conjugate pairs may take those too. Two of them
/// must leave a thread enough registers, and a line enough threads to fill its sectors.
bool can_mirror(const PassShape& shape, int axis, const Factors& radices) {
  const bool reads_bins = shape.kind_of(axis) == Kind::c2r;
  const unsigned radix = reads_bins ? radices.front() : radices.back();
  const unsigned items = shape.points(axis) / radix;
  return shape.algorithm(axis) == Algorithm::packed && radix % 2 == 0 && items % 2 == 0 &&
         radix * complex_size(shape.precision()) <= 128 &&
         (items >= (reads_bins ? 8 : 16) || shape.axes() == 2);
}

/// Adds an op on conjugate pairs to a stage of butterflies.
void mirror(Stage& stage, StageOp op) {
  stage.op = op;
  stage.mirrored = true;
}

/// The stages along one axis, as if all of them read and wrote shared memory.
std::vector<Stage> inner_stages(const PassShape& shape, int axis, const Factors& radices,
                                bool mirrors) {
  Stage stage;
  stage.axis = axis;
  stage.points = shape.points(axis);
  stage.lines_per_fft = shape.lines(axis);
  stage.twiddles.columns = shape.earlier.length;
  stage.loads_shared = shape.fusion.loads_shared;
  stage.in_loop = shape.fusion.in_loop;
  map_threads(stage, axis == 0 ? shape.input : shape.output);

  std::vector<Stage> stages;
  add_butterflies(stages, stage, radices);
  const Algorithm algorithm = shape.algorithm(axis);
  if (algorithm == Algorithm::bluestein) {
    add_inverse(stages, stage, radices, StageOp::bluestein);
  } else if (algorithm == Algorithm::direct) {
    if (shape.fusion.spectral) add_inverse(stages, stage, radices, StageOp::spectral);
  } else if (shape.fusion.spectral && mirrors) {
    stages.back().mirrored = true;
    add_inverse(stages, stage, radices, StageOp::real_spectral);
  } else if (shape.fusion.spectral) {
    stages.push_back(with_op(stage, StageOp::real_spectral, 2));
    add_butterflies(stages, stage, Factors(radices.rbegin(), radices.rend()));
  } else if (shape.kind_of(axis) == Kind::r2c) {
    if (mirrors) {
      mirror(stages.back(), StageOp::r2c_post);
    } else {
      stages.push_back(with_op(stage, StageOp::r2c_post, 2));
    }
  } else {
    if (mirrors) {
      mirror(stages.front(), StageOp::c2r_pre);
    } else {
      stages.insert(stages.begin(), with_op(stage, StageOp::c2r_pre, 2));
    }
    if (shape.fusion.gathers && mapping_for(shape.output, axis) == ThreadMapping::points) {
      stages.push_back(with_op(stage, StageOp::gather, 1));
    }
  }
  return stages;
}

/// Under Bluestein's algorithm, the input and the output share the points between them. A one-sided
/// spectrum then has a third, and its real values the rest.
unsigned last_point_of(const StageIo& io, Kind kind, unsigned points) {
  if (io.chirp && is_onesided(kind)) return (io.onesided ? 1 : 2) * points / 3;
  return io.chirp || io.onesided ? points / 2 : io.last_point;
}

std::vector<Stage> make_stages(const PassShape& shape, int axis, const Factors& radices,
                               bool mirrors = false) {
  std::vector<Stage> stages = inner_stages(shape, axis, radices, mirrors);
  const Algorithm algorithm = shape.algorithm(axis);
  const Kind kind = shape.kind_of(axis);
  const Fusion& fusion = shape.fusion;
  Stage& first = stages.front();
  Stage& last = stages.back();
  if (axis == 0) first.in = memory_io(shape, shape.input, axis, reads_real(kind));
  if (axis == shape.axes() - 1) {
    // A lone stage cannot change its mapping, as each thread writes the points that it has read.
    if (stages.size() > 1) map_threads(last, shape.output);
    const bool returns_to_real = fusion.right_angle || (fusion.spectral && kind == Kind::r2c);
    last.out = memory_io(shape, shape.output, axis, writes_real(kind) || returns_to_real);
    if (fusion.ends_in_shared) last.out.format = Format::shared;
  }
  first.in.onesided = kind == Kind::c2r && algorithm != Algorithm::packed;
  last.out.onesided = kind == Kind::r2c && algorithm != Algorithm::packed;
  first.in.chirp = last.out.chirp = algorithm == Algorithm::bluestein;
  first.in.last_point = last_point_of(first.in, kind, first.points);
  last.out.last_point = last_point_of(last.out, kind, last.points);
  first.in.right_angle = last.out.right_angle = fusion.right_angle;
  return stages;
}

}  // namespace

std::vector<std::vector<Stage>> candidate_stages(const PassShape& shape, int axis) {
  const Algorithm algorithm = shape.algorithm(axis);
  const auto points = static_cast<unsigned>(shape.points(axis));
  const bool shares_a_stage = algorithm == Algorithm::bluestein ||
                              (algorithm == Algorithm::direct && shape.fusion.spectral);
  const bool may_copy = points <= kShortLine && !shares_a_stage;
  std::vector<std::vector<Stage>> candidates;
  const Factors given = factors_of(shape.radices.at(axis));
  for (const Factors& radices : given.empty() ? factorings(points) : std::vector<Factors>{given}) {
    for (const bool copies_in : {false, true}) {
      for (const bool copies_out : {false, true}) {
        if ((copies_in || copies_out) && !may_copy) continue;
        Factors all = radices;
        if (copies_in) all.insert(all.begin(), 1);
        if (copies_out) all.push_back(1);
        candidates.push_back(make_stages(shape, axis, all));
        // A thread has two butterflies of a mirrored stage, so that takes the smallest radix.
        if (given.empty() && shape.kind_of(axis) == Kind::c2r) std::ranges::reverse(all);
        if (can_mirror(shape, axis, all))
          candidates.push_back(make_stages(shape, axis, all, /*mirrors=*/true));
      }
    }
  }
  return candidates;
}

std::vector<Stage> essential_stages(const PassShape& shape, int axis) {
  return make_stages(shape, axis, factors_of(shape.radices.at(axis)));
}

Radices radices_of(const std::vector<Stage>& stages, int axis) {
  Radices radices{1};
  std::size_t count = 0;
  for (const Stage& stage : stages) {
    if (stage.axis != axis || stage.is_pairwise() || stage.radix == 1) continue;
    radices.at(count++) = static_cast<std::uint8_t>(stage.radix);
    if (stage.sub_length * stage.radix == stage.points) break;
  }
  return radices;
}

}  // namespace keel
