target_sources(keel PRIVATE
  cpu_transform.cpp
  derivatives.cpp
  fft.cpp
  kernel_site.cpp
  out_argument.cpp
  output_layout.cpp
  override_plan_cache.cpp
  result_types.cpp
  schemas.cpp
  signal/compute_convolution.cpp
  signal/convolve.cpp
  signal/cosine_transform.cpp
  signal/dct.cpp
  signal/fftconv.cpp
  signal/fused_short_time.cpp
  signal/short_time.cpp
  signal/staged_short_time.cpp
  signal/stft.cpp
  signal/window_check.cpp
  staged_transform.cpp
  transform.cpp)

if(KEEL_WITH_CUDA)
  target_sources(keel PRIVATE
    cuda_transform.cpp
    override.cpp
    signal/override_stft.cpp
    torch_order.cpp)
else()
  target_sources(keel PRIVATE no_gpu_transform.cpp)
endif()
