// Stores words that arrive in the kernel's parameter.
#pragma once

#include "grid.h"
// Generated headers include nothing, so this comes after the types that it uses.
#include "args/upload.h"

DEVICE void store_uploaded(const Upload& args) {
    for (u32 index = thread_index(); index < args.count; index += 256) {
        global<i32>(args.to)[index] = args.words[index / 32][index % 32];
    }
}
