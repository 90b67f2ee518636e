/* Builds a file into the program. The object must depend on that file in the Makefile. */
#pragma once

#include "protocol/buffer.h"

/* Defines `struct bytes name(void)`, which returns the content of `path`, a string literal. */
#define EMBED_FILE(name, path)                                                     \
    __asm__(".pushsection .rodata\n" #name "_start:\n.incbin \"" path "\"\n" #name \
            "_end:\n.popsection\n");                                               \
    extern const uint8_t name##_start[] __attribute__((visibility("hidden")));     \
    extern const uint8_t name##_end[] __attribute__((visibility("hidden")));       \
    struct bytes name(void)                                                        \
    {                                                                              \
        return (struct bytes){name##_start, (size_t)(name##_end - name##_start)};  \
    }
