// Reads a word of each cache line. Processors differ in which way is the faster.

#include <stddef.h>
#include <stdint.h>

uint64_t read_prefetching(const char * memory, size_t size) {
    uint64_t sum = 0;
    for (size_t at = 0; at + 8 <= size; at += 64) {
        __builtin_prefetch(memory + at + 8192, 0, 2);
        sum += *(const uint64_t *) (memory + at);
    }
    return sum;
}

uint64_t read_four_streams(const char * memory, size_t size) {
    const size_t quarter = size / 256 * 64;
    uint64_t     sum     = 0;
    for (size_t at = 0; at < quarter; at += 64) {
        for (int stream = 0; stream < 4; ++stream) { sum += *(const uint64_t *) (memory + stream * quarter + at); }
    }
    return sum;
}
