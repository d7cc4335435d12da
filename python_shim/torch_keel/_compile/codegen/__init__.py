"""Generates the loads, stores and spectral functions of transforms, for `keel::_generated_fft`."""
