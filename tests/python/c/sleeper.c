// An allocator for a MemPool, whose memory can be dropped and backed again at the same addresses.
#include <cuda.h>
#include <stdatomic.h>

static atomic_size_t lent_bytes;

size_t sleeper_lent(void) { return lent_bytes; }

CUresult sleeper_back(void* pointer, size_t size, int device) {
  const CUmemLocation gpu = {.type = CU_MEM_LOCATION_TYPE_DEVICE, .id = device};
  const CUmemAllocationProp kind = {.type = CU_MEM_ALLOCATION_TYPE_PINNED, .location = gpu};
  const CUmemAccessDesc access = {.location = gpu, .flags = CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
  CUmemGenericAllocationHandle memory;
  CUresult result = cuMemCreate(&memory, size, &kind, 0);
  if (result != CUDA_SUCCESS) return result;
  result = cuMemMap((CUdeviceptr)pointer, size, 0, memory, 0);
  // From here on, only the mapping keeps the memory.
  cuMemRelease(memory);
  return result != CUDA_SUCCESS ? result : cuMemSetAccess((CUdeviceptr)pointer, size, &access, 1);
}

CUresult sleeper_drop(void* pointer, size_t size) { return cuMemUnmap((CUdeviceptr)pointer, size); }

void* sleeper_allocate(size_t size, int device, CUstream stream) {
  CUdeviceptr address;
  if (cuMemAddressReserve(&address, size, 0, 0, 0) != CUDA_SUCCESS) return NULL;
  if (sleeper_back((void*)address, size, device) != CUDA_SUCCESS) {
    cuMemAddressFree(address, size);
    return NULL;
  }
  lent_bytes += size;
  return (void*)address;
}

void sleeper_free(void* pointer, size_t size, int device, CUstream stream) {
  // Unlike cudaFree, unmapping does not wait for queued work.
  cuCtxSynchronize();
  if (sleeper_drop(pointer, size) != CUDA_SUCCESS) return;
  if (cuMemAddressFree((CUdeviceptr)pointer, size) == CUDA_SUCCESS) lent_bytes -= size;
}
