// Attention over the pool of pages, for any mix of prompts and decoding, in three launches.
//
// A query is a row and one of the heads that share a key-value head. `attend` gives each warp a tile of up to 16 queries of
// one sequence, and a split of its pages. The warp keeps a running softmax, and `merge` joins the splits. So a single
// sequence still fills the card, and no matrix of scores is ever stored.

struct Row {
    int position;
    u32 slot;
};

struct Tile {
    int first_query, queries, first_page;
};

// A part is one split's weighted values, then its largest score and its sum of weights.
#define PART (HEAD_SIZE + 4)
#define CHUNKS ((HEAD_SIZE + 31) / 32)
static_assert(PAGE == 16, "a page is the keys of one product");

// A warp takes one head of one row. It norms and rotates it, and puts it among the queries or in the pool.
extern "C" __global__ void store(const half* projected, const Row* rows, const float* query_norm, const float* key_norm,
                                 float epsilon, const float* frequencies, int pairs, float amplitude, int heads,
                                 int kv_heads, half* queries, half* pool) {
    const size_t row = blockIdx.x;
    const int head = blockIdx.y * blockDim.y + threadIdx.y;
    if (head >= heads + 2 * kv_heads) return;
    const bool is_query = head < heads, is_value = head >= heads + kv_heads;
    const half* from = projected + (row * (heads + 2 * kv_heads) + head) * HEAD_SIZE;
    half* to = is_query ? queries + (row * heads + head) * HEAD_SIZE
                        : pool + ((size_t)rows[row].slot * 2 * kv_heads + head - heads) * HEAD_SIZE;

    const float* weight = is_value ? nullptr : is_query ? query_norm : key_norm;
    float squares = 0;
    for (int at = threadIdx.x; weight && at < HEAD_SIZE; at += 32) squares += widen(from[at]) * widen(from[at]);
    const float scale = rsqrtf(across_lanes<32>(squares, Sum()) / HEAD_SIZE + epsilon);
    const auto normed = [&](int at) { return widen(__ldg(from + at)) * (weight ? scale * __ldg(weight + at) : 1); };

    const int position = rows[row].position, turning = is_value ? 0 : pairs;
    for (int at = threadIdx.x; at < turning; at += 32) {
        float sine, cosine, first = normed(at), second = normed(at + pairs);
        sincosf(position * __ldg(frequencies + at), &sine, &cosine);
        to[at] = narrow((first * cosine - second * sine) * amplitude);
        to[at + pairs] = narrow((second * cosine + first * sine) * amplitude);
    }
    for (int at = 2 * turning + threadIdx.x; at < HEAD_SIZE; at += 32) to[at] = narrow(normed(at));
}

// Adds the product of a 16 by 16 and a 16 by 8 matrix, on the tensor cores. PTX's manual says which lane holds what.
__device__ inline void multiply(float (&sum)[4], u32 a0, u32 a1, u32 a2, u32 a3, u32 b0, u32 b1) {
    asm volatile("mma.sync.aligned.m16n8k16.row.col.f32." HALF "." HALF ".f32 "
                 "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
                 : "+f"(sum[0]), "+f"(sum[1]), "+f"(sum[2]), "+f"(sum[3])
                 : "r"(a0), "r"(a1), "r"(a2), "r"(a3), "r"(b0), "r"(b1));
}

// Of an 8 by 8 matrix, of which each lane holds two numbers.
__device__ inline u32 transposed(u32 pair) {
    asm volatile("movmatrix.sync.aligned.m8n8.trans.b16 %0, %0;" : "+r"(pair));
    return pair;
}

__device__ inline u32 packed(float low, float high) { return narrow(low) | (u32)narrow(high) << 16; }

// Four lanes share a head. Of each chunk of 32 numbers, a lane takes 8 in a row: a product does not care about the order of
// its terms, so long as both sides agree. What is not there reads as zeros.
__device__ inline void load_head(uint4 (&chunks)[CHUNKS], const half* head, bool is_there) {
#pragma unroll
    for (int chunk = 0; chunk < CHUNKS; chunk++) {
        const int at = 32 * chunk + 8 * (threadIdx.x % 4);
        chunks[chunk] = is_there && at < HEAD_SIZE ? __ldg((const uint4*)(head + at)) : make_uint4(0, 0, 0, 0);
    }
}

