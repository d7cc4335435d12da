#include "ops/fft/four_step.h"

#include <algorithm>
#include <numeric>
#include <span>
#include <utility>

#include "ops/fft/addressing.h"
#include "ops/fft/cluster.h"
#include "ops/fft/row_split.h"
#include "ops/fft/tables.h"
#include "runtime/units.h"

namespace keel {
namespace {

/// The rows as they lie before or after a pass.
struct Rows {
  Place place;
  Precision precision;
  std::int64_t size;                  ///< Of each.
  std::vector<std::int64_t> strides;  ///< For each of the problem's dimensions.
  RowIo io{};

  Rows in_groups_of(std::int64_t group) const {
    Rows rows = *this;
    rows.io.group = static_cast<unsigned>(group);
    rows.io.contiguous = strides[0] == 1;
    return rows;
  }
  /// From one point to the next.
  std::int64_t point_stride() const {
    return strides[0] * (io.format == Format::real_pairs ? 2 : 1);
  }
};

class FourStepScheduler {
 public:
  FourStepScheduler(const Problem& problem, RowSplit split, const FourStepPlaces& places,
                    Target target, Schedule& schedule)
      : problem_(problem),
        split_(std::move(split)),
        points_(split_.points()),
        working_(working_precision(problem.input)),
        target_(target),
        input_(given_rows(places.input, /*is_input=*/true)),
        output_(given_rows(places.output, /*is_input=*/false)),
        scratch_(places.scratch),
        schedule_(schedule) {}

  bool run() {
    schedule_.packs_reals |= split_.algorithm == Algorithm::packed;
    return split_.algorithm == Algorithm::bluestein ? add_bluestein()
                                                    : add_cluster() || add_stockham();
  }

 private:
  Rows given_rows(Place place, bool is_input) const {
    const Kind kind = problem_.kind;
    const bool is_packed = split_.algorithm == Algorithm::packed;
    const bool is_real = is_input ? reads_real(kind) : writes_real(kind);
    const Format reals = is_packed ? Format::real_pairs : Format::real;
    const Dimension& row = problem_.dimensions[0];
    Rows rows{place,
              is_input ? problem_.input : problem_.output,
              is_input ? row.input_size : row.output_size,
              {},
              {.format = is_real ? reals : Format::complex,
               .centered = problem_.centered,
               .onesided = is_onesided(kind) && !is_real && !is_packed,
               .chirp = split_.algorithm == Algorithm::bluestein}};
    for (const Dimension& each : problem_.dimensions) {
      rows.strides.push_back(is_input ? each.input_stride : each.output_stride);
    }
    return rows;
  }

  /// The dimensions of the input or the output, from the innermost.
  std::vector<std::size_t> order_by(std::int64_t (*spacing)(const Dimension&)) const {
    std::vector<std::size_t> order(problem_.dimensions.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, {},
                             [&](std::size_t i) { return spacing(problem_.dimensions[i]); });
    return order;
  }

  Rows take_scratch(const std::vector<std::size_t>& order) {
    Rows rows{scratch_, working_, points_, std::vector<std::int64_t>(order.size())};
    std::int64_t stride = 1;
    for (const std::size_t i : order) {
      rows.strides[i] = stride;
      const std::int64_t size = i == 0 ? points_ : problem_.dimensions[i].input_size;
      stride *= stride == 1 ? aligned_row(size, kAlignedWideValues) : size;
    }
    scratch_.offset += round_up(stride * complex_size(working_), kSectorBytes);
    schedule_.workspace_size = std::max(schedule_.workspace_size, scratch_.offset);
    return rows;
  }

  /// The last pass writes the places that it reads, so it may find its input in the output.
  bool output_holds_points() const {
    const std::int64_t needed = output_.io.format == Format::real_pairs ? 2 * points_ : points_;
    return output_.io.format != Format::real && output_.precision == working_ &&
           !problem_.centered && output_.size >= needed;
  }

  StageOp op_of(std::size_t part) const {
    if (split_.algorithm != Algorithm::packed) return StageOp::butterfly;
    if (problem_.kind == Kind::c2r) return part == 0 ? StageOp::c2r_pre : StageOp::butterfly;
    return part + 1 == split_.parts.size() ? StageOp::r2c_post : StageOp::butterfly;
  }

