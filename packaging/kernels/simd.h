// One float vector type for AVX-512, AVX2 and NEON, so that a kernel is written once.

#pragma once

#include "ggml-cpu-impl.h"

#include <cstdint>

#if defined(__AVX2__) && defined(__FMA__) && defined(__F16C__)
#    include <immintrin.h>
#    define GGML_KERNELS
#elif defined(__aarch64__) && defined(__ARM_NEON)
#    include <arm_neon.h>
#    define GGML_KERNELS
#endif

#if defined(__GNUC__)
#    define GGML_UNROLL _Pragma("GCC unroll 16")
#    define GGML_ALWAYS_INLINE static inline __attribute__((always_inline))
#    define GGML_INLINE_LAMBDA __attribute__((always_inline))
#else
#    define GGML_UNROLL
#    define GGML_ALWAYS_INLINE static __forceinline
#    define GGML_INLINE_LAMBDA
#endif

#ifdef GGML_KERNELS
namespace ggml::cpu::simd {

// Smaller powers of two are flushed to zero, because subnormal products are very slow on x86.
constexpr float LOWEST_EXPONENT = -64.0f;

#    if defined(__AVX512F__) && !defined(GGML_KERNELS_256_BITS)

using vec = __m512;
constexpr int LANES = 16, REGISTERS = 32;

static inline vec   splat(float x)              { return _mm512_set1_ps(x); }
static inline vec   load(const float * p)       { return _mm512_loadu_ps(p); }
static inline vec   load(const ggml_fp16_t * p) { return _mm512_cvtph_ps(_mm256_loadu_si256((const __m256i *) p)); }
static inline vec   load(const int8_t * p)      { return _mm512_cvtepi32_ps(_mm512_cvtepi8_epi32(_mm_loadu_si128((const __m128i *) p))); }
static inline void  store(float * p, vec x)     { _mm512_storeu_ps(p, x); }
static inline vec   add(vec a, vec b)           { return _mm512_add_ps(a, b); }
static inline vec   sub(vec a, vec b)           { return _mm512_sub_ps(a, b); }
static inline vec   mul(vec a, vec b)           { return _mm512_mul_ps(a, b); }
static inline vec   quotient(vec a, vec b)      { return _mm512_div_ps(a, b); }
static inline vec   madd(vec a, vec b, vec c)   { return _mm512_fmadd_ps(a, b, c); }
static inline vec   larger(vec a, vec b)        { return _mm512_max_ps(a, b); }
static inline vec   smaller(vec a, vec b)       { return _mm512_min_ps(a, b); }
static inline vec   nearest(vec x)              { return _mm512_roundscale_ps(x, _MM_FROUND_TO_NEAREST_INT | _MM_FROUND_NO_EXC); }
static inline vec   shifted(vec x, vec n)       { return _mm512_scalef_ps(x, n); }
static inline float sum_of(vec x)               { return _mm512_reduce_add_ps(x); }
static inline float max_of(vec x)               { return _mm512_reduce_max_ps(x); }

static inline vec if_less(vec a, vec b, vec yes, vec no) {
    return _mm512_mask_mov_ps(no, _mm512_cmp_ps_mask(a, b, _CMP_LT_OQ), yes);
}

static inline void store_sums(float * p, vec a, vec b, vec c, vec d) {
    const vec    ab   = add(_mm512_unpacklo_ps(a, b), _mm512_unpackhi_ps(a, b));
    const vec    cd   = add(_mm512_unpacklo_ps(c, d), _mm512_unpackhi_ps(c, d));
    const vec    all  = add(_mm512_shuffle_ps(ab, cd, 0x44), _mm512_shuffle_ps(ab, cd, 0xEE));
    const __m256 half = _mm512_castps512_ps256(add(all, _mm512_shuffle_f32x4(all, all, 0xEE)));
    _mm_storeu_ps(p, _mm_add_ps(_mm256_castps256_ps128(half), _mm256_extractf128_ps(half, 1)));
}

#    elif defined(__AVX2__)

using vec = __m256;
constexpr int LANES = 8, REGISTERS = 16;

static inline vec  splat(float x)              { return _mm256_set1_ps(x); }
static inline vec  load(const float * p)       { return _mm256_loadu_ps(p); }
static inline vec  load(const ggml_fp16_t * p) { return _mm256_cvtph_ps(_mm_loadu_si128((const __m128i *) p)); }
static inline vec  load(const int8_t * p)      { return _mm256_cvtepi32_ps(_mm256_cvtepi8_epi32(_mm_loadl_epi64((const __m128i *) p))); }
static inline void store(float * p, vec x)     { _mm256_storeu_ps(p, x); }
static inline vec  add(vec a, vec b)           { return _mm256_add_ps(a, b); }
static inline vec  sub(vec a, vec b)           { return _mm256_sub_ps(a, b); }
static inline vec  mul(vec a, vec b)           { return _mm256_mul_ps(a, b); }
static inline vec  quotient(vec a, vec b)      { return _mm256_div_ps(a, b); }
static inline vec  madd(vec a, vec b, vec c)   { return _mm256_fmadd_ps(a, b, c); }
static inline vec  larger(vec a, vec b)        { return _mm256_max_ps(a, b); }
static inline vec  smaller(vec a, vec b)       { return _mm256_min_ps(a, b); }
static inline vec  nearest(vec x)              { return _mm256_round_ps(x, _MM_FROUND_TO_NEAREST_INT | _MM_FROUND_NO_EXC); }

static inline vec shifted(vec x, vec n) {
    const __m256i exponent = _mm256_add_epi32(_mm256_cvtps_epi32(n), _mm256_set1_epi32(127));
    return mul(x, _mm256_castsi256_ps(_mm256_slli_epi32(exponent, 23)));
}

static inline float sum_of(vec x) {
    __m128 y = _mm_add_ps(_mm256_castps256_ps128(x), _mm256_extractf128_ps(x, 1));
    y        = _mm_add_ps(y, _mm_movehl_ps(y, y));
    return _mm_cvtss_f32(_mm_add_ss(y, _mm_movehdup_ps(y)));
}

static inline float max_of(vec x) {
    __m128 y = _mm_max_ps(_mm256_castps256_ps128(x), _mm256_extractf128_ps(x, 1));
    y        = _mm_max_ps(y, _mm_movehl_ps(y, y));
    return _mm_cvtss_f32(_mm_max_ss(y, _mm_movehdup_ps(y)));
}

static inline vec if_less(vec a, vec b, vec yes, vec no) {
    return _mm256_blendv_ps(no, yes, _mm256_cmp_ps(a, b, _CMP_LT_OQ));
}

static inline void store_sums(float * p, vec a, vec b, vec c, vec d) {
    const vec all = _mm256_hadd_ps(_mm256_hadd_ps(a, b), _mm256_hadd_ps(c, d));
    _mm_storeu_ps(p, _mm_add_ps(_mm256_castps256_ps128(all), _mm256_extractf128_ps(all, 1)));
}

#    else

using vec = float32x4_t;
constexpr int LANES = 4, REGISTERS = 32;

static inline vec   splat(float x)              { return vdupq_n_f32(x); }
static inline vec   load(const float * p)       { return vld1q_f32(p); }
static inline vec   load(const ggml_fp16_t * p) { return vcvt_f32_f16(vreinterpret_f16_u16(vld1_u16(p))); }
static inline void  store(float * p, vec x)     { vst1q_f32(p, x); }
static inline vec   add(vec a, vec b)           { return vaddq_f32(a, b); }
static inline vec   sub(vec a, vec b)           { return vsubq_f32(a, b); }
static inline vec   mul(vec a, vec b)           { return vmulq_f32(a, b); }
static inline vec   quotient(vec a, vec b)      { return vdivq_f32(a, b); }
static inline vec   madd(vec a, vec b, vec c)   { return vfmaq_f32(c, a, b); }
static inline vec   larger(vec a, vec b)        { return vmaxq_f32(a, b); }
static inline vec   smaller(vec a, vec b)       { return vminq_f32(a, b); }
static inline vec   nearest(vec x)              { return vrndnq_f32(x); }
static inline float sum_of(vec x)               { return vaddvq_f32(x); }
static inline float max_of(vec x)               { return vmaxvq_f32(x); }

static inline vec load(const int8_t * p) {
    uint32_t four;
    memcpy(&four, p, sizeof(four));
    return vcvtq_f32_s32(vmovl_s16(vget_low_s16(vmovl_s8(vcreate_s8(four)))));
}

static inline vec shifted(vec x, vec n) {
    return mul(x, vreinterpretq_f32_s32(vshlq_n_s32(vaddq_s32(vcvtq_s32_f32(n), vdupq_n_s32(127)), 23)));
}

static inline vec if_less(vec a, vec b, vec yes, vec no) { return vbslq_f32(vcltq_f32(a, b), yes, no); }

static inline void store_sums(float * p, vec a, vec b, vec c, vec d) {
    store(p, vpaddq_f32(vpaddq_f32(a, b), vpaddq_f32(c, d)));
}

#    endif

// The indexes from `begin` up to `end`.
struct range {
    int64_t begin, end;

