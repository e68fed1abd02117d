// What the kernels share. The files are compiled as one, with IS_BF16, HEAD_SIZE and PAGE defined. They include no header,
// so that running them needs only the toolkit's libraries.

typedef unsigned short half;
typedef unsigned int u32;
typedef unsigned long long u64;

#define EVERY_LANE 0xFFFFFFFFu
#define MINUS_INFINITY __uint_as_float(0xFF800000u)

#if IS_BF16
#define HALF "bf16"
__device__ inline float widen(half number) { return __uint_as_float((u32)number << 16); }
#else
#define HALF "f16"
__device__ inline float widen(half number) {
    float wide;
    asm("cvt.f32.f16 %0, %1;" : "=f"(wide) : "h"(number));
    return wide;
}
#endif

__device__ inline half narrow(float number) {
    half narrowed;
    asm("cvt.rn." HALF ".f32 %0, %1;" : "=h"(narrowed) : "f"(number));
    return narrowed;
}

struct Sum {
    template <typename T> __device__ T operator()(T a, T b) const { return a + b; }
};

struct Most {
    template <typename T> __device__ T operator()(T a, T b) const { return a > b ? a : b; }
};

// Combines the values of each `lanes` neighbouring lanes, and gives each of them the result.
template <int lanes, typename T, typename Combine> __device__ inline T across_lanes(T value, Combine combine) {
    for (int distance = lanes / 2; distance > 0; distance /= 2) {
        value = combine(value, __shfl_xor_sync(EVERY_LANE, value, distance));
    }
    return value;
}

// The same for a block of 1,024 threads. The order is fixed, so a sum is the same every time.
template <typename T, typename Combine> __device__ inline T across_block(T value, Combine combine) {
    __shared__ T of_warps[32];
    value = across_lanes<32>(value, combine);
    __syncthreads();
    if (threadIdx.x % 32 == 0) of_warps[threadIdx.x / 32] = value;
    __syncthreads();
    return across_lanes<32>(of_warps[threadIdx.x % 32], combine);
}
