// Masks, adjusts, filters and draws in one launch, with a block for each pick. It stores nothing as wide as the vocabulary
// but the mask: each question is another pass over the row of logits, which stays in the cache.

#define NONE 0xFFFFFFFFu
#define LARGEST_FLOAT 3.402823466e38f

// Masks and adjustments are named by where they start in the plan.
struct Pick {
    u32 row, masks[2], given, likeliest, first_adjustment, adjustments, top_k;
    float temperature, top_p, least_score;
    u32 noise[2];
};

struct Adjustment {
    u32 token;
    float penalty, bias;
};

// A rank orders tokens by their logit, and equal ones by the lower id. 0 is below every token's.
__device__ inline u64 rank_of(float logit, u32 token) {
    const u32 bits = __float_as_uint(logit + 0.0f);
    return (u64)(bits >> 31 ? ~bits : bits | 0x80000000u) << 32 | ~token;
}

__device__ inline u32 token_of(u64 rank) { return ~(u32)rank; }

__device__ inline float logit_of(u64 rank) {
    const u32 bits = rank >> 32;
    return rank == 0 ? MINUS_INFINITY : __uint_as_float(bits >> 31 ? bits & 0x7FFFFFFFu : ~bits);
}

// The same as `mix` on the host.
__device__ inline u64 mix(u64 bits) {
    bits += 0x9E3779B97F4A7C15ull;
    bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9ull;
    bits = (bits ^ bits >> 27) * 0x94D049BB133111EBull;
    return bits ^ bits >> 31;
}

__device__ inline float gumbel(u64 bits) {
    const float below_one = fminf(((float)(~bits >> 12) + 0.5f) / (float)(1ull << 52), 0.9999999f);
    return -logf(-log1pf(-below_one));
}

// The tokens that take part in a pick.
struct Candidates {
    const half* logits;
    int width;
    float cap;
    const u32 *masks[2], *plain;
    const Adjustment* adjustments;
    u32 adjusted;

    __device__ u32 mask_word(int at) const { return masks[0] ? masks[0][at] | masks[1][at] : NONE; }

    __device__ float logit(u32 token) const {
        const float uncapped = widen(__ldg(logits + token));
        return cap > 0 ? cap * tanhf(uncapped / cap) : uncapped;
    }

    // Calls `visit` with the logit and id of this thread's share: the tokens in `plain`, and then the adjusted ones.
    template <typename Visit> __device__ void each(Visit visit) const {
        for (int first = threadIdx.x; first < width; first += 8 * 1024) {
            float batch[8];
#pragma unroll
            for (int at = 0; at < 8; at++) batch[at] = logit(min(first + at * 1024, width - 1));
#pragma unroll
            for (int at = 0; at < 8; at++) {
                const int token = first + at * 1024;
                if (token < width && plain[token / 32] >> token % 32 & 1) visit(batch[at], token);
            }
        }
        for (u32 at = threadIdx.x; at < adjusted; at += 1024) {
            const Adjustment one = adjustments[at];
            const float old = logit(one.token), changed = (old > 0 ? old / one.penalty : old * one.penalty) + one.bias;
            if (mask_word(one.token / 32) >> one.token % 32 & 1 && old > MINUS_INFINITY) {
                visit(fminf(fmaxf(changed, -LARGEST_FLOAT), LARGEST_FLOAT), one.token);
            }
        }
    }

    __device__ u64 best_below(u64 ceiling) const {
        u64 best = 0;
        each([&](float logit, u32 token) {
            const u64 rank = rank_of(logit, token);
            if (rank < ceiling && rank > best) best = rank;
        });
        return across_block(best, Most());
    }

    template <typename Weigh> __device__ float weight_from(u64 floor, Weigh weigh) const {
        float weight = 0;
        each([&](float logit, u32 token) { weight += rank_of(logit, token) >= floor ? weigh(logit) : 0; });
        return across_block(weight, Sum());
    }

