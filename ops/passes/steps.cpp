#include "ops/passes/steps.h"

#include <span>

namespace keel {
namespace {

using Radices = std::vector<unsigned>;

/// Lines this short may need steps that only copy, to read and write whole sectors.
constexpr unsigned kShortLine = 128;

/// Adds each way to finish `begun` with `count` more radices that never grow. The largest comes
/// first because the first join needs no roots.
void factor(unsigned rest, unsigned count, Radices& begun, std::vector<Radices>& found) {
  if (count == 0) {
    if (rest == 1) found.push_back(begun);
    return;
  }
  for (unsigned radix = begun.empty() ? kLargestRadix : begun.back(); radix > 1; --radix) {
    if (rest % radix != 0) continue;
    begun.push_back(radix);
    factor(rest / radix, count - 1, begun, found);
    begun.pop_back();
  }
}

/// Those with the fewest radices, and with one more.
std::vector<Radices> factorings(unsigned points) {
  if (points == 1) return {{1}};
  std::vector<Radices> found;
  Radices begun;
  unsigned count = 1;
  while (found.empty()) factor(points, count++, begun, found);
  factor(points, count, begun, found);
  return found;
}

void add_joins(std::vector<Step>& steps, Step step, std::span<const unsigned> radices) {
  for (const unsigned radix : radices) {
    step.radix = radix;
    steps.push_back(step);
    step.done *= radix;
  }
}

Order order_for(const Access& access, int axis) {
  if (access.innermost == Innermost::batch) return Order::lanes;
  return static_cast<int>(access.innermost) == axis ? Order::points : Order::lines;
}

End memory_end(const PassShape& shape, const Access& access, int axis, bool real) {
  const bool packed = shape.method(axis).name == Method::Name::packed;
  const Place real_place = packed ? Place::pairs : Place::real;
  return {.place = real ? real_place : Place::complex,
          .contiguous = access.contiguous && order_for(access, axis) == Order::points,
          .centered = access.centered};
}

/// One end is a column of the long row. The twists between the passes go at the other, in the pass
/// that has no real values.
void join_to_long_row(const PassShape& shape, Step& first, Step& last) {
  End& outer = shape.split.is_first ? first.from : last.to;
  End& inner = shape.split.is_first ? last.to : first.from;
  outer.contiguous = true;
  outer.spacing = shape.split.other_length;
  outer.mirrored = shape.is_mirrored();
  inner.twisted = shape.split.one_sided ? shape.is_mirrored() : shape.split.is_first;
}

/// The way back starts with the radix that the way there ends with, so that they share a step.
void add_way_back(std::vector<Step>& steps, Step step, const Radices& radices) {
  steps.back().work = Work::convolve;
  step.done = radices.back();
  add_joins(steps, step, Radices(radices.rbegin() + 1, radices.rend()));
}

/// What the role changes at the ends.
void fuse(const PassShape& shape, Step& first, Step& last) {
  if (shape.role == Role::convolution) {
    last.to.place = first.from.place;
    first.from.folded = last.to.folded = reads_real(shape.kind);
  }
  if (adds_frames(shape.role)) {
    last.to.place = Place::shared;
    last.gives_frames = true;
  }
}

std::vector<Step> make_steps(const PassShape& shape, int axis, const Radices& radices) {
  const Method method = shape.method(axis);
  const Kind kind = shape.kind_of(axis);
  Step step;
  step.axis = axis;
  step.points = method.points;
  step.lines = shape.lines(axis);
  step.row_lanes = shape.row_lanes();
  step.fusion = shape.fusion();
  step.order = order_for(axis == 0 ? shape.input : shape.output, axis);

  std::vector<Step> steps;
  add_joins(steps, step, radices);
  if (shape.role == Role::spectrogram_gradient) {
    steps.push_back(step);
    steps.back().radix = 2;
    steps.back().work = Work::reweigh;
    add_joins(steps, step, radices);
  } else if (method.name == Method::Name::packed) {
    step.radix = 2;
    step.work = kind == Kind::real_to_half ? Work::untangle : Work::tangle;
    steps.insert(step.work == Work::tangle ? steps.begin() : steps.end(), step);
    if (shape.role == Role::cosine_3 && order_for(shape.output, axis) == Order::points) {
      step.radix = 1;
      step.work = Work::interleave;
      steps.push_back(step);
    }
  } else if (method.name == Method::Name::bluestein || shape.role == Role::convolution) {
    add_way_back(steps, step, radices);
  }

  Step& first = steps.front();
  Step& last = steps.back();
  if (axis == 0) first.from = memory_end(shape, shape.input, axis, reads_real(kind));
  if (axis == shape.axes() - 1) {
    // A lone step cannot change its order, as it has to write the points that it has read.
    if (steps.size() > 1) last.order = order_for(shape.output, axis);
    last.to = memory_end(shape, shape.output, axis, writes_real(kind));
  }
  if (shape.is_split()) join_to_long_row(shape, first, last);
  first.from.half = kind == Kind::half_to_real && method.name != Method::Name::packed;
  last.to.half = kind == Kind::real_to_half && method.name != Method::Name::packed;
  first.from.chirped = last.to.chirped = method.name == Method::Name::bluestein;
  fuse(shape, first, last);
  return steps;
}

}  // namespace

std::vector<std::vector<Step>> ways_to_transform(const PassShape& shape, int axis) {
  const Method method = shape.method(axis);
  const auto points = static_cast<unsigned>(method.points);
  const bool may_copy = points <= kShortLine && method.name != Method::Name::bluestein &&
                        !shape.is_split() && shape.role != Role::convolution;
  std::vector<std::vector<Step>> ways;
  for (const Radices& radices : factorings(points)) {
    for (const bool copies_in : {false, true}) {
      for (const bool copies_out : {false, true}) {
        if ((copies_in || copies_out) && !may_copy) continue;
        Radices all = radices;
        if (copies_in) all.insert(all.begin(), 1);
        if (copies_out) all.push_back(1);
        ways.push_back(make_steps(shape, axis, all));
      }
    }
  }
  return ways;
}

}  // namespace keel
