// Implements those of hipBLAS 2's functions that take a hipblasDatatype_t, by calling hipBLAS 3.
//
// It needs no header of AMD's and no C runtime, so that clang and lld alone can build a bridge.

#include <stdint.h>

#ifdef _WIN32
#define IMPORT __declspec(dllimport)
#else
#define IMPORT
#endif

// Every argument of these functions is an integer or a pointer, and so fills one register or
// stack slot. The upper half of a 32-bit argument is undefined, and is passed on as it came.
typedef uint64_t word;

enum status { SUCCESS = 0, NOT_SUPPORTED = 7, INVALID_ENUM = 10 };
enum compute_type { NONE = -1, COMPUTE_16F = 0, COMPUTE_32F = 2, COMPUTE_64F = 7, COMPUTE_32I = 9 };

struct type {
    int8_t is_known, is_complex, data_type, compute_type;
};

#define FIRST_TYPE 150
#define REAL(old, ...) [old - FIRST_TYPE] = {1, 0, __VA_ARGS__}
#define COMPLEX(old, ...) [old - FIRST_TYPE] = {1, 1, __VA_ARGS__}

// Each hipblasDatatype_t, with its hipDataType and its hipblasComputeType_t.
static const struct type TYPES[] = {
    REAL(150, 2, COMPUTE_16F),  COMPLEX(153, 6, NONE),        // 16F
    REAL(151, 0, COMPUTE_32F),  COMPLEX(154, 4, COMPUTE_32F), // 32F
    REAL(152, 1, COMPUTE_64F),  COMPLEX(155, 5, COMPUTE_64F), // 64F
    REAL(160, 3, NONE),         COMPLEX(164, 7, NONE),        // 8I
    REAL(161, 8, NONE),         COMPLEX(165, 9, NONE),        // 8U
    REAL(162, 10, COMPUTE_32I), COMPLEX(166, 11, NONE),       // 32I
    REAL(163, 12, NONE),        COMPLEX(167, 13, NONE),       // 32U
    REAL(168, 14, NONE),        COMPLEX(169, 15, NONE),       // 16B
};

static const struct type *find_type(word argument) {
    uint32_t index = (uint32_t)argument - FIRST_TYPE;
    return index < sizeof TYPES / sizeof *TYPES && TYPES[index].is_known ? &TYPES[index] : 0;
}

#define DATA(position) (UINT64_C(1) << (position))
#define COMPUTE(position) (UINT64_C(1) << (32 + (position)))

// Rewrites the arguments that `typed` marks.
static inline enum status translate(word *arguments, uint64_t typed) {
    const struct type *type = 0;
    for (uint32_t data = (uint32_t)typed; data; data &= data - 1) {
        word *argument = &arguments[__builtin_ctz(data)];
        if (!(type = find_type(*argument))) return INVALID_ENUM;
        *argument = (word)type->data_type;
    }
    if (typed >> 32) {
        word *argument = &arguments[__builtin_ctzll(typed >> 32)];
        const struct type *compute = find_type(*argument);
        if (!compute) return INVALID_ENUM;
        // hipBLAS 3's compute types do not say whether they are complex: it infers that from the
        // matrices. It would thus accept a mismatch that hipBLAS 2 refuses, so check for one here.
        // `type` is now C's type.
        if (compute->compute_type == NONE || compute->is_complex != type->is_complex)
            return NOT_SUPPORTED;
        *argument = (word)compute->compute_type;
    }
    return SUCCESS;
}

#define EACH_8(f) f(0), f(1), f(2), f(3), f(4), f(5), f(6), f(7)
#define EACH_9(f) EACH_8(f), f(8)
#define EACH_10(f) EACH_9(f), f(9)
#define EACH_11(f) EACH_10(f), f(10)
#define EACH_12(f) EACH_11(f), f(11)
#define EACH_13(f) EACH_12(f), f(12)
#define EACH_14(f) EACH_13(f), f(13)
#define EACH_15(f) EACH_14(f), f(14)
#define EACH_16(f) EACH_15(f), f(15)
#define EACH_19(f) EACH_16(f), f(16), f(17), f(18)
#define EACH_20(f) EACH_19(f), f(19)
#define EACH_21(f) EACH_20(f), f(20)
#define EACH_23(f) EACH_21(f), f(21), f(22)
#define EACH_24(f) EACH_23(f), f(23)

#define PARAMETER(position) word given##position
#define GIVEN(position) given##position
#define TRANSLATED(position) arguments[position]

// The bridge exports shimforge_NAME as NAME.
#define CHANGED(name, count, typed)                                         \
    IMPORT enum status name(EACH_##count(PARAMETER));                       \
    enum status shimforge_##name(EACH_##count(PARAMETER)) {                 \
        word arguments[] = {EACH_##count(GIVEN)};                           \
        enum status refusal = translate(arguments, typed);                  \
        return refusal ? refusal : name(EACH_##count(TRANSLATED));          \
    }

#include "changed.inc"
