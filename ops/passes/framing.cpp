#include "ops/passes/framing.h"

#include <span>

#include "ops/passes/addressing.h"

namespace keel {
namespace {

Padding padding_for(PadMode mode, int size) {
  if (mode == PadMode::reflect) return {-1, 0, size - 2};
  if (mode == PadMode::replicate) return {0, 0, size - 1};
  return mode == PadMode::circular ? Padding{1, size, 0} : Padding{1, 0, size};
}

PassShape shape_of(const Framing& framing) {
  PassShape shape{.kind = framing.kind,
                  .lengths = {static_cast<int>(framing.dimensions[0].length), 0},
                  .input = {framing.input},
                  .output = {framing.output},
                  .role = framing.role};
  if (framing.power != 2) shape.law = framing.power == 1 ? Law::magnitude : Law::general;
  if (adds_frames(framing.role)) shape.hop = static_cast<int>(framing.hop);
  if (framing.role == Role::synthesis) {
    shape.input = access_to(std::span(framing.dimensions).first(2), 1, framing.input,
                            /*centered=*/false, input_spacing);
  }
  return shape;
}

bool can_index(const Framing& framing, std::int64_t samples) {
  const std::int64_t frames = framing.dimensions[1].input_size;
  return framing.dimensions[0].length <= kLongestLine && framing.hop <= kLongestLine &&
         samples + 2 * framing.before <= kLongestSignal && frames * framing.hop <= kLongestSignal;
}

}  // namespace

std::optional<Schedule> schedule_frames(Framing framing, std::size_t shared_bytes) {
  const Dimension& frame = framing.dimensions[0];
  const std::int64_t samples = reads_frames(framing.role) ? frame.input_size : frame.output_size;
  if (!can_index(framing, samples)) return std::nullopt;
  const PassShape shape = shape_of(framing);
  if (shape.most_lanes(shared_bytes) == 0) return std::nullopt;
  // The gradient weighs the bins as it untangles them.
  if (shape.role == Role::spectrogram_gradient && !shape.fusion().packed) return std::nullopt;

  Cutting cutting{};
  cutting.pieces = Divisor(static_cast<unsigned>(framing.dimensions[1].input_size));
  cutting.origin = static_cast<int>(-framing.before);
  cutting.hop = static_cast<int>(framing.hop);
  cutting.padding = padding_for(framing.padding, static_cast<int>(samples));
  cutting.normalizes = framing.normalizes;

  std::optional<Addressing> addressing = address(shape, framing.dimensions);
  if (!addressing) return std::nullopt;
  addressing->cutting = cutting;
  return Schedule{.shapes = {shape}, .routes = {{*addressing}}, .works_in_place = false};
}

}  // namespace keel
