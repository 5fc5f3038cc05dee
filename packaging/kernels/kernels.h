// CPU kernels for long contexts. Each returns false for a case that it leaves to ggml's own path.

#pragma once

#include "ggml-cpu-impl.h"

#ifdef __cplusplus
extern "C" {
#endif

// Whether this build's instruction set has the kernels.
bool ggml_kernels_available(void);

size_t ggml_kernels_attention_work_size(const struct ggml_tensor * dst, int n_threads);
bool   ggml_kernels_attention(const struct ggml_compute_params * params, struct ggml_tensor * dst);

// Weights that the matrix kernels take must keep the file's layout.
bool   ggml_kernels_take_weights(const struct ggml_tensor * weights);
size_t ggml_kernels_mul_mat_work_size(const struct ggml_tensor * dst, int n_threads);
bool   ggml_kernels_mul_mat(const struct ggml_compute_params * params, struct ggml_tensor * dst);

#ifdef __cplusplus
}
#endif
