// Quantised weights as bytes for x86's dot products, read straight from the file's layout.
//
// A strip is 16 weights for each vector lane. Lane by lane, its weights are
//     scales * (bytes - BIAS) - minimums
// where each of the four byte vectors holds four of a lane's 16.

#pragma once

#if defined(__AVX512F__) && !defined(__AVX512VNNI__)
#    define GGML_KERNELS_256_BITS  // the sign trick below has no 512-bit instruction
#endif
#include "simd.h"

#define GGML_COMMON_DECL_CPP
#include "ggml-common.h"
#include "simd-mappings.h"

#include <algorithm>
#include <array>

namespace ggml::cpu::strips {

using namespace simd;

constexpr int STRIP  = 16 * LANES;
constexpr int HALVES = LANES / 8;  // a vector holds 32 weights in each

static inline __m256i load_32(const void * p) { return _mm256_loadu_si256((const __m256i *) p); }
static inline __m128i load_16(const void * p) { return _mm_loadu_si128((const __m128i *) p); }

#if defined(__AVX512VNNI__)

using bytes = __m512i;
#    define GGML_INT(name) _mm512_##name
#    define GGML_BITS(name) _mm512_##name##_si512
#    define GGML_DOT4 _mm512_dpbusd_epi32

template <typename Half> static inline bytes from_halves(Half half) {
    return _mm512_inserti64x4(_mm512_castsi256_si512(half(0)), half(1), 1);
}

static inline bytes repeat_32(const void * p) { return _mm512_broadcast_i64x4(load_32(p)); }
static inline bytes repeat(__m128i x)         { return _mm512_broadcast_i32x4(x); }
static inline bytes bits_of(vec x)            { return _mm512_castps_si512(x); }
static inline vec   floats_of(bytes x)        { return _mm512_castsi512_ps(x); }

// The 128-bit parts of the first few vectors that are `apart`, as a square matrix.
static inline void transpose_parts(bytes * x, int apart) {
    const bytes a = _mm512_shuffle_i32x4(x[0], x[apart], 0x44), b = _mm512_shuffle_i32x4(x[2 * apart], x[3 * apart], 0x44);
    const bytes c = _mm512_shuffle_i32x4(x[0], x[apart], 0xEE), d = _mm512_shuffle_i32x4(x[2 * apart], x[3 * apart], 0xEE);
    x[0]         = _mm512_shuffle_i32x4(a, b, 0x88);
    x[apart]     = _mm512_shuffle_i32x4(a, b, 0xDD);
    x[2 * apart] = _mm512_shuffle_i32x4(c, d, 0x88);
    x[3 * apart] = _mm512_shuffle_i32x4(c, d, 0xDD);
}

#else

using bytes = __m256i;
#    define GGML_INT(name) _mm256_##name
#    define GGML_BITS(name) _mm256_##name##_si256
#    if defined(__AVXVNNI__)
#        define GGML_DOT4 _mm256_dpbusd_avx_epi32
#    endif

template <typename Half> static inline bytes from_halves(Half half) { return half(0); }

static inline bytes repeat_32(const void * p) { return load_32(p); }
static inline bytes repeat(__m128i x)         { return _mm256_broadcastsi128_si256(x); }
static inline bytes bits_of(vec x)            { return _mm256_castps_si256(x); }
static inline vec   floats_of(bytes x)        { return _mm256_castsi256_ps(x); }

static inline void transpose_parts(bytes * x, int apart) {
    const bytes a = _mm256_permute2x128_si256(x[0], x[apart], 0x20);
    x[apart]      = _mm256_permute2x128_si256(x[0], x[apart], 0x31);
    x[0]          = a;
}

#endif

static inline bytes load_bytes(const void * p) { return GGML_BITS(loadu)((const bytes *) p); }
static inline bytes words(int32_t x)           { return GGML_INT(set1_epi32)(x); }
static inline vec   to_floats(bytes x)         { return GGML_INT(cvtepi32_ps)(x); }

// Four vectors' 32-bit words, as a 4 by 4 matrix in each 128-bit part.
static inline void transpose_words(bytes * x) {
    const bytes a = GGML_INT(unpacklo_epi32)(x[0], x[1]), b = GGML_INT(unpacklo_epi32)(x[2], x[3]);
    const bytes c = GGML_INT(unpackhi_epi32)(x[0], x[1]), d = GGML_INT(unpackhi_epi32)(x[2], x[3]);
    x[0] = GGML_INT(unpacklo_epi64)(a, b);
    x[1] = GGML_INT(unpackhi_epi64)(a, b);
    x[2] = GGML_INT(unpacklo_epi64)(c, d);
    x[3] = GGML_INT(unpackhi_epi64)(c, d);
}

// Which 16 weights of the strip `transpose_words` leaves in a lane.
constexpr int sixteen_in(int lane) { return lane % 4 * (LANES / 4) + lane / 4; }

template <int FIRST, int SHARED> constexpr std::array<uint32_t, LANES> top_byte_order() {
    std::array<uint32_t, LANES> order{};
    for (int lane = 0; lane < LANES; ++lane) { order[lane] = (FIRST + sixteen_in(lane) / SHARED) << 24 | 0x808080; }
    return order;
}

// Each lane's signed byte out of 16, from FIRST on. SHARED sixteens of weights share a byte.
template <int FIRST, int SHARED> static inline vec per_lane(__m128i sixteen) {
    static constexpr auto order = top_byte_order<FIRST, SHARED>();
    return to_floats(GGML_INT(srai_epi32)(GGML_INT(shuffle_epi8)(repeat(sixteen), load_bytes(order.data())), 24));
}

// Moves bit `from` of each byte to bit `to`, and keeps `mask`. The second half starts `step` bits higher.
static inline bytes field(bytes x, int from, int step, int to, uint8_t mask) {
#if defined(__AVX512VNNI__)
    x = _mm512_rorv_epi32(x, from_halves([=](int half) { return _mm256_set1_epi32((from + half * step - to) & 31); }));
#else
    GGML_UNUSED(step);
    x = from < to ? _mm256_slli_epi32(x, to - from) : _mm256_srli_epi32(x, from - to);
#endif
    return GGML_BITS(and)(x, GGML_INT(set1_epi8)(mask));
}

struct strip {
    bytes quants[4];
    vec   scales, minimums;
};

// Each format unpacks the strip at `part`, of those in 256 weights, with its weights in their own order.
// `blocks` says how many are left in the row.

template <typename Block> GGML_ALWAYS_INLINE vec block_scales(const Block * b, int blocks) {
    alignas(16) ggml_fp16_t halves[8] = {};
    GGML_UNROLL for (int i = 0; i < LANES / 2; ++i) { halves[i] = b[std::min(i, blocks - 1)].d; }
    static constexpr auto order = [] {
        std::array<int32_t, LANES> blocks_of{};
        for (int lane = 0; lane < LANES; ++lane) { blocks_of[lane] = sixteen_in(lane) / 2; }
        return blocks_of;
    }();
    const __m256 scales = _mm256_cvtph_ps(_mm_setr_epi16(halves[0], halves[1], halves[2], halves[3], halves[4], halves[5], halves[6], halves[7]));
#if defined(__AVX512VNNI__)
    return _mm512_permutexvar_ps(load_bytes(order.data()), _mm512_castps256_ps512(scales));
#else
    return _mm256_permutevar8x32_ps(scales, load_bytes(order.data()));
#endif
}

struct q8_0 {
    using block = block_q8_0;
    static constexpr int  SIZE = 32, SCALED = 32, LARGEST = 255;
    static constexpr bool HAS_MINIMUMS = false;
#if defined(GGML_DOT4)
    static constexpr int BIAS = 128;
#else
    static constexpr int BIAS = 0;
#endif

