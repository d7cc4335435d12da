// What a kernel does around its transform, to make a signal operator of it.
#pragma once

namespace keel {

enum class Role {
  transform,    ///< Nothing.
  analysis,     ///< Each lane is a frame of a padded signal, under a window.
  spectrogram,  ///< The same, and it stores a power of each bin's magnitude.
  /// It analyses a frame, weighs the bins by their gradient, and synthesises from those.
  spectrogram_gradient,
  synthesis,    ///< Each lane gives a frame. They are windowed, and added where they overlap.
  convolution,  ///< Each lane is a block of a signal, taken there and back with a filter between.
  cosine_1,     ///< The discrete cosine transforms, by type.
  cosine_2,
  cosine_3,
  cosine_4,
};

constexpr bool reads_frames(Role role) {
  return role == Role::analysis || role == Role::spectrogram || role == Role::spectrogram_gradient;
}
constexpr bool adds_frames(Role role) {
  return role == Role::synthesis || role == Role::spectrogram_gradient;
}
constexpr bool is_cosine(Role role) { return role >= Role::cosine_1; }
/// Whether a row of the signal makes several lanes.
constexpr bool cuts_rows(Role role) { return role != Role::transform && !is_cosine(role); }

/// The power of the magnitude. The first two need no general one.
enum class Law { square, magnitude, general };

struct Fusion {
  Role role = Role::transform;
  bool complex = false;  ///< The signal is.
  bool packed = false;   ///< Each point is two of its samples.
  Law law = Law::square;
  unsigned length = 0;  ///< Of the transform, in samples.
  unsigned hop = 0;     ///< In samples, where frames are added.
  unsigned carry = 0;   ///< Where in shared memory the unfinished sums of those are.
  unsigned phases = 0;  ///< Where a cosine transform's table starts.

  /// The most frames that cover one sample.
  constexpr unsigned overlap() const { return (length + hop - 1) / hop; }
  /// The real values in a sample.
  constexpr unsigned width() const { return complex ? 2 : 1; }
};

}  // namespace keel