// A lane works on the queries `line` and `line + 8` of its tile, and loads the keys and values `line` and `line + 8` of a page.
extern "C" __global__ void __launch_bounds__(128)
attend(const half* queries, const half* pool, const Row* rows, const Tile* tiles, const u32* pages, int tile_count,
       int heads, int window, float scale, float* parts) {
    const int index = blockIdx.x * blockDim.y + threadIdx.y;
    if (index >= tile_count) return;
    const Tile tile = tiles[index];
    const int kv_head = blockIdx.y, kv_heads = gridDim.y, group = heads / kv_heads;
    const int line = threadIdx.x / 4, quarter = threadIdx.x % 4;

    uint4 query[2][CHUNKS];
    int position[2];
    size_t place[2];
#pragma unroll
    for (int q = 0; q < 2; q++) {
        const int own = tile.first_query + min(line + 8 * q, tile.queries - 1);
        position[q] = rows[own / group].position;
        place[q] = (size_t)(own / group) * heads + kv_head * group + own % group;
        load_head(query[q], queries + place[q] * HEAD_SIZE, true);
    }
    const int last_key = rows[(tile.first_query + tile.queries - 1) / group].position;
    const int first_page = max(rows[tile.first_query / group].position + 1 - window, 0) / PAGE;
    const int share = (last_key / PAGE - first_page) / gridDim.z + 1;
    const int start = first_page + blockIdx.z * share, end = min(start + share, last_key / PAGE + 1);

    float most[2] = {-1e30f, -1e30f}, total[2] = {0, 0}, mixed[CHUNKS][4][4] = {};
    for (int page = start; page < end; page++) {
        // The slots after the last key may hold anything, even another sequence's NaN.
        uint4 entry[2][CHUNKS];
        const auto load_page = [&](int head) {
#pragma unroll
            for (int k = 0; k < 2; k++) {
                const size_t slot = pages[tile.first_page + page] + line + 8 * k;
                load_head(entry[k], pool + (slot * 2 * kv_heads + head) * HEAD_SIZE, page * PAGE + line + 8 * k <= last_key);
            }
        };
        load_page(kv_head);
        // scores[k][2 * q + i] is that of query `line + 8 * q` and key `8 * k + 2 * quarter + i`.
        float scores[2][4] = {};
#pragma unroll
        for (int chunk = 0; chunk < CHUNKS; chunk++) {
            const uint4 upper = query[0][chunk], lower = query[1][chunk];
#pragma unroll
            for (int k = 0; k < 2; k++) {
                multiply(scores[k], upper.x, lower.x, upper.y, lower.y, entry[k][chunk].x, entry[k][chunk].y);
                multiply(scores[k], upper.z, lower.z, upper.w, lower.w, entry[k][chunk].z, entry[k][chunk].w);
            }
        }
        load_page(kv_heads + kv_head);

        u32 weights[2][2];
        float shrink[2];
#pragma unroll
        for (int q = 0; q < 2; q++) {
            float own[4], now = most[q];
#pragma unroll
            for (int at = 0; at < 4; at++) {
                const int back = position[q] - (page * PAGE + 8 * (at / 2) + 2 * quarter + at % 2);
                own[at] = back >= 0 && back < window ? scale * scores[at / 2][2 * q + at % 2] : MINUS_INFINITY;
                now = fmaxf(now, own[at]);
            }
            now = across_lanes<4>(now, Most());
            shrink[q] = __expf(most[q] - now);
            most[q] = now;
#pragma unroll
            for (int at = 0; at < 4; at++) own[at] = __expf(own[at] - now);
            total[q] = total[q] * shrink[q] + own[0] + own[1] + own[2] + own[3];
            weights[q][0] = packed(own[0], own[1]);
            weights[q][1] = packed(own[2], own[3]);
        }
#pragma unroll
        for (int chunk = 0; chunk < CHUNKS; chunk++) {
            const uint4 early = entry[0][chunk], late = entry[1][chunk];
            const u32 values[4][2] = {{early.x, late.x}, {early.y, late.y}, {early.z, late.z}, {early.w, late.w}};
#pragma unroll
            for (int pair = 0; pair < 4; pair++) {
#pragma unroll
                for (int at = 0; at < 4; at++) mixed[chunk][pair][at] *= shrink[at / 2];
                multiply(mixed[chunk][pair], weights[0][0], weights[1][0], weights[0][1], weights[1][1],
                         transposed(values[pair][0]), transposed(values[pair][1]));
            }
        }
    }

#pragma unroll
    for (int q = 0; q < 2; q++) {
        total[q] = across_lanes<4>(total[q], Sum());
        if (line + 8 * q >= tile.queries) continue;
        float* part = parts + (place[q] * gridDim.z + blockIdx.z) * PART;
        if (quarter == 0) *(float2*)(part + HEAD_SIZE) = make_float2(most[q], total[q]);
#pragma unroll
        for (int chunk = 0; chunk < CHUNKS; chunk++) {
#pragma unroll
            for (int pair = 0; pair < 4; pair += 2) {
                const int at = 32 * chunk + 8 * quarter + 2 * pair;
                const float4 four = make_float4(mixed[chunk][pair][2 * q], mixed[chunk][pair][2 * q + 1],
                                                mixed[chunk][pair + 1][2 * q], mixed[chunk][pair + 1][2 * q + 1]);
                if (at < HEAD_SIZE) *(float4*)(part + at) = four;
            }
        }
    }
}

// A block takes one head of one row, and a thread one of its numbers.
extern "C" __global__ void merge(const float* __restrict__ parts, int splits, half* output) {
    const float* first = parts + (size_t)blockIdx.x * splits * PART;
    float most = MINUS_INFINITY, total = 0, mixed = 0;
#pragma unroll 8
    for (int split = 0; split < splits; split++) most = fmaxf(most, first[split * PART + HEAD_SIZE]);
#pragma unroll 8
    for (int split = 0; split < splits; split++) {
        const float* part = first + split * PART;
        const float weight = __expf(part[HEAD_SIZE] - most);
        total += weight * part[HEAD_SIZE + 1];
        mixed += weight * part[threadIdx.x];
    }
    output[(size_t)blockIdx.x * HEAD_SIZE + threadIdx.x] = narrow(mixed / total);
}
