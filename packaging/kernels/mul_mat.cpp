// Products of quantised weights and any number of tokens, on x86.
//
// ggml reads the weights, or unpacks them, again for each token of a small batch, so verifying a
// draft costs nearly as much as decoding it. Here a strip of weights is unpacked once for them all:
//   - few tokens take dot products along the strip, as the weights stream in (`by_dots`);
//   - for many, strips are transposed so that each lane is a row of the weights (`by_lanes`).
// Nothing is repacked at load time, so the weights stay in the file's mapped pages.

#include "kernels.h"

#if defined(__AVX2__) && defined(__FMA__) && defined(__F16C__)

#    include "strips.h"

#    include <utility>

using namespace ggml::cpu::strips;

namespace {

constexpr int FEW_TOKENS  = 12;
constexpr int DOT_TOKENS  = REGISTERS == 32 ? 8 : 4;
constexpr int DOT_STRIPS  = 2048 / STRIP;  // whose inputs stay in the level 1 cache
constexpr int LANE_TOKENS = REGISTERS == 32 ? 6 : 4;
constexpr int PANEL       = 2 * LANES;     // rows of weights in `by_lanes`
constexpr int AHEAD       = 8192;          // bytes of weights to prefetch
constexpr int JOB_BYTES   = 256 << 10;     // a smaller job would not repay its first wait for memory

// 32 inputs of a token, for `by_lanes`.
struct input_block {
    int8_t  quants[32];
    float   scale, sum;
    int32_t biases[2];  // what cancels the weights' BIAS, for each SCALED inputs
};

// A strip of a token's inputs, for `by_dots`. `extras` has the biases, or the sums for the minimums.
struct input_strip {
    bytes quants[4];
    vec   scales;
    bytes extras;
};

// A panel's weights for 32 inputs.
template <typename Format> struct panel_block {
    bytes quants[8][2];
    vec   scales[32 / Format::SCALED][2], minimums[2];
};

struct problem {
    const ggml_tensor *dst, *weights, *inputs;
    int64_t            rows, tokens;
    int                width, strips;
    size_t             row_bytes;

    explicit problem(const ggml_tensor * op) :
        dst(op), weights(op->src[0]), inputs(op->src[1]), rows(weights->ne[1]), tokens(ggml_nrows(inputs)),
        width(weights->ne[0]), strips((width + STRIP - 1) / STRIP), row_bytes(weights->nb[1]) {}

    bool is_supported() const {
        return ggml_kernels_take_weights(weights) && !weights->extra && inputs->type == GGML_TYPE_F32 &&
               inputs->nb[0] == sizeof(float) && ggml_is_contiguous(dst);
    }

    bool takes_dots() const { return tokens <= FEW_TOKENS; }

    size_t inputs_size() const {
        const size_t groups = (tokens + LANE_TOKENS - 1) / LANE_TOKENS;
        return GGML_PAD(takes_dots() ? tokens * strips * sizeof(input_strip) : groups * LANE_TOKENS * (width / 32) * sizeof(input_block), 64);
    }

    size_t panel_size() const { return takes_dots() ? 0 : strips * (STRIP / 32) * sizeof(panel_block<q6_k>); }

    const char * row(int64_t index) const { return (const char *) weights->data + index * row_bytes; }

    float * output(int64_t token) const { return (float *) dst->data + token * rows; }

