// Flash attention that loads each key and value once for all the queries that share it.
//
// ggml's own path walks the cache once for each query head, with a horizontal sum and a scalar
// expf for each cell, and so runs far below the speed of memory.
//
// A "row" is one query: a token and a head. A KV head's rows are numbered token by token. Blocks of
// cells are widened to floats, which serves every cache type and head size. Then:
//   - few rows take dot products, with the head's dimensions in the vector lanes (`by_dots`);
//   - many rows go in the lanes themselves, so that the softmax needs no horizontal step (`by_lanes`).
// In a step of few tokens the threads divide the cells, and merge their partial softmaxes. In a
// longer one they take tiles of rows. Scores are in base 2.

#include "kernels.h"
#include "simd.h"

#ifdef GGML_KERNELS

#    define GGML_COMMON_DECL_CPP
#    include "ggml-common.h"
#    include "ggml-cpu.h"
#    include "simd-mappings.h"

#    include <algorithm>
#    include <cfloat>
#    include <cmath>
#    include <numeric>

using namespace ggml::cpu::simd;

namespace {

constexpr int BLOCK      = 32;                        // cells
constexpr int PANEL      = 3 * LANES;                 // rows in `by_lanes`' registers
constexpr int TILE       = 192;                       // rows that share a widened block
constexpr int BROADCASTS = REGISTERS == 32 ? 8 : 4;   // with a panel, they fill the registers
constexpr int DOT_ROWS   = REGISTERS == 32 ? 4 : 3;
constexpr int DOT_WIDTH  = 4 * LANES;                 // dimensions in `by_dots`' registers
constexpr int FEW_ROWS   = LANES == 8 ? 16 : 12;      // beyond this, lanes are quicker than dots
constexpr int FEW_TOKENS = 32;
constexpr int MOST_SPANS = 32;

constexpr float       LOG2_E = 1.44269504f;
constexpr ggml_fp16_t HIDDEN = 0xFC00;  // -inf

struct problem {
    const ggml_tensor *dst, *q, *k, *v, *mask, *sinks, *kv_rows;
    int64_t            tokens, heads, kv_heads, group, slices, columns;
    int                dk, dv, k_width, v_width;  // the widths are padded
    float              scale, max_bias, soft_cap;

    explicit problem(const ggml_tensor * op) :
        dst(op), q(op->src[0]), k(op->src[1]), v(op->src[2]), mask(op->src[3]), sinks(op->src[4]), kv_rows(op->src[5]),
        tokens(q->ne[1]), heads(q->ne[2]), kv_heads(k->ne[2]), group(heads / kv_heads), slices(q->ne[3]),
        columns(kv_rows ? kv_rows->ne[0] : k->ne[1]),
        dk(k->ne[0]), dv(v->ne[0]), k_width(GGML_PAD(dk, DOT_WIDTH)), v_width(GGML_PAD(dv, DOT_WIDTH)),
        scale(ggml_get_op_params_f32(op, 0)), max_bias(ggml_get_op_params_f32(op, 1)), soft_cap(ggml_get_op_params_f32(op, 2)) {}

    bool is_supported() const {
        const auto widens = [](const ggml_tensor * t) { return ggml_get_type_traits(t->type)->to_float != nullptr; };
        return q->type == GGML_TYPE_F32 && widens(k) && widens(v) && kv_heads == v->ne[2] && max_bias == 0.0f &&
               (!mask || mask->ne[2] == 1);
    }

    int64_t rows() const { return tokens * group; }

    bool divides_cells() const { return tokens <= FEW_TOKENS; }

    bool takes_dots() const { return rows() <= FEW_ROWS; }

    // A row's unfinished result: the weighted sum of the values, the top score, and the weights' total.
    int partial_size() const { return v_width + 16; }

    // All sizes are in floats, and are whole cache lines.
    size_t span_size() const { return slices * tokens * heads * partial_size(); }

