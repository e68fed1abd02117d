// The row-wise operations of a layer.

// A block takes a row. Without an addend, `sum` is the input itself, and is only read.
extern "C" __global__ void __launch_bounds__(1024)
add_norm(const half* input, const half* addend, const float* weight, float epsilon, int width, half* sum, half* normed) {
    const size_t row = (size_t)blockIdx.x * width;
    float squares = 0;
#pragma unroll 4
    for (int at = threadIdx.x; at < width; at += 1024) {
        half number = __ldg(input + row + at);
        if (addend) sum[row + at] = number = narrow(widen(number) + widen(__ldg(addend + row + at)));
        squares += widen(number) * widen(number);
    }
    const float scale = rsqrtf(across_block(squares, Sum()) / width + epsilon);
#pragma unroll 4
    for (int at = threadIdx.x; at < width; at += 1024) {
        normed[row + at] = narrow(widen(sum[row + at]) * scale * __ldg(weight + at));
    }
}

// GELU in its tanh form is a sigmoid too, of a cubic.
extern "C" __global__ void gate(const half* input, int width, int is_silu, half* output) {
    const size_t row = (size_t)blockIdx.x * width;
    const int at = blockIdx.y * blockDim.x + threadIdx.x;
    if (at >= width) return;
    const float x = widen(input[2 * row + at]);
    const float inner = is_silu ? x : 1.5957691216f * (x + 0.044715f * x * x * x);
    output[row + at] = narrow(x / (1 + __expf(-inner)) * widen(input[2 * row + width + at]));
}