    const float * input(int64_t token) const {
        const int64_t * ne = inputs->ne;
        const size_t *  nb = inputs->nb;
        return (const float *) ((const char *) inputs->data + token % ne[1] * nb[1] + token / ne[1] % ne[2] * nb[2] + token / ne[1] / ne[2] * nb[3]);
    }
};

// As Q8_0, but with a scale that cannot overflow or underflow.
template <typename Format> inline void quantise(const float * from, input_block & to) {
    __m256 x[4], top;
    GGML_UNROLL for (int i = 0; i < 4; ++i) {
        x[i]              = _mm256_loadu_ps(from + 8 * i);
        const __m256 size = _mm256_andnot_ps(_mm256_set1_ps(-0.0f), x[i]);
        top               = i ? _mm256_max_ps(top, size) : size;
    }
    top = _mm256_max_ps(top, _mm256_permute2f128_ps(top, top, 1));
    top = _mm256_max_ps(top, _mm256_permute_ps(top, 0x4E));
    top = _mm256_max_ps(top, _mm256_permute_ps(top, 0xB1));
    const __m256 factor = _mm256_div_ps(_mm256_set1_ps(127.0f), _mm256_max_ps(top, _mm256_set1_ps(1e-30f)));
    const auto   whole  = [&](int i) { return _mm256_cvtps_epi32(_mm256_mul_ps(x[i], factor)); };
    const __m256i mixed  = _mm256_packs_epi16(_mm256_packs_epi32(whole(0), whole(1)), _mm256_packs_epi32(whole(2), whole(3)));
    const __m256i quants = _mm256_permutevar8x32_epi32(mixed, _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7));
    _mm256_storeu_si256((__m256i *) to.quants, quants);

    __m256i sums = _mm256_sad_epu8(_mm256_xor_si256(quants, _mm256_set1_epi8(-128)), _mm256_setzero_si256());
    sums         = _mm256_add_epi32(sums, _mm256_shuffle_epi32(sums, 0x4E));
    const int first = _mm256_extract_epi32(sums, 0) - 16 * 128, second = _mm256_extract_epi32(sums, 4) - 16 * 128;
    to.scale     = _mm256_cvtss_f32(top) * (1.0f / 127);
    to.sum       = -to.scale * (first + second);
    to.biases[0] = -Format::BIAS * (Format::SCALED == 16 ? first : first + second);
    to.biases[1] = -Format::BIAS * (Format::SCALED == 16 ? second : 0);
}

template <typename Format> input_strip strip_of_inputs(const float * from, int count) {
    input_block blocks[STRIP / 32] = {};
    for (int i = 0; i < STRIP / 32 && 32 * i < count; ++i) { quantise<Format>(from + 32 * i, blocks[i]); }
    input_strip s;
    for (int i = 0; i < 4; ++i) {
        s.quants[i] = from_halves([&](int half) { return load_32(blocks[i * HALVES + half].quants); });
    }
    transpose_words(s.quants);
    float   scales[LANES], sums[LANES];
    int32_t biases[LANES];
    GGML_UNROLL for (int lane = 0; lane < LANES; ++lane) {
        const input_block & b = blocks[sixteen_in(lane) / 2];
        scales[lane]          = b.scale;
        sums[lane]            = sixteen_in(lane) % 2 ? 0.0f : b.sum;
        biases[lane]          = b.biases[sixteen_in(lane) % 2];
    }
    s.scales = load(scales);
    s.extras = Format::HAS_MINIMUMS ? bits_of(load(sums)) : load_bytes(biases);
    return s;
}

// Adds some strips of some rows to the outputs of TOKENS tokens. `inputs` are by strip, then by token.
template <typename Format, int TOKENS>
void dot_tokens(const problem & p, range rows, range strips, int64_t first_token, const input_strip * inputs, size_t ahead) {
    const int width = p.width, apart = p.tokens;
    for (int64_t row = rows.begin; row < rows.end; ++row) {
        vec totals[GGML_PAD(TOKENS, 4)];
        GGML_UNROLL for (vec & total : totals) { total = splat(0.0f); }
        each_strip<Format>(p.row(row), width, strips, ahead, [&](int index, const strip & w) GGML_INLINE_LAMBDA {
            GGML_UNROLL for (int t = 0; t < TOKENS; ++t) {
                const input_strip & x    = inputs[index * apart + first_token + t];
                products<Format, 4> sums;
                sums.total = Format::BIAS ? x.extras : words(0);
                GGML_UNROLL for (int i = 0; i < 4; ++i) { sums.add(i, w.quants[i], x.quants[i]); }
                totals[t] = madd(to_floats(sums.total), mul(w.scales, x.scales), totals[t]);
                if constexpr (Format::HAS_MINIMUMS) { totals[t] = madd(w.minimums, floats_of(x.extras), totals[t]); }
            }
        });
        float results[GGML_PAD(TOKENS, 4)];
        GGML_UNROLL for (int t = 0; t < TOKENS; t += 4) { store_sums(results + t, totals[t], totals[t + 1], totals[t + 2], totals[t + 3]); }
        GGML_UNROLL for (int t = 0; t < TOKENS; ++t) {
            float & out = p.output(first_token + t)[row];
            out         = strips.begin ? out + results[t] : results[t];
        }
    }
}