  /// Both passes in one kernel, if a cluster holds a row. For rows that lie side by side it would
  /// have to hold several, and two passes are as fast.
  bool add_cluster() {
    if (split_.parts.size() != 2 || order_by(input_spacing)[0] != 0 ||
        order_by(output_spacing)[0] != 0) {
      return false;
    }
    const RowSplit::Part& first = split_.parts[0];
    const RowSplit::Part& second = split_.parts[1];
    const unsigned ffts = cluster_ffts_per_block(first.length, first.length, working_);
    if (ffts == 0 || cluster_ffts_per_block(second.length, second.length, working_) == 0)
      return false;
    const unsigned blocks = second.length / ffts;
    if (blocks < 2 || blocks > target_.max_cluster_blocks) return false;
    Rows between{{}, working_, points_, std::vector<std::int64_t>(problem_.dimensions.size())};
    between.strides[0] = 1;
    const std::size_t before = schedule_.passes.size();
    if (!add_pass(first, 1, op_of(0), input_.in_groups_of(second.length), between.in_groups_of(1),
                  blocks) ||
        !add_pass(second, first.length, op_of(1), between.in_groups_of(first.length),
                  output_.in_groups_of(first.length), blocks)) {
      schedule_.passes.resize(before);
      return false;
    }
    Pass& added = schedule_.passes[before];
    added.cluster = {blocks, static_cast<unsigned>(second.length),
                     static_cast<unsigned>(first.length), true};
    added.params.dense_input_bytes = dense_input_bytes(problem_, 1);
    return true;
  }

  bool add_stockham() {
    const std::size_t count = split_.parts.size();
    Rows from = input_;
    std::int64_t done = 1;
    for (std::size_t i = 0; i < count; done *= split_.parts[i++].length) {
      const bool is_last = i + 1 == count;
      const bool writes_output =
          is_last || (i + 2 == count && output_holds_points() && from.place != output_.place);
      const Rows to = writes_output ? output_ : take_scratch(order_by(output_spacing));
      if (writes_output && from.place.buffer == Buffer::input) schedule_.works_in_place = false;
      const RowSplit::Part& part = split_.parts[i];
      if (!add_pass(part, done, op_of(i), from.in_groups_of(points_ / part.length),
                    to.in_groups_of(done))) {
        return false;
      }
      from = to;
    }
    return true;
  }

  /// The middle pass works in place on whole rows of the matrix, unless it has to reorder the
  /// batch.
  bool add_bluestein() {
    const RowSplit::Part& outer = split_.parts[0];
    const RowSplit::Part& middle = split_.parts[1];
    const auto input_order = order_by(input_spacing);
    const auto output_order = order_by(output_spacing);
    const Rows before = take_scratch(input_order);
    const Rows after = input_order[0] == output_order[0] ? before : take_scratch(output_order);
    const auto columns = [&](const Rows& rows) { return rows.in_groups_of(middle.length); };
    if (!add_pass(outer, 1, StageOp::butterfly, columns(input_), columns(before)) ||
        !add_pass(middle, outer.length, StageOp::bluestein, before.in_groups_of(1),
                  after.in_groups_of(1)) ||
        !add_pass(outer, middle.length, StageOp::butterfly, columns(after), columns(output_))) {
      return false;
    }
    const Chirp chirp =
        chirp_for(problem_.kind, static_cast<unsigned>(problem_.dimensions[0].length),
                  static_cast<unsigned>(points_));
    for (Pass& pass : std::span(schedule_.passes).last(3)) {
      pass.four_step->chirp = chirp;
      pass.four_step->constants_offset = schedule_.constants_size;
    }
    schedule_.constants_size +=
        round_up((points_ + chirp.length) * complex_size(working_), kSectorBytes);
    return true;
  }

  /// The pass's FFTs as a problem of their own: their points, then the columns, then the batch. The
  /// strides say only what lies next to what. `operand_stride` is the dimension's number.
  std::vector<Dimension> matrices(const FourStepConstants& pass, const Rows& from,
                                  const Rows& to) const {
    const auto points = [](const Rows& rows) { return rows.point_stride() * rows.io.group; };
    const auto columns = [&](const Rows& rows) {
      return rows.point_stride() * (rows.io.group == 1 ? pass.length : 1);
    };
    std::vector<Dimension> dimensions{
        {pass.length, pass.length, pass.length, points(from), points(to)},
        {0, pass.slots(), pass.slots(), columns(from), columns(to)}};
    for (std::size_t i = 1; i < problem_.dimensions.size(); ++i) {
      const std::int64_t size = problem_.dimensions[i].input_size;
      dimensions.push_back(
          {0, size, size, from.strides[i], to.strides[i], static_cast<std::int64_t>(i)});
    }
    return dimensions;
  }

