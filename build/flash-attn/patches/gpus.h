// Added by kernelkiln: lets the launch templates skip a tile shape that no GPU would choose.
#pragma once

namespace kiln {

// Shared memory in KB, from the table of compute capabilities in the CUDA programming guide.
struct Gpu {
  int runs, per_block, per_sm;
  bool is_sm8x;
};
constexpr Gpu gpus[] = {
    {800, 163, 164, false},   // 8.0
    {800, 99, 100, true},     // 8.6 and 8.9
    {800, 163, 164, true},    // 8.7
    {900, 227, 228, false},   // 9.0
    {1000, 227, 228, false},  // 10.x
    {1200, 99, 100, false},   // 12.x
};

// The wheel has no PTX, so it runs on no other GPU. Code that is not listed keeps every shape.
template <typename Test> constexpr bool holds_on_some_gpu(Test test) {
  constexpr int built[] = {__CUDA_ARCH_LIST__};
  for (int code : built) {
    bool listed = false;
    for (Gpu gpu : gpus) {
      if (gpu.runs != code) continue;
      if (test(gpu.per_block * 1024, gpu.per_sm * 1024, gpu.is_sm8x)) return true;
      listed = true;
    }
    if (!listed) return true;
  }
  return false;
}

}  // namespace kiln

// The statement after this is compiled only if it could be reached.
#define KILN_IF_POSSIBLE(condition)                                                             \
  if constexpr (!::kiln::holds_on_some_gpu(                                                     \
                    [](int max_smem_per_block, int max_smem_per_sm, bool is_sm8x) {             \
                      return condition;                                                         \
                    }))                                                                         \
    KILN_CUDA_CHECK(cudaErrorNoKernelImageForDevice);                                           \
  else
