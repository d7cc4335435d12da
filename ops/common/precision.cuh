#pragma once

namespace keel {

/// How a value, or each part of a complex one, is stored.
enum class Precision { float16, bfloat16, float32, float64 };

}  // namespace keel
