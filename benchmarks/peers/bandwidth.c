// Reads memory as fast as one thread can: a word of each cache line, prefetched far ahead.

#include <stddef.h>
#include <stdint.h>

uint64_t read_all(const char * memory, size_t size) {
    uint64_t sum = 0;
    for (size_t at = 0; at + 8 <= size; at += 64) {
        __builtin_prefetch(memory + at + 8192, 0, 2);
        sum += *(const uint64_t *) (memory + at);
    }
    return sum;
}