    // The highest rank from which on the tokens have the wanted weight. Each round moves a bound to a token's rank.
    template <typename Weigh> __device__ u64 cut(u64 low, u64 high, float wanted, Weigh weigh) const {
        while (low < high) {
            const u64 middle = high - (high - low) / 2;
            u64 inverted_above = 0, below = 0;
            float weight = 0;
            each([&](float logit, u32 token) {
                const u64 rank = rank_of(logit, token);
                if (rank >= middle) {
                    weight += weigh(logit);
                    inverted_above = max(inverted_above, ~rank);
                } else {
                    below = max(below, rank);
                }
            });
            if (across_block(weight, Sum()) >= wanted) {
                low = ~across_block(inverted_above, Most());
            } else {
                high = across_block(below, Most());
            }
        }
        return low;
    }

    __device__ u32 sample(const Pick& pick, u64 best) const {
        const float most = logit_of(best);
        const auto score = [&](float logit) { return (logit - most) / pick.temperature; };
        const auto odds = [&](float logit) { return __expf(score(logit)); };
        u64 floor = 0, winner = 0;
        if (pick.top_k < width) floor = cut(floor, best, pick.top_k, [](float) { return 1.0f; });
        if (pick.top_p < 1) floor = cut(floor, best, pick.top_p * weight_from(floor, odds), odds);
        floor = min(floor, best);

        // Logarithms are taken only where the noise could be enough to beat the likeliest token.
        const u64 stream = (u64)pick.noise[1] << 32 | pick.noise[0];
        const float to_beat = gumbel(mix(stream ^ token_of(best)));
        each([&](float logit, u32 token) {
            const float own = score(logit);
            if (own < pick.least_score || rank_of(logit, token) < floor) return;
            const u64 bits = mix(stream ^ token);
            if (own + (__clzll(~bits) + 2) * 0.6931472f >= to_beat) winner = max(winner, rank_of(own + gumbel(bits), token));
        });
        return token_of(across_block(winner, Most()));
    }
};

// A row of the table is what `Picked` is read from.
extern "C" __global__ void __launch_bounds__(1024)
pick(const half* logits, int width, float cap, const u32* plan, int columns, float* table) {
    extern __shared__ u32 plain[];
    const Pick pick = ((const Pick*)plan)[blockIdx.x];
    const auto mask = [&](int which) { return pick.masks[which] == NONE ? nullptr : plan + pick.masks[which]; };
    const Adjustment* adjustments = (const Adjustment*)(plan + pick.first_adjustment);
    Candidates all = {logits + (size_t)pick.row * width, width, cap, {mask(0), mask(1)}, plain, adjustments, 0};
    for (int at = threadIdx.x; at < (width + 31) / 32; at += 1024) plain[at] = all.mask_word(at);
    __syncthreads();

    float* answer = table + (size_t)blockIdx.x * columns;
    u64 best = all.best_below(~0ull), listed = best;
    const float most = logit_of(best);
    const float log_sum = most + logf(all.weight_from(0, [&](float logit) { return __expf(logit - most); }));
    for (int at = 0; 4 + 2 * at < columns; at++) {
        if (at > 0) listed = at < pick.likeliest ? all.best_below(listed) : 0;
        if (threadIdx.x == 0) answer[4 + 2 * at] = token_of(listed), answer[5 + 2 * at] = logit_of(listed);
    }

    u32 token = pick.given;
    if (token == NONE && isfinite(log_sum)) {
        for (u32 at = threadIdx.x; at < pick.adjustments; at += 1024) {
            atomicAnd(plain + adjustments[at].token / 32, ~(1u << adjustments[at].token % 32));
        }
        __syncthreads();
        all.adjusted = pick.adjustments;
        if (all.adjusted > 0) best = all.best_below(~0ull);
        token = pick.temperature > 0 ? all.sample(pick, best) : token_of(best);
    }
    if (threadIdx.x == 0) {
        answer[0] = token;
        answer[1] = token < width ? all.logit(token) : MINUS_INFINITY;
        answer[2] = most;
        answer[3] = log_sum;
    }
}