    size_t thread_size() const {
        const size_t queries = takes_dots() ? tokens * heads * k_width : TILE * (k_width + v_width + 2);
        return BLOCK * (k_width + v_width + std::max(PANEL, DOT_ROWS)) + partial_size() + queries;
    }

    // With a soft cap, a score starts as the exponent in tanh(x) = (e^2x - 1) / (e^2x + 1).
    float query_scale() const { return scale * LOG2_E * (soft_cap != 0.0f ? 2.0f / soft_cap : 1.0f); }

    const float * query(int64_t slice, int64_t kv_head, int64_t row) const {
        const int64_t head = kv_head * group + row % group;
        return (const float *) ((const char *) q->data + row / group * q->nb[1] + head * q->nb[2] + slice * q->nb[3]);
    }

    const ggml_fp16_t * mask_of(int64_t slice, int64_t token) const {
        return (const ggml_fp16_t *) ((const char *) mask->data + token * mask->nb[1] + slice % mask->ne[3] * mask->nb[3]);
    }

    const char * head_of(const ggml_tensor * cache, int64_t slice, int64_t kv_head) const {
        return (const char *) cache->data + kv_head * cache->nb[2] + slice / (slices / cache->ne[3]) * cache->nb[3];
    }

    const int32_t * cells_of(int64_t slice) const {
        return kv_rows ? (const int32_t *) ((const char *) kv_rows->data + slice * kv_rows->nb[1]) : nullptr;
    }

    // From the first column that any token sees, to the last.
    range visible(int64_t slice) const {
        range seen = { mask ? columns : 0, mask ? 0 : columns };
        for (int64_t token = 0; mask && token < tokens; ++token) {
            const ggml_fp16_t * m = mask_of(slice, token);
            range               own = { 0, columns };
            while (own.begin < seen.begin && m[own.begin] == HIDDEN) { ++own.begin; }
            while (own.end > seen.end && m[own.end - 1] == HIDDEN) { --own.end; }
            seen = own;
        }
        return { std::min(seen.begin, seen.end), seen.end };
    }
};

void widen(const ggml_tensor * cache, const char * from, float * to) {
    const int size = cache->ne[0];
    if (cache->type == GGML_TYPE_F16) {
        const auto * halves = (const ggml_fp16_t *) from;
        int          i      = 0;
        for (; i + LANES <= size; i += LANES) { store(to + i, load(halves + i)); }
        for (; i < size; ++i) { to[i] = GGML_CPU_FP16_TO_FP32(halves[i]); }
    } else if (cache->type == GGML_TYPE_Q8_0) {
        for (const auto * b = (const block_q8_0 *) from; b < (const block_q8_0 *) from + size / QK8_0; ++b, to += QK8_0) {
            const vec d = splat(GGML_CPU_FP16_TO_FP32(b->d));
            GGML_UNROLL for (int i = 0; i < QK8_0; i += LANES) { store(to + i, mul(load(b->qs + i), d)); }
        }
    } else {
        ggml_get_type_traits(cache->type)->to_float(from, to, size);
    }
}

// Consecutive columns of the mask, and their cells in the cache.
struct block {
    const problem & p;
    int64_t         slice, first;
    int             size;
    bool            is_seen, is_masked;
    int32_t         cell[2 * BLOCK];  // and the next block's, to prefetch; negative if there is none to load

    block(const problem & p, int64_t slice, range tokens, range columns) :
        p(p), slice(slice), first(columns.begin), size(std::min<int64_t>(BLOCK, columns.end - first)) {
        // The loops have a fixed length where they can, which lets the compiler vectorise them.
        ggml_fp16_t shown[BLOCK] = {}, bias = 0;
        const auto  scan = [&](const ggml_fp16_t * m, int count) GGML_INLINE_LAMBDA {
            for (int i = 0; i < count; ++i) {
                shown[i] |= m[i] ^ HIDDEN;
                bias |= m[i];
            }
        };
        for (int64_t token = tokens.begin; p.mask && token < tokens.end; ++token) {
            const ggml_fp16_t * m = p.mask_of(slice, token) + first;
            size == BLOCK ? scan(m, BLOCK) : scan(m, size);
        }
        const int listed = std::min<int64_t>(2 * BLOCK, columns.end - first);
        if (const int32_t * cells = p.cells_of(slice)) {
            std::copy_n(cells + first, listed, cell);
        } else {
            std::iota(cell, cell + listed, first);
        }
        std::fill(cell + listed, cell + 2 * BLOCK, -1);
        for (int i = 0; bias && i < BLOCK; ++i) { cell[i] = shown[i] ? cell[i] : -1; }
        int32_t any = 0, all = -1;
        for (int i = 0; i < BLOCK; ++i) {
            any |= cell[i];
            all &= cell[i];
        }
        is_seen   = all >= 0;
        is_masked = any < 0 || bias;
    }