// A token's result is the same to the bit, whatever other tokens share its step.
template <typename Format, int... LESS_ONE>
void by_dots(const problem & p, range rows, const input_strip * inputs, std::integer_sequence<int, LESS_ONE...>) {
    constexpr decltype(&dot_tokens<Format, 1>) kernels[] = { dot_tokens<Format, LESS_ONE + 1>... };
    const int64_t band = std::max<int64_t>(4, AHEAD / p.row_bytes), groups = (p.tokens + DOT_TOKENS - 1) / DOT_TOKENS;
    for (int64_t row = rows.begin; row < rows.end; row += band) {
        for (int64_t index = 0; index < p.strips; index += DOT_STRIPS) {
            for (int64_t group = 0; group < groups; ++group) {
                const range tokens = range{ 0, p.tokens }.part(group, groups);
                kernels[tokens.end - tokens.begin - 1](p, { row, std::min(rows.end, row + band) },
                                                       { index, std::min<int64_t>(p.strips, index + DOT_STRIPS) }, tokens.begin, inputs, band * p.row_bytes);
            }
        }
    }
}

// Calls `put(sixteen, vector)` with each 16 weights' vector over the rows.
template <typename Get, typename Put> GGML_ALWAYS_INLINE void transpose(Get get, Put put) {
    bytes x[LANES];
    GGML_UNROLL for (int row = 0; row < LANES; ++row) { x[row] = get(row); }
    GGML_UNROLL for (int i = 0; i < LANES; i += 4) { transpose_words(x + i); }
    GGML_UNROLL for (int i = 0; i < 4; ++i) { transpose_parts(x + i, 4); }
    GGML_UNROLL for (int lane = 0; lane < LANES; ++lane) { put(sixteen_in(lane), x[lane]); }
}

template <typename Format> void put_in_lanes(const strip * s, panel_block<Format> * to, int side) {
    for (int i = 0; i < 4; ++i) {
        transpose([&](int row) { return s[row].quants[i]; }, [&](int at, bytes x) { to[at / 2].quants[at % 2 * 4 + i][side] = x; });
    }
    transpose([&](int row) { return bits_of(s[row].scales); }, [&](int at, bytes x) {
        if (at * 16 % Format::SCALED == 0) { to[at / 2].scales[at % 2][side] = floats_of(x); }
    });
    if constexpr (Format::HAS_MINIMUMS) {
        transpose([&](int row) { return bits_of(s[row].minimums); }, [&](int at, bytes x) {
            if (at % 2 == 0) { to[at / 2].minimums[side] = floats_of(x); }
        });
    }
}

// Past the last row, it repeats that row.
template <typename Format> void fill_panel(const problem & p, int64_t first_row, panel_block<Format> * panel) {
    constexpr int AT_ONCE = 512 / STRIP;
    for (int side = 0; side < 2; ++side) {
        for (int first = 0; first < p.strips; first += AT_ONCE) {
            const range indexes = { first, std::min(p.strips, first + AT_ONCE) };
            strip       s[AT_ONCE][LANES];
            for (int lane = 0; lane < LANES; ++lane) {
                const char * row = p.row(std::min(p.rows - 1, first_row + side * LANES + lane));
                each_strip<Format>(row, p.width, indexes, LANES * p.row_bytes, [&](int index, const strip & w) { s[index - first][lane] = w; });
            }
            for (int index = first; index < indexes.end; ++index) { put_in_lanes<Format>(s[index - first], panel + index * (STRIP / 32), side); }
        }
    }
}

