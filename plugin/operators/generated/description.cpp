#include "plugin/operators/generated/description.h"

#include <algorithm>
#include <cctype>
#include <charconv>

#include "plugin/operators/common/dtypes_and_dims.h"
#include "plugin/operators/common/kernel_site.h"

namespace keel {
namespace {

enum TransformField { kKind, kInverse, kScaling, kSwappedWeights, kTransformFields };

/// Takes the words of a description in order.
class Reader {
 public:
  Reader(std::string_view text, c10::SymIntArrayRef dynamic_sizes)
      : rest_(text), dynamic_sizes_(dynamic_sizes) {}

  bool is_done() const { return rest_.empty(); }
  std::size_t dynamic_count() const { return dynamic_count_; }

  at::ScalarType dtype(std::string_view label) {
    TORCH_CHECK(word() == label, kMisused);
    const auto found = c10::getStringToDtypeMap().find(std::string(word()));
    TORCH_CHECK(found != c10::getStringToDtypeMap().end(), kMisused);
    return found->second;
  }

  c10::SymDimVector numbers(std::string_view label) {
    TORCH_CHECK(word() == label, kMisused);
    c10::SymDimVector found;
    while (!is_done() && std::isalpha(static_cast<unsigned char>(rest_.front())) == 0) {
      const bool is_dynamic = rest_.starts_with('$');
      const std::string_view digits = word().substr(is_dynamic ? 1 : 0);
      std::int64_t number = 0;
      TORCH_CHECK(std::from_chars(digits.begin(), digits.end(), number).ec == std::errc(),
                  kMisused);
      found.push_back(is_dynamic ? dynamic_sizes_.at(number) : c10::SymInt(number));
      dynamic_count_ += is_dynamic ? 1 : 0;
    }
    return found;
  }

 private:
  std::string_view word() {
    const std::string_view first = rest_.substr(0, rest_.find(' '));
    rest_.remove_prefix(std::min(first.size() + 1, rest_.size()));
    return first;
  }

  std::string_view rest_;
  c10::SymIntArrayRef dynamic_sizes_;
  std::size_t dynamic_count_ = 0;
};

bool can_follow(Kind first, Kind second) {
  if (is_onesided(first) || is_onesided(second)) return first == Kind::r2c && second == Kind::c2r;
  return !writes_real(first) && !reads_real(second);
}

}  // namespace

GeneratedDescription::GeneratedDescription(std::string_view text,
                                           c10::SymIntArrayRef dynamic_sizes) {
  Reader reader(text, dynamic_sizes);
  const at::ScalarType precision = reader.dtype("precision:");
  const c10::SymDimVector fields = reader.numbers("transforms:");
  const c10::SymDimVector lengths = reader.numbers("lengths:");
  has_dynamic_length = reader.dynamic_count() > 0;
  TORCH_CHECK(precision == working_dtype(precision) && (lengths.size() == 1 || lengths.size() == 2),
              kMisused);
  TORCH_CHECK(
      fields.size() == kTransformFields || fields.size() == std::size_t{2} * kTransformFields,
      kMisused);
  for (std::size_t first = 0; first < fields.size(); first += kTransformFields) {
    const auto field = [&](TransformField which) { return fields[first + which].expect_int(); };
    const auto kind = static_cast<Kind>(field(kKind));
    TORCH_CHECK(kind >= Kind::c2c && kind <= Kind::c2r, kMisused);
    TORCH_CHECK(first == 0 || can_follow(transforms.front().kind, kind), kMisused);
    transforms.push_back({.dims = {1},
                          .lengths = lengths,
                          .output_lengths = {},
                          .kind = kind,
                          .inverse = field(kInverse) != 0,
                          .scaling = static_cast<Scaling>(field(kScaling)),
                          .swapped_weights = field(kSwappedWeights) != 0,
                          .precision = precision});
  }

  batch = reader.numbers("batch:");
  const c10::SymDimVector innermost = reader.numbers("innermost:");
  const auto place = [&](std::size_t i) {
    const std::int64_t number = innermost.at(i).expect_int();
    const auto found = static_cast<Innermost>(number);
    TORCH_CHECK(found == Innermost::batch ? !batch.empty()
                                          : number >= 0 && std::cmp_less(number, lengths.size()),
                kMisused);
    return found;
  };
  input = place(0);
  output = place(1);
  if (reader.is_done()) return;

  arguments = reader.numbers("arguments:");
  TORCH_CHECK(arguments.size() <= kMaxGeneratedSizes, kMisused);
  has_static_strides = reader.numbers("static_strides:").at(0).expect_int() != 0;
  while (!reader.is_done()) {
    results.push_back(
        {reader.dtype("result:"), reader.numbers("sizes:"), reader.numbers("strides:")});
  }
}

GeneratedPass GeneratedDescription::pass() const {
  GeneratedPass pass{.lengths = C10_AS_INTARRAYREF_SLOW(transforms.front().lengths).vec(),
                     .batch = C10_AS_INTARRAYREF_SLOW(batch).vec(),
                     .precision = precision_of(transforms.front().precision),
                     .input = input,
                     .output = output,
                     .has_dynamic_length = has_dynamic_length};
  TORCH_CHECK(std::ranges::min(pass.lengths) > 0, kMisused);
  for (const Transform& each : transforms)
    pass.transforms.push_back({each.kind, each.fft_scaling()});
  return pass;
}

}  // namespace keel
