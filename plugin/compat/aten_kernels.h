// PyTorch's own implementations of the operators that Keel replaces, and its private FFT operators.
#pragma once

#include <ATen/ops/_cufft_clear_plan_cache_native.h>
#include <ATen/ops/_cufft_get_plan_cache_max_size_native.h>
#include <ATen/ops/_cufft_get_plan_cache_size_native.h>
#include <ATen/ops/_cufft_set_plan_cache_max_size_native.h>
#include <ATen/ops/_fft_c2c.h>
#include <ATen/ops/_fft_c2c_native.h>
#include <ATen/ops/_fft_c2r.h>
#include <ATen/ops/_fft_c2r_native.h>
#include <ATen/ops/_fft_r2c.h>
#include <ATen/ops/_fft_r2c_native.h>
#include <ATen/ops/istft_native.h>
#include <ATen/ops/stft_native.h>

namespace keel::compat::aten {

// These go through the dispatcher.
using at::_fft_c2c;
using at::_fft_c2r;
using at::_fft_r2c;

// These do not, and so stay PyTorch's under the override.
using at::native::_cufft_clear_plan_cache;
using at::native::_cufft_get_plan_cache_max_size;
using at::native::_cufft_get_plan_cache_size;
using at::native::_cufft_set_plan_cache_max_size;
using at::native::_fft_c2c_cufft;
using at::native::_fft_c2c_cufft_out;
using at::native::_fft_c2r_cufft;
using at::native::_fft_c2r_cufft_out;
using at::native::_fft_r2c_cufft;
using at::native::_fft_r2c_cufft_out;
using at::native::istft;
using at::native::stft;

}  // namespace keel::compat::aten