// `inputs` are by block, then by token.
template <typename Format, int TOKENS>
void lane_tokens(const problem & p, int64_t first_row, int64_t first_token, const panel_block<Format> * w, const input_block * x) {
    constexpr int STEPS = Format::SCALED / 4;
    vec           totals[TOKENS][2];
    GGML_UNROLL for (int t = 0; t < TOKENS; ++t) { totals[t][0] = totals[t][1] = splat(0.0f); }
    for (const auto * end = w + p.width / 32; w < end; ++w, x += LANE_TOKENS) {
        GGML_UNROLL for (int part = 0; part < 32 / Format::SCALED; ++part) {
            products<Format, STEPS> sums[TOKENS][2];
            GGML_UNROLL for (int t = 0; t < TOKENS; ++t) { sums[t][0].total = sums[t][1].total = words(Format::BIAS ? x[t].biases[part] : 0); }
            GGML_UNROLL for (int i = 0; i < STEPS; ++i) {
                const bytes * weights = w->quants[part * STEPS + i];
                const bytes   left = held(weights[0]), right = held(weights[1]);
                GGML_UNROLL for (int t = 0; t < TOKENS; ++t) {
                    int32_t four;
                    memcpy(&four, x[t].quants + 4 * (part * STEPS + i), sizeof(four));
                    sums[t][0].add(i, left, words(four));
                    sums[t][1].add(i, right, words(four));
                }
            }
            GGML_UNROLL for (int t = 0; t < TOKENS; ++t) {
                GGML_UNROLL for (int side = 0; side < 2; ++side) {
                    vec & total = totals[t][side];
                    total       = madd(to_floats(sums[t][side].total), mul(w->scales[part][side], splat(x[t].scale)), total);
                    if constexpr (Format::HAS_MINIMUMS) { total = madd(w->minimums[side], splat(x[t].sum), total); }
                }
            }
        }
    }
    GGML_UNROLL for (int t = 0; t < TOKENS; ++t) {
        float   ragged[PANEL];
        float * out = p.output(first_token + t) + first_row;
        float * to  = first_row + PANEL <= p.rows ? out : ragged;
        store(to, totals[t][0]);
        store(to + LANES, totals[t][1]);
        if (to == ragged) { std::copy_n(ragged, p.rows - first_row, out); }
    }
}

template <typename Format, int... LESS_ONE>
void by_lanes(const problem & p, range rows, range tokens, const input_block * inputs, panel_block<Format> * panel, std::integer_sequence<int, LESS_ONE...>) {
    constexpr decltype(&lane_tokens<Format, 1>) kernels[] = { lane_tokens<Format, LESS_ONE + 1>... };
    for (int64_t row = rows.begin; row < rows.end; row += PANEL) {
        fill_panel<Format>(p, row, panel);
        for (int64_t token = tokens.begin; token < tokens.end; token += LANE_TOKENS) {
            kernels[std::min<int64_t>(LANE_TOKENS, tokens.end - token) - 1](p, row, token, panel, inputs + token * (p.width / 32));
        }
    }
}