  PassShape shape_of(const RowSplit::Part& part, std::int64_t done, const FourStepConstants& pass,
                     const Rows& from, const Rows& to) const {
    const std::vector<Dimension> seen = matrices(pass, from, to);
    const bool is_spectral = pass.op == StageOp::bluestein;
    const PassShape shape{
        .lengths = {part.length, 0},
        .input = access_to(seen, 1, from.precision, /*centered=*/false, input_spacing),
        .output = access_to(seen, 1, to.precision, /*centered=*/false, output_spacing),
        .fusion = {.spectral = is_spectral,
                   .reads_operands = is_spectral || pass.in.chirp || pass.out.chirp,
                   .prefetches = !pass.is_pairwise(),
                   .ends_in_shared = pass.op == StageOp::r2c_post,
                   .has_two_halves = pass.is_pairwise()},
        .radices = {part.radices},
        .earlier = {static_cast<int>(done), split_.factors_twiddles}};
    PassShape narrow = shape;
    if (pass.in.group == 1) narrow.input = interleaved(shape.input, seen, 1, input_spacing);
    if (pass.out.group == 1) narrow.output = interleaved(shape.output, seen, 1, output_spacing);
    return suits_interleaving(narrow, target_.shared_bytes) ? narrow : shape;
  }

  bool add_pass(const RowSplit::Part& part, std::int64_t done, StageOp op, const Rows& from,
                const Rows& to, unsigned cluster_blocks = 1) {
    const FourStepConstants pass{.length = static_cast<unsigned>(part.length),
                                 .columns = static_cast<unsigned>(points_ / part.length),
                                 .in = from.io,
                                 .out = to.io,
                                 .op = op};
    PassShape shape = shape_of(part, done, pass, from, to);
    std::vector<Dimension> seen = matrices(pass, from, to);
    if (cluster_blocks > 1) {
      shape.fusion.prefetches = false;
      shape.fusion.ffts_per_block = pass.columns / cluster_blocks;
      shape.fusion.loads_shared = done > 1;
      if (std::cmp_less(shape.max_ffts_per_block(target_.shared_bytes),
                        shape.fusion.ffts_per_block))
        return false;
    } else {
      sort_batch(shape, std::span(seen).subspan(1));
    }
    // The kernel finds a column's points in its row by itself.
    seen[0] = {part.length, from.size, to.size, from.strides[0], to.strides[0]};
    std::int64_t inner = 1;
    bool is_inside = true;
    for (Dimension& each : std::span(seen).subspan(1)) {
      if (std::exchange(each.operand_stride, 0) == 0) {
        each.input_stride = each.output_stride = 0;
        is_inside = false;
      }
      if (is_inside) inner *= each.input_size;
    }
    std::optional<FftParams> params = make_params(shape, seen, BatchOrder::as_given);
    if (!params) return false;
    const std::int64_t length = problem_.dimensions[0].length;
    params->nyquist_bin = length % 2 == 0 ? static_cast<unsigned>(length / 2) : 0;
    schedule_.passes.push_back({shape, *params, from.place, to.place,
                                FourStepPass{pass, Divisor(static_cast<unsigned>(inner))}});
    return true;
  }

  const Problem& problem_;
  const RowSplit split_;
  const std::int64_t points_;
  const Precision working_;
  const Target target_;
  const Rows input_;
  const Rows output_;
  Place scratch_;
  Schedule& schedule_;
};

}  // namespace

const char* schedule_four_step(const Problem& rows, const FourStepPlaces& places, Target target,
                               Schedule& schedule) {
  const std::optional<RowSplit> split = split_row(
      rows.kind, rows.dimensions[0].length, working_precision(rows.input), target.shared_bytes);
  if (!split) return "a line is too long for Keel's kernels";
  return FourStepScheduler(rows, *split, places, target, schedule).run() ? nullptr : kTooScattered;
}

}  // namespace keel