    void load_cells(const ggml_tensor * cache, int64_t kv_head, float * to, int width) const {
        const char * head = p.head_of(cache, slice, kv_head);
        // `by_dots` prefetches for itself.
        const size_t bytes = p.takes_dots() ? 0 : ggml_row_size(cache->type, cache->ne[0]), stride = cache->nb[1];
        for (int i = 0; i < BLOCK; ++i, to += width) {
            for (size_t at = 0; cell[BLOCK + i] >= 0 && at < bytes; at += 64) { prefetch(head + cell[BLOCK + i] * stride + at); }
            if (cell[i] >= 0) {
                widen(cache, head + cell[i] * stride, to);
            } else {
                std::fill_n(to, width, 0.0f);
            }
        }
    }

    void load_head(int64_t kv_head, float * keys, float * values) const {
        load_cells(p.k, kv_head, keys, p.k_width);
        load_cells(p.v, kv_head, values, p.v_width);
        // A weight of 0 would not hide a NaN value from another sequence. The mask does hide a NaN key.
        for (int i = 0; is_masked && i < size; ++i) {
            float * value = values + i * p.v_width;
            vec     total = splat(0.0f);
            for (int d = 0; d < p.v_width; d += LANES) { total = add(total, load(value + d)); }
            if (!std::isfinite(sum_of(total))) {
                std::fill_n(value, p.v_width, 0.0f);
                keys[i * p.k_width] = NAN;
            }
        }
    }

    // Applies a token's mask to its scores, which lie `stride` apart.
    void apply_mask(int64_t token, float * scores, int stride) const {
        const ggml_fp16_t * m = p.mask ? p.mask_of(slice, token) + first : nullptr;
        for (int i = 0; i < BLOCK; ++i, scores += stride) {
            if (cell[i] < 0 || (m && m[i] == HIDDEN)) {
                *scores = -INFINITY;
            } else if (m && m[i]) {
                *scores += GGML_CPU_FP16_TO_FP32(m[i]) * LOG2_E;
            }
        }
    }
};

// One thread's scratch. The padding of the keys and values stays 0.
struct scratch {
    float *keys, *values, *scores, *partial, *queries;

    scratch(const problem & p, float * memory) :
        keys(memory), values(keys + BLOCK * p.k_width), scores(values + BLOCK * p.v_width),
        partial(scores + BLOCK * std::max(PANEL, DOT_ROWS)), queries(partial + p.partial_size()) {
        std::fill(keys, partial, 0.0f);
    }
};

// c[i][:] = (ADDS ? c[i][:] : 0) + the sum over k of a[i][k] * b[k][:], for M rows of N vectors.
template <int M, int N, bool ADDS>
inline void multiply(float * c, int c_i, const float * a, int a_i, int a_k, const float * b, int b_k, int count) {
    vec sums[M][N];
    GGML_UNROLL for (int i = 0; i < M; ++i) {
        GGML_UNROLL for (int j = 0; j < N; ++j) { sums[i][j] = ADDS ? load(c + i * c_i + j * LANES) : splat(0.0f); }
    }
    for (int k = 0; k < count; ++k, a += a_k, b += b_k) {
        vec right[N];
        GGML_UNROLL for (int j = 0; j < N; ++j) { right[j] = held(load(b + j * LANES)); }
        GGML_UNROLL for (int i = 0; i < M; ++i) {
            const vec left = splat(a[i * a_i]);
            GGML_UNROLL for (int j = 0; j < N; ++j) { sums[i][j] = madd(left, right[j], sums[i][j]); }
        }
    }
    GGML_UNROLL for (int i = 0; i < M; ++i) {
        GGML_UNROLL for (int j = 0; j < N; ++j) { store(c + i * c_i + j * LANES, sums[i][j]); }
    }
}

void apply_soft_cap(const problem & p, float * scores, int count) {
    const vec one = splat(1.0f), cap = splat(p.soft_cap * LOG2_E);
    for (int i = 0; p.soft_cap != 0.0f && i < count; i += LANES) {
        const vec e = pow2(smaller(splat(64.0f), load(scores + i)));
        store(scores + i, mul(cap, quotient(sub(e, one), add(e, one))));
    }
}

// A head's keys or values in a block: widened in the scratch, or F16 in the cache itself.
struct widened {
    const float * data;
    int           width;