    template <int PART> GGML_ALWAYS_INLINE void unpack(const block * b, int blocks, strip & s) {
        GGML_UNROLL for (int i = 0; i < 4; ++i) {
            const bytes x = from_halves([&](int half) { return load_32(b[std::min(i * HALVES + half, blocks - 1)].qs); });
            s.quants[i]   = BIAS ? GGML_BITS(xor)(x, GGML_INT(set1_epi8)(-128)) : x;
        }
        s.scales = block_scales(b, blocks);
    }
};

// Q4_0, and Q5_0 with its fifth bits.
template <typename Block, int BITS> struct q_0 {
    using block = Block;
    static constexpr int  SIZE = 32, SCALED = 32, LARGEST = (1 << BITS) - 1, BIAS = 1 << (BITS - 1);
    static constexpr bool HAS_MINIMUMS = false;

    template <int PART> GGML_ALWAYS_INLINE void unpack(const block * b, int blocks, strip & s) {
        const bytes shifts = from_halves([](int) { return _mm256_setr_epi64x(0, 0, 4, 4); });
        GGML_UNROLL for (int i = 0; i < 4; ++i) {
            const auto  at  = [&](int half) { return b + std::min(i * HALVES + half, blocks - 1); };
            const bytes low = from_halves([&](int half) { return _mm256_broadcastsi128_si256(load_16(at(half)->qs)); });
            s.quants[i]     = GGML_BITS(and)(GGML_INT(srlv_epi64)(low, shifts), GGML_INT(set1_epi8)(15));
            if constexpr (BITS == 5) {
                const bytes octets = from_halves([](int) { return _mm256_setr_epi64x(0, 0x0101010101010101, 0x0202020202020202, 0x0303030303030303); });
                const bytes bits   = from_halves([](int) { return _mm256_set1_epi64x(0x8040201008040201); });
                const bytes high   = from_halves([&](int half) { return _mm256_broadcastd_epi32(load_16(at(half)->qh)); });
                const bytes set    = GGML_INT(min_epu8)(GGML_BITS(and)(GGML_INT(shuffle_epi8)(high, octets), bits), GGML_INT(set1_epi8)(1));
                s.quants[i]        = GGML_BITS(or)(s.quants[i], GGML_INT(slli_epi32)(set, 4));
            }
        }
        s.scales = block_scales(b, blocks);
    }
};

using q4_0 = q_0<block_q4_0, 4>;
using q5_0 = q_0<block_q5_0, 5>;

// Q4_K, and Q5_K with its fifth bits.
template <typename Block, int BITS> struct q_k {
    using block = Block;
    static constexpr int  SIZE = 256, SCALED = 32, LARGEST = (1 << BITS) - 1, BIAS = 0;
    static constexpr bool HAS_MINIMUMS = true;

    template <int PART> GGML_ALWAYS_INLINE void unpack(const block * b, int, strip & s) {
        GGML_UNROLL for (int i = 0; i < 4; ++i) {
            const int at = (4 * PART + i) * HALVES;
            s.quants[i]  = field(repeat_32(b->qs + at / 2 * 32), at % 2 * 4, 4, 0, 15);
            if constexpr (BITS == 5) { s.quants[i] = GGML_BITS(or)(s.quants[i], field(repeat_32(b->qh), at, 1, 4, 16)); }
        }
        // The words are: both multipliers; four scales; four minimums; the low bits of the other four of each.
        // The spare bits of the middle words are the high bits of those.
        const __m128i head = load_16(b);
        const __m128i low  = _mm_srlv_epi32(_mm_shuffle_epi32(head, _MM_SHUFFLE(3, 2, 3, 1)), _mm_setr_epi32(0, 0, 0, 4));
        const __m128i high = _mm_srli_epi32(_mm_shuffle_epi32(head, _MM_SHUFFLE(2, 2, 1, 1)), 2);
        const __m128i both = _mm_or_si128(_mm_and_si128(low, _mm_setr_epi32(0x3F3F3F3F, 0x0F0F0F0F, 0x3F3F3F3F, 0x0F0F0F0F)),
                                          _mm_and_si128(high, _mm_setr_epi32(0, 0x30303030, 0, 0x30303030)));
        ggml_fp16_t   multipliers[2];
        memcpy(multipliers, b, sizeof(multipliers));
        s.scales   = mul(per_lane<4 * PART, 2>(both), splat(GGML_CPU_FP16_TO_FP32(multipliers[0])));
        s.minimums = mul(per_lane<4 * PART + 8, 2>(both), splat(GGML_CPU_FP16_TO_FP32(multipliers[1])));
    }
};

using q4_k = q_k<block_q4_K, 4>;
using q5_k = q_k<block_q5_K, 5>;

struct q6_k {
    using block = block_q6_K;
    static constexpr int  SIZE = 256, SCALED = 16, LARGEST = 63, BIAS = 32;
    static constexpr bool HAS_MINIMUMS = false;