    // One of several near-equal parts, in whole units.
    range part(int64_t index, int64_t parts, int64_t unit = 1) const {
        const int64_t units = (end - begin + unit - 1) / unit, last = begin + units * (index + 1) / parts * unit;
        return { begin + units * index / parts * unit, last < end ? last : end };
    }
};

// Keeps a loaded vector in a register. Tuning for Zen, GCC would load it again for each use.
template <typename Vector> GGML_ALWAYS_INLINE Vector held(Vector x) {
#    if defined(__GNUC__) && defined(__AVX2__)
    __asm__("" : "+v"(x));
#    endif
    return x;
}

// Into the level 2 cache. GCC deletes a call that only prefetches, unless it is inlined first.
GGML_ALWAYS_INLINE void prefetch(const void * p) {
#    if defined(__AVX2__)
    _mm_prefetch((const char *) p, _MM_HINT_T1);
#    else
    __builtin_prefetch(p, 0, 2);
#    endif
}

// 2^x for x up to 127, within 3e-7. It is exactly 0 for -inf, and keeps a NaN.
static inline vec pow2(vec x) {
    const vec whole = nearest(x), f = sub(x, whole);
    vec       y     = splat(0.00132186773f);
    y               = madd(y, f, splat(0.00967170722f));
    y               = madd(y, f, splat(0.0555089306f));
    y               = madd(y, f, splat(0.240222379f));
    y               = madd(y, f, splat(0.693146856f));
    y               = madd(y, f, splat(1.0f));
    return if_less(x, splat(LOWEST_EXPONENT), splat(0.0f), shifted(y, whole));
}

}  // namespace ggml::cpu::simd
#endif