template <typename Format> void multiply(const ggml_compute_params * params, const problem & p) {
    char *     memory = (char *) GGML_PAD((uintptr_t) params->wdata, 64);
    const int  nth    = params->nth;
    const auto each_job = [&](int64_t jobs, auto work) {
        if (params->ith == 0) { ggml_threadpool_chunk_set(params->threadpool, nth); }
        ggml_barrier(params->threadpool);
        for (int64_t job = params->ith; job < jobs; job = ggml_threadpool_chunk_add(params->threadpool, 1)) { work(job); }
    };
    if (p.takes_dots()) {
        const int64_t jobs    = nth * std::clamp<int64_t>(p.rows * p.row_bytes / JOB_BYTES / nth, 1, 8);
        const auto    rows_of = [&](int64_t job) { return range{ 0, p.rows }.part(job, jobs, 16); };
        auto *        inputs  = (input_strip *) memory;
        for (int at = 0; at < AHEAD / 2; at += 64) { prefetch(p.row(rows_of(params->ith).begin) + at); }
        const range own = range{ 0, p.strips * p.tokens }.part(params->ith, nth);
        for (int64_t at = own.begin; at < own.end; ++at) {
            const int first = at / p.tokens * STRIP;
            inputs[at]      = strip_of_inputs<Format>(p.input(at % p.tokens) + first, p.width - first);
        }
        each_job(jobs, [&](int64_t job) { by_dots<Format>(p, rows_of(job), inputs, std::make_integer_sequence<int, DOT_TOKENS>()); });
        return;
    }
    auto *      inputs = (input_block *) memory;
    auto *      panel  = (panel_block<Format> *) (memory + p.inputs_size() + params->ith * p.panel_size());
    const int   blocks = p.width / 32;
    const range own    = range{ 0, p.tokens }.part(params->ith, nth, LANE_TOKENS);
    for (int64_t token = own.begin; token < own.end; ++token) {
        const float * from = p.input(token);
        input_block * to   = inputs + token / LANE_TOKENS * LANE_TOKENS * blocks + token % LANE_TOKENS;
        for (int i = 0; i < blocks; ++i) { quantise<Format>(from + 32 * i, to[i * LANE_TOKENS]); }
    }
    // Each part of the tokens fills the panels again, so they are divided only if the rows are too few.
    const int64_t row_parts   = std::min<int64_t>((p.rows + PANEL - 1) / PANEL, 16 * nth);
    const int64_t token_parts = std::clamp<int64_t>(4 * nth / row_parts, 1, (p.tokens + 63) / 64);
    each_job(row_parts * token_parts, [&](int64_t job) {
        by_lanes<Format>(p, range{ 0, p.rows }.part(job % row_parts, row_parts, PANEL), range{ 0, p.tokens }.part(job / row_parts, token_parts, LANE_TOKENS),
                         inputs, panel, std::make_integer_sequence<int, LANE_TOKENS>());
    });
}

decltype(&multiply<q8_0>) kernel_for(ggml_type type) {
    switch (type) {
        case GGML_TYPE_Q8_0: return multiply<q8_0>;
        case GGML_TYPE_Q5_0: return multiply<q5_0>;
        case GGML_TYPE_Q4_0: return multiply<q4_0>;
        case GGML_TYPE_Q4_K: return multiply<q4_k>;
        case GGML_TYPE_Q5_K: return multiply<q5_k>;
        case GGML_TYPE_Q6_K: return multiply<q6_k>;
        default:             return nullptr;
    }
}

}  // namespace

bool ggml_kernels_take_weights(const ggml_tensor * weights) { return kernel_for(weights->type) && ggml_is_matrix(weights); }

size_t ggml_kernels_mul_mat_work_size(const ggml_tensor * dst, int n_threads) {
    const problem p(dst);
    return p.is_supported() ? 64 + p.inputs_size() + n_threads * p.panel_size() : 0;
}

bool ggml_kernels_mul_mat(const ggml_compute_params * params, ggml_tensor * dst) {
    const problem p(dst);
    if (params->use_ref || !p.is_supported()) { return false; }
    kernel_for(p.weights->type)(params, p);
    return true;
}

#else

bool   ggml_kernels_take_weights(const ggml_tensor *) { return false; }
size_t ggml_kernels_mul_mat_work_size(const ggml_tensor *, int) { return 0; }
bool   ggml_kernels_mul_mat(const ggml_compute_params *, ggml_tensor *) { return false; }

#endif
