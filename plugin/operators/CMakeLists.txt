# A folder includes only those that are listed before it.
target_sources(keel PRIVATE
  common/result_dtypes.cpp
  common/run_program.cpp
  common/torch_plan_cache.cpp
  fft/cpu_transform.cpp
  fft/fft.cpp
  fft/out_argument.cpp
  fft/output_layout.cpp
  fft/roll.cpp
  fft/schemas.cpp
  fft/split_transform.cpp
  fft/staged_transform.cpp
  fft/transform.cpp
  stft/fused_short_time.cpp
  stft/short_time_operator.cpp
  stft/stft.cpp
  stft/unfused_short_time.cpp
  stft/window_check.cpp
  conv/compute_convolution.cpp
  conv/convolve.cpp
  conv/fftconv.cpp
  dct/cosine_transform.cpp
  dct/dct.cpp
  dst/dst.cpp
  dst/sine_transform.cpp
  modes/low_modes.cpp
  modes/mix_modes.cpp
  modes/spectral_conv.cpp
  generated/description.cpp
  generated/generated_fft.cpp
  registration.cpp)

if(KEEL_WITH_CUDA)
  target_sources(keel PRIVATE
    common/gpu_launch.cpp
    fft/cuda_transform.cpp
    fft/cufft_transform.cpp
    fft/problem_of.cpp
    override/override.cpp
    override/override_bmm.cpp
    override/override_composites.cpp
    override/override_stft.cpp
    override/torch_order.cpp)
else()
  target_sources(keel PRIVATE no_gpu_transform.cpp)
endif()