    template <int PART> GGML_ALWAYS_INLINE void unpack(const block * b, int, strip & s) {
        GGML_UNROLL for (int i = 0; i < 4; ++i) {
            const int   at   = (4 * PART + i) * HALVES;
            const bytes low  = field(load_bytes(b->ql + at / 4 * 64 + at % 2 * 32), at % 4 / 2 * 4, 0, 0, 15);
            const bytes high = field(repeat_32(b->qh + at / 4 * 32), at % 4 * 2, 2, 4, 48);
            s.quants[i]      = GGML_BITS(or)(low, high);
        }
        s.scales = mul(per_lane<8 * PART, 1>(load_16(b->scales)), splat(GGML_CPU_FP16_TO_FP32(b->d)));
    }
};

template <typename Format, int PART> GGML_ALWAYS_INLINE strip unpacked(const typename Format::block * b, int blocks) {
    strip s{};
    Format::template unpack<PART>(b, blocks, s);
    transpose_words(s.quants);
    return s;
}

// Calls `use(index, strip)` along a row of `width` weights, and prefetches the bytes that lie `ahead`.
// `indexes` begin at a whole block. Past the row's end, a strip repeats the last block.
template <typename Format, typename Use>
GGML_ALWAYS_INLINE void each_strip(const char * row, int width, range indexes, size_t ahead, Use use) {
    constexpr int PARTS = std::max(1, Format::SIZE / STRIP), BLOCKS = std::max(1, STRIP / Format::SIZE);
    int           index = indexes.begin;
    const auto *  b     = (const typename Format::block *) row + index * STRIP / Format::SIZE;
    const auto    fetch = [&]() GGML_INLINE_LAMBDA {
        GGML_UNROLL for (size_t at = 0; at < BLOCKS * sizeof(*b); at += 64) { prefetch((const char *) b + ahead + at); }
    };
    for (const int whole = std::min<int>(indexes.end, width / STRIP); index < whole; index += PARTS, b += BLOCKS) {
        fetch();
        use(index, unpacked<Format, 0>(b, BLOCKS));
        if constexpr (PARTS == 2) { use(index + 1, unpacked<Format, 1>(b, BLOCKS)); }
    }
    if (BLOCKS > 1 && index < indexes.end) {
        fetch();
        use(index, unpacked<Format, 0>(b, width % STRIP / Format::SIZE));
    }
}

// A running sum, in each lane, of the products of four weights and four inputs at a time.
template <typename Format, int STEPS> struct products {
    static constexpr int AT_ONCE = std::clamp(32767 / (2 * 127 * Format::LARGEST), 1, STEPS);  // that fit in 16 bits

    bytes total, pairs;

    // `step` counts up to STEPS. Holding each sum stops the compiler from reordering them into spills.
    GGML_INLINE_LAMBDA void add(int step, bytes weights, bytes inputs) {
#if defined(GGML_DOT4)
        GGML_UNUSED(step);
        total = GGML_DOT4(total, weights, inputs);
#else
        // Bytes up to 255 would saturate, so signed weights lend their signs to the inputs.
        const bytes next = Format::LARGEST < 128 ? _mm256_maddubs_epi16(weights, inputs) :
                                                   _mm256_maddubs_epi16(_mm256_abs_epi8(weights), _mm256_sign_epi8(inputs, weights));
        pairs = step % AT_ONCE ? held(_mm256_add_epi16(pairs, next)) : next;
        if ((step + 1) % AT_ONCE == 0) { total = held(_mm256_add_epi32(total, _mm256_madd_epi16(pairs, _mm256_set1_epi16(1)))); }
#endif
    }
};

}  // namespace ggml::cpu::strips