    const float * operator[](int i) const { return data + i * width; }
};

struct in_cache {
    const block & b;
    const char *  head;
    ptrdiff_t     stride;

    const ggml_fp16_t * operator[](int i) const { return (const ggml_fp16_t *) (head + b.cell[i] * stride); }
};

// Prefetches the cells from the next block's first, which usually are that block. A cell holds all its
// heads together, and following one head's stride was up to twice as slow. The calls are spread through
// the arithmetic, since a burst of prefetches would stall it.
struct lookahead {
    static constexpr int LINES = (2 * DOT_WIDTH + 63) / 64;

    const char * at;
    ptrdiff_t    step;

    GGML_INLINE_LAMBDA void advance() {
        GGML_UNROLL for (int line = 0; line < LINES; ++line, at += step) { prefetch(at); }
    }
};

// The keys or the values, as `by_dots` walks them.
struct walk {
    const char * data;
    ptrdiff_t    cell_stride, head_stride;
    lookahead    ahead;

    walk(const problem & p, const ggml_tensor * cache, int64_t slice, int calls_for_a_cell) :
        data(p.head_of(cache, slice, 0)), cell_stride(cache->nb[1]), head_stride(cache->nb[2]),
        ahead{ data, (ptrdiff_t) ggml_row_size(cache->type, cache->ne[0]) / (calls_for_a_cell * lookahead::LINES) } {}

    // Threads that divide the heads each prefetch a share.
    void look_past(const block & b, int64_t first_head) {
        ahead.at = data + std::max(0, b.cell[BLOCK]) * cell_stride + first_head * BLOCK * head_stride;
    }

