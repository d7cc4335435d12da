// With this in LD_PRELOAD, a program that finds the driver by dlsym sees no virtual memory on any
// GPU. With REFUSE_PAGES set, it is reported and then refused, as under WSL.
#define _GNU_SOURCE
#include <cuda.h>
#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

typedef void* (*FindSymbol)(void*, const char*);
typedef CUresult (*GetAttribute)(int*, CUdevice_attribute, CUdevice);

static _Atomic GetAttribute real_get_attribute;

static CUresult get_attribute(int* value, CUdevice_attribute attribute, CUdevice device) {
  const CUresult result = real_get_attribute(value, attribute, device);
  if (attribute == CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED) *value = 0;
  return result;
}

static CUresult refuse(void) { return CUDA_ERROR_UNKNOWN; }

static FindSymbol real_dlsym(void) {
  // Its version since it moved into libc, and its earlier ones on x86-64 and Arm.
  static const char* const versions[] = {"GLIBC_2.34", "GLIBC_2.2.5", "GLIBC_2.17"};
  static _Atomic FindSymbol found;
  for (int i = 0; i < 3 && !found; ++i) found = (FindSymbol)dlvsym(RTLD_NEXT, "dlsym", versions[i]);
  return found;
}

void* dlsym(void* library, const char* name) {
  const int refuses = getenv("REFUSE_PAGES") != NULL;
  if (refuses && strcmp(name, "cuMemSetAccess") == 0) return (void*)refuse;
  // RTLD_NEXT depends on who calls, so this must be compiled to a tail call.
  if (refuses || strcmp(name, "cuDeviceGetAttribute") != 0) return real_dlsym()(library, name);
  void* const function = real_dlsym()(library, name);
  if (function == NULL) return NULL;
  real_get_attribute = (GetAttribute)function;
  return (void*)get_attribute;
}
