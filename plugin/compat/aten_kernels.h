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
#include <ATen/ops/fft_fft2_native.h>
#include <ATen/ops/fft_fft_native.h>
#include <ATen/ops/fft_fftn_native.h>
#include <ATen/ops/fft_fftshift_native.h>
#include <ATen/ops/fft_hfft2_native.h>
#include <ATen/ops/fft_hfft_native.h>
#include <ATen/ops/fft_hfftn_native.h>
#include <ATen/ops/fft_ifft2_native.h>
#include <ATen/ops/fft_ifft_native.h>
#include <ATen/ops/fft_ifftn_native.h>
#include <ATen/ops/fft_ifftshift_native.h>
#include <ATen/ops/fft_ihfft2_native.h>
#include <ATen/ops/fft_ihfft_native.h>
#include <ATen/ops/fft_ihfftn_native.h>
#include <ATen/ops/fft_irfft2_native.h>
#include <ATen/ops/fft_irfft_native.h>
#include <ATen/ops/fft_irfftn_native.h>
#include <ATen/ops/fft_rfft2_native.h>
#include <ATen/ops/fft_rfft_native.h>
#include <ATen/ops/fft_rfftn_native.h>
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
using at::native::fft_fft2_symint;
using at::native::fft_fft_symint;
using at::native::fft_fftn_symint;
using at::native::fft_fftshift;
using at::native::fft_hfft2_symint;
using at::native::fft_hfft_symint;
using at::native::fft_hfftn_symint;
using at::native::fft_ifft2_symint;
using at::native::fft_ifft_symint;
using at::native::fft_ifftn_symint;
using at::native::fft_ifftshift;
using at::native::fft_ihfft2_symint;
using at::native::fft_ihfft_symint;
using at::native::fft_ihfftn_symint;
using at::native::fft_irfft2_symint;
using at::native::fft_irfft_symint;
using at::native::fft_irfftn_symint;
using at::native::fft_rfft2_symint;
using at::native::fft_rfft_symint;
using at::native::fft_rfftn_symint;
using at::native::istft;
using at::native::stft;

}  // namespace keel::compat::aten