    in_cache cells(const block & b, int64_t kv_head) const { return { b, data + kv_head * head_stride, cell_stride }; }
};

// Adds a block to the partial results of ROWS rows.
template <int ROWS, typename Cells>
void dot_rows(const problem & p, const block & b, const scratch & s, const Cells & keys, const Cells & values, walk * walks,
              int64_t first_row, const float * queries, float * partials) {
    const int k_width = p.k_width, v_width = p.v_width, partial_size = p.partial_size();
    vec       sums[ROWS][4];
    lookahead next = walks[0].ahead;  // a copy stays in registers
    for (int i = 0; i < BLOCK; i += 4) {
        GGML_UNROLL for (int r = 0; r < ROWS; ++r) {
            GGML_UNROLL for (int j = 0; j < 4; ++j) { sums[r][j] = splat(0.0f); }
        }
        for (int first = 0; first < k_width; first += DOT_WIDTH) {
            GGML_UNROLL for (int j = 0; j < 4; ++j) { next.advance(); }
            GGML_UNROLL for (int d = 0; d < DOT_WIDTH; d += LANES) {
                vec query[ROWS];
                GGML_UNROLL for (int r = 0; r < ROWS; ++r) { query[r] = held(load(queries + r * k_width + first + d)); }
                GGML_UNROLL for (int j = 0; j < 4; ++j) {
                    const vec key = held(load(keys[i + j] + first + d));
                    GGML_UNROLL for (int r = 0; r < ROWS; ++r) { sums[r][j] = madd(key, query[r], sums[r][j]); }
                }
            }
        }
        GGML_UNROLL for (int r = 0; r < ROWS; ++r) { store_sums(s.scores + r * BLOCK + i, sums[r][0], sums[r][1], sums[r][2], sums[r][3]); }
    }
    walks[0].ahead = next;
    next           = walks[1].ahead;
    apply_soft_cap(p, s.scores, ROWS * BLOCK);
    for (int r = 0; r < ROWS; ++r) {
        float *scores = s.scores + r * BLOCK, *partial = partials + r * partial_size;
        float &top = partial[v_width], &total = partial[v_width + 1];
        if (b.is_masked) { b.apply_mask((first_row + r) / p.group, scores, 1); }
        vec tops = splat(top), totals = splat(0.0f);
        for (int i = 0; i < BLOCK; i += LANES) { tops = larger(tops, load(scores + i)); }
        if (const float new_top = max_of(tops); new_top > top) {
            const vec shrink = pow2(splat(top - new_top));
            for (int d = 0; d < v_width; d += LANES) { store(partial + d, mul(load(partial + d), shrink)); }
            total *= max_of(shrink);
            top = new_top;
        }
        for (int i = 0; i < BLOCK; i += LANES) {
            const vec weights = pow2(sub(load(scores + i), splat(top)));
            store(scores + i, weights);
            totals = add(totals, weights);
        }
        total += sum_of(totals);
    }
    for (int d = 0; d < v_width; d += DOT_WIDTH) {
        GGML_UNROLL for (int r = 0; r < ROWS; ++r) {
            GGML_UNROLL for (int j = 0; j < 4; ++j) { sums[r][j] = load(partials + r * partial_size + d + j * LANES); }
        }
        for (int i = 0; i < BLOCK; ++i) {
            next.advance();
            GGML_UNROLL for (int j = 0; j < 4; ++j) {
                const vec value = held(load(values[i] + d + j * LANES));
                GGML_UNROLL for (int r = 0; r < ROWS; ++r) { sums[r][j] = madd(value, splat(s.scores[r * BLOCK + i]), sums[r][j]); }
            }
        }
        GGML_UNROLL for (int r = 0; r < ROWS; ++r) {
            GGML_UNROLL for (int j = 0; j < 4; ++j) { store(partials + r * partial_size + d + j * LANES, sums[r][j]); }
        }
    }
    walks[1].ahead = next;
}

template <typename Cells>
void dot_head(const problem & p, const block & b, const scratch & s, const Cells & keys, const Cells & values, walk * walks,
              int64_t kv_head, int64_t pass_rows, float * partials) {
    constexpr decltype(&dot_rows<1, Cells>) kernels[] = { dot_rows<1, Cells>, dot_rows<2, Cells>, dot_rows<3, Cells>, dot_rows<DOT_ROWS, Cells> };
    for (int64_t row = 0, rows = p.rows(); row < rows; row += pass_rows) {
        const int64_t at = kv_head * rows + row;
        kernels[std::min(pass_rows, rows - row) - 1](p, b, s, keys, values, walks, row, s.queries + at * p.k_width, partials + at * p.partial_size());
    }
}

// The heads take turns within a block, so that the cache is read in the order in which it is stored.
void by_dots(const problem & p, const scratch & s, int64_t slice, range kv_heads, range columns, float * partials) {
    const int64_t rows     = p.rows();
    const float   scale    = p.query_scale();
    const bool    is_plain = p.k->type == GGML_TYPE_F16 && p.v->type == GGML_TYPE_F16 && p.dk == p.k_width && p.dv == p.v_width;
    for (int64_t at = kv_heads.begin * rows; at < kv_heads.end * rows; ++at) {
        const float * from = p.query(slice, at / rows, at % rows);
        float *       to = s.queries + at * p.k_width, *partial = partials + at * p.partial_size();
        std::fill(std::transform(from, from + p.dk, to, [=](float x) { return x * scale; }), to + p.k_width, 0.0f);
        std::fill_n(partial, p.partial_size(), 0.0f);
        partial[p.v_width] = -FLT_MAX;
    }
    const int passes  = (rows + DOT_ROWS - 1) / DOT_ROWS, pass_rows = (rows + passes - 1) / passes;
    walk      walks[] = { { p, p.k, slice, passes * p.k_width / DOT_WIDTH }, { p, p.v, slice, passes * p.v_width / DOT_WIDTH } };
    for (; columns.begin < columns.end; columns.begin += BLOCK) {
        const block b(p, slice, { 0, p.tokens }, columns);
        for (walk & each : walks) { each.look_past(b, kv_heads.begin); }
        for (int64_t kv_head = kv_heads.begin; b.is_seen && kv_head < kv_heads.end; ++kv_head) {
            if (is_plain && !b.is_masked) {
                dot_head(p, b, s, walks[0].cells(b, kv_head), walks[1].cells(b, kv_head), walks, kv_head, pass_rows, partials);
            } else {
                b.load_head(kv_head, s.keys, s.values);
                dot_head(p, b, s, widened{ s.keys, p.k_width }, widened{ s.values, p.v_width }, walks, kv_head, pass_rows, partials);
            }
        }
    }
}

// Up to PANEL rows. Each array has a line of PANEL floats for each dimension.
struct panel {
    range  rows;
    float *queries, *sums, *tops, *totals;

    panel(const problem & p, const scratch & s, range tile, int64_t first) :
        rows{ first, std::min(tile.end, first + PANEL) },
        queries(s.queries + (first - tile.begin) * (p.k_width + p.v_width + 2)),
        sums(queries + p.k_width * PANEL), tops(sums + p.v_width * PANEL), totals(tops + PANEL) {}
};

// Adds a block to a panel whose rows fill N vectors.
template <int N> void lane_rows(const problem & p, const block & b, const scratch s, const panel t) {
    const int cells = GGML_PAD(b.size, BROADCASTS);
    for (int i = 0; i < cells; i += BROADCASTS) {
        multiply<BROADCASTS, N, false>(s.scores + i * PANEL, PANEL, s.keys + i * p.k_width, p.k_width, 1, t.queries, PANEL, p.dk);
    }
    apply_soft_cap(p, s.scores, cells * PANEL);
    for (int64_t row = t.rows.begin; b.is_masked && row < t.rows.end; ++row) {
        b.apply_mask(row / p.group, s.scores + row - t.rows.begin, PANEL);
    }
    vec tops[N], totals[N], shrink[N];
    GGML_UNROLL for (int j = 0; j < N; ++j) { tops[j] = load(t.tops + j * LANES); }
    for (int i = 0; i < cells; ++i) {
        GGML_UNROLL for (int j = 0; j < N; ++j) { tops[j] = larger(tops[j], load(s.scores + i * PANEL + j * LANES)); }
    }
    float drop = 0.0f;  // a sum, since one row's NaN could hide the others' maximum
    GGML_UNROLL for (int j = 0; j < N; ++j) {
        drop += sum_of(sub(tops[j], load(t.tops + j * LANES)));
        shrink[j] = pow2(sub(load(t.tops + j * LANES), tops[j]));
        totals[j] = mul(load(t.totals + j * LANES), shrink[j]);
        store(t.tops + j * LANES, tops[j]);
    }
    for (int i = 0; i < cells; ++i) {
        GGML_UNROLL for (int j = 0; j < N; ++j) {
            float *   score   = s.scores + i * PANEL + j * LANES;
            const vec weights = pow2(sub(load(score), tops[j]));
            store(score, weights);
            totals[j] = add(totals[j], weights);
        }
    }
    GGML_UNROLL for (int j = 0; j < N; ++j) { store(t.totals + j * LANES, totals[j]); }
    for (int d = 0, dv = p.dv; drop != 0.0f && d < dv; ++d) {
        GGML_UNROLL for (int j = 0; j < N; ++j) {
            float * sums = t.sums + d * PANEL + j * LANES;
            store(sums, mul(load(sums), shrink[j]));
        }
    }
    for (int d = 0; d < p.dv; d += BROADCASTS) {
        multiply<BROADCASTS, N, true>(t.sums + d * PANEL, PANEL, s.values + d, 1, p.v_width, s.scores, PANEL, cells);
    }
}

// Calls `done(row)` with each row's partial result in the scratch.
template <typename Done>
void by_lanes(const problem & p, const scratch & s, int64_t slice, int64_t kv_head, range tile, range columns, Done done) {
    const float scale = p.query_scale();
    for (int64_t first = tile.begin; first < tile.end; first += PANEL) {
        const panel t(p, s, tile, first);
        std::fill(t.queries, t.totals + PANEL, 0.0f);
        std::fill_n(t.tops, PANEL, -FLT_MAX);
        for (int64_t row = first; row < t.rows.end; ++row) {
            const float * from = p.query(slice, kv_head, row);
            for (int d = 0; d < p.dk; ++d) { t.queries[d * PANEL + row - first] = from[d] * scale; }
        }
    }
    for (; columns.begin < columns.end; columns.begin += BLOCK) {
        const block b(p, slice, { tile.begin / p.group, (tile.end - 1) / p.group + 1 }, columns);
        if (!b.is_seen) { continue; }
        b.load_head(kv_head, s.keys, s.values);
        for (int64_t first = tile.begin; first < tile.end; first += PANEL) {
            constexpr decltype(&lane_rows<1>) kernels[] = { lane_rows<1>, lane_rows<2>, lane_rows<3> };
            const panel t(p, s, tile, first);
            kernels[(t.rows.end - first - 1) / LANES](p, b, s, t);
        }
    }
    for (int64_t first = tile.begin; first < tile.end; first += PANEL) {
        const panel t(p, s, tile, first);
        for (int64_t row = first; row < t.rows.end; ++row) {
            // The tops and the totals are the two lines after the sums, as in a partial result.
            for (int d = 0; d < p.v_width + 2; ++d) { s.partial[d] = t.sums[d * PANEL + row - first]; }
            done(row);
        }
    }
}

// Merges a row's partial results, one for each span of cells, with its sink.
void finish(const problem & p, int64_t slice, int64_t kv_head, int64_t row, const float * partials, int spans) {
    const int64_t head = kv_head * p.group + row % p.group;
    const size_t  apart = p.span_size();
    const float   sink = p.sinks ? ((const float *) p.sinks->data)[head] * LOG2_E : -INFINITY;
    float         top  = sink;
    for (int span = 0; span < spans; ++span) { top = std::max(top, partials[span * apart + p.v_width]); }
    float total = p.sinks ? exp2f(sink - top) : 0.0f, weights[MOST_SPANS];
    for (int span = 0; span < spans; ++span) {
        weights[span] = exp2f(partials[span * apart + p.v_width] - top);
        total += weights[span] * partials[span * apart + p.v_width + 1];
    }
    auto * out = (float *) ((char *) p.dst->data + head * p.dst->nb[1] + row / p.group * p.dst->nb[2] + slice * p.dst->nb[3]);
    std::fill_n(out, p.dv, 0.0f);
    for (int span = 0; total != 0.0f && span < spans; ++span) {
        const float weight = weights[span] / total;
        for (int d = 0; d < p.dv; ++d) { out[d] += weight * partials[span * apart + d]; }
    }
}

// A slice's spans follow from its own cells alone, so other sequences cannot change its rounding.
void divide_cells(const problem & p, const scratch & s, const ggml_compute_params * params, float * partials) {
    const int64_t rows = p.rows(), slice_size = p.span_size() / p.slices;
    const auto    spans_of = [&](range columns) {
        // The threads of a span divide the heads, so a count that divides the threads leaves none idle.
        int spans = std::clamp<int64_t>((columns.end - columns.begin) / BLOCK, 1, std::min(params->nth, MOST_SPANS));
        while (params->nth % spans) { --spans; }
        return spans;
    };
    for (int64_t slice = 0; slice < p.slices; ++slice) {
        const range seen  = p.visible(slice);
        const int   spans = spans_of(seen), span = params->ith % spans;
        const range columns  = seen.part(span, spans, BROADCASTS);
        const range kv_heads = range{ 0, p.kv_heads }.part(params->ith / spans, params->nth / spans);
        float *     own      = partials + span * p.span_size() + slice * slice_size;
        if (p.takes_dots()) {
            by_dots(p, s, slice, kv_heads, columns, own);
            continue;
        }
        for (int64_t kv_head = kv_heads.begin; kv_head < kv_heads.end; ++kv_head) {
            for (int64_t first = 0; first < rows; first += TILE) {
                by_lanes(p, s, slice, kv_head, { first, std::min(rows, first + TILE) }, columns, [&](int64_t row) {
                    std::copy_n(s.partial, p.partial_size(), own + (kv_head * rows + row) * p.partial_size());
                });
            }
        }
    }
    ggml_barrier(params->threadpool);
    const range mine = range{ 0, p.kv_heads * rows }.part(params->ith, params->nth);
    for (int64_t slice = 0; slice < p.slices; ++slice) {
        const int spans = spans_of(p.visible(slice));
        for (int64_t at = mine.begin; at < mine.end; ++at) {
            finish(p, slice, at / rows, at % rows, partials + slice * slice_size + at * p.partial_size(), spans);
        }
    }
}

void divide_rows(const problem & p, const scratch & s, const ggml_compute_params * params) {
    // Smaller tiles widen the cache more often, but no thread may lack work.
    const int64_t in_all = p.rows() * p.kv_heads * p.slices;
    const int64_t size   = std::clamp<int64_t>(in_all / (4 * params->nth) / PANEL * PANEL, PANEL, TILE);
    const int64_t tiles  = (p.rows() + size - 1) / size;
    if (params->ith == 0) { ggml_threadpool_chunk_set(params->threadpool, params->nth); }
    ggml_barrier(params->threadpool);
    for (int64_t job = params->ith; job < tiles * p.kv_heads * p.slices; job = ggml_threadpool_chunk_add(params->threadpool, 1)) {
        // Later tokens see more cells, so they go first, and the threads end together.
        const int64_t first = (tiles - 1 - job % tiles) * size, kv_head = job / tiles % p.kv_heads, slice = job / tiles / p.kv_heads;
        const range   tile    = { first, std::min(p.rows(), first + size) };
        by_lanes(p, s, slice, kv_head, tile, { 0, p.columns }, [&](int64_t row) { finish(p, slice, kv_head, row, s.partial, 1); });
    }
}

}  // namespace

bool ggml_kernels_available(void) { return true; }

size_t ggml_kernels_attention_work_size(const ggml_tensor * dst, int n_threads) {
    const problem p(dst);
    const size_t  partials = p.divides_cells() ? std::min(n_threads, MOST_SPANS) * p.span_size() : 0;
    return p.is_supported() ? sizeof(float) * (n_threads * p.thread_size() + partials) + 64 : 0;
}

bool ggml_kernels_attention(const ggml_compute_params * params, ggml_tensor * dst) {
    const problem p(dst);
    if (params->use_ref || !p.is_supported()) { return false; }
    float *       memory = (float *) GGML_PAD((uintptr_t) params->wdata, 64);
    const scratch s(p, memory + params->ith * p.thread_size());
    if (p.divides_cells()) {
        divide_cells(p, s, params, memory + params->nth * p.thread_size());
    } else {
        divide_rows(p, s, params);
    }
    return true;
}

#else

bool   ggml_kernels_available(void) { return false; }
size_t ggml_kernels_attention_work_size(const ggml_tensor *, int) { return 0; }
bool   ggml_kernels_attention(const ggml_compute_params *, ggml_tensor *) { return false; }

#endif
