// Everything that differs between the two compilers: clang for AMD GPUs, which is used without
// headers or device libraries, and nvcc.
#pragma once

using u8 = unsigned char;
using u16 = unsigned short;
using u32 = unsigned int;
using u64 = unsigned long long;
using i8 = signed char;
using i32 = int;
using i64 = long long;

#define PRAGMA(text) _Pragma(#text)
#define UNROLL PRAGMA(unroll)
#define UNROLL_BY(count) PRAGMA(unroll count)
#define ROLLED PRAGMA(unroll 1)

// The Radeon generations. gfx1250 is numbered like one, but has other matrix instructions.
#if defined(__GFX10__) || defined(__GFX11__) || defined(__gfx1200__) || defined(__gfx1201__)
#define RDNA true
#else
#define RDNA false
#endif

#ifdef __AMDGCN__

#define DEVICE __attribute__((device, always_inline)) inline
#define SHARED __attribute__((shared))
// `registers` caps a Radeon's vector registers, and `blocks` is how many blocks must fit one of
// NVIDIA's multiprocessors.
#define TYPED_KERNEL(name, Type, threads, registers, blocks)                         \
    extern "C" __attribute__((global, amdgpu_flat_work_group_size(threads, threads), \
                              amdgpu_num_vgpr(registers))) void name(const Type)
// Reading the parameter in place keeps clang from copying it to scratch memory.
#define PARAMETER(Type) (*(const Type*)__builtin_amdgcn_kernarg_segment_ptr())
#define OFFSET_OF __builtin_offsetof
#define GLOBAL __attribute__((address_space(1)))

// Under HIP, global memory takes loads and stores of any width at any address.
constexpr u32 WIDEST_ALIGNMENT = 1;

template <class T, int N> using Vector = T __attribute__((ext_vector_type(N)));

DEVICE u32 thread_index() { return __builtin_amdgcn_workitem_id_x(); }
DEVICE u32 block_x() { return __builtin_amdgcn_workgroup_id_x(); }
DEVICE u32 block_y() { return __builtin_amdgcn_workgroup_id_y(); }
DEVICE u32 block_z() { return __builtin_amdgcn_workgroup_id_z(); }

// Orders shared memory only, so that global loads stay in flight across it.
DEVICE void barrier() {
    __builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup", "local");
    __builtin_amdgcn_s_barrier();
    __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup", "local");
}

// A barrier after which the block's threads also see each other's stores to global memory.
DEVICE void memory_barrier() {
    __builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup");
    __builtin_amdgcn_s_barrier();
    __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup");
}

// Returns the same object through a pointer that the optimiser cannot trace, so that its fields are
// loaded after this point and do not occupy scalar registers before it.
template <class T> DEVICE const T& reloaded(const T& parameter) {
    auto* pointer = (const __attribute__((address_space(4))) T*)&parameter;
    asm volatile("" : "+s"(pointer));
    return *(const T*)pointer;
}

// Keeps the branch that it is in from being turned into selects.
DEVICE void keep_branch() { asm volatile(""); }

// Keeps the scheduler from moving instructions past this point. To save registers, it would move
// each read of shared memory down to its first use.
DEVICE void keep_order() { __builtin_amdgcn_sched_barrier(0); }

// Has `x` in a vector register at this point. Neither its computation nor its uses move past that.
template <class T> DEVICE void complete(T& x) { asm volatile("" : "+v"(x)); }

// A value that is the same in every thread, moved to a scalar register.
DEVICE u32 uniform(u32 x) { return __builtin_amdgcn_readfirstlane(x); }

template <class T> DEVICE GLOBAL T* global(u64 address) { return (GLOBAL T*)address; }

// Stores `wanted` if the word holds `expected`, and returns what it held.
template <class T> DEVICE T compare_and_swap(u64 address, T expected, T wanted) {
    __hip_atomic_compare_exchange_strong(global<T>(address), &expected, wanted, __ATOMIC_RELAXED,
                                         __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_AGENT);
    return expected;
}

DEVICE float half_to_float(u32 bits) { return __builtin_bit_cast(_Float16, u16(bits)); }
DEVICE u32 float_to_half(float x) { return __builtin_bit_cast(u16, _Float16(x)); }
DEVICE float multiply_add(float a, float b, float c) { return __builtin_fmaf(a, b, c); }
DEVICE double multiply_add(double a, double b, double c) { return __builtin_fma(a, b, c); }
DEVICE float fast_exp2(float x) { return __builtin_amdgcn_exp2f(x); }
DEVICE float fast_reciprocal(float x) { return __builtin_amdgcn_rcpf(x); }
DEVICE float round_to_even(float x) { return __builtin_rintf(x); }
DEVICE double round_to_even(double x) { return __builtin_rint(x); }
DEVICE float square_root(float x) { return __builtin_sqrtf(x); }
DEVICE double square_root(double x) { return __builtin_sqrt(x); }
DEVICE float exponential(float x) { return __builtin_expf(x); }
DEVICE float logarithm(float x) { return __builtin_logf(x); }
DEVICE float times_power_of_two(float x, i32 power) { return __builtin_ldexpf(x, power); }
DEVICE double times_power_of_two(double x, i32 power) { return __builtin_ldexp(x, power); }
DEVICE double fraction_and_power(double x, i32& power) { return __builtin_frexp(x, &power); }
DEVICE u64 multiply_high(u64 a, u64 b) { return (unsigned __int128)a * b >> 64; }

#else

#define DEVICE __device__ __forceinline__
#define SHARED __shared__
#define TYPED_KERNEL(name, Type, threads, registers, blocks)      \
    extern "C" __global__ __launch_bounds__(threads, blocks) void \
    name(const __grid_constant__ Type parameter)
#define PARAMETER(Type) parameter
#define OFFSET_OF offsetof

constexpr u32 WIDEST_ALIGNMENT = 16;

DEVICE u32 thread_index() { return threadIdx.x; }
DEVICE u32 block_x() { return blockIdx.x; }
DEVICE u32 block_y() { return blockIdx.y; }
DEVICE u32 block_z() { return blockIdx.z; }
DEVICE void barrier() { __syncthreads(); }
DEVICE void memory_barrier() { __syncthreads(); }

template <class T> DEVICE const T& reloaded(const T& parameter) { return parameter; }
DEVICE void keep_branch() { asm volatile(""); }
DEVICE void keep_order() {}
template <class T> DEVICE void complete(T&) {}
DEVICE u32 uniform(u32 x) { return x; }

template <class T> DEVICE T* global(u64 address) {
    // __cvta_global_to_generic would say the same, but nvcc 13.0 never finishes compiling it.
    __builtin_assume(__isGlobal((void*)address));
    return (T*)address;
}

template <class T> DEVICE T compare_and_swap(u64 address, T expected, T wanted) {
    return atomicCAS(global<T>(address), expected, wanted);
}

DEVICE float half_to_float(u32 bits) {
    float x;
    asm("cvt.f32.f16 %0, %1;" : "=f"(x) : "h"(u16(bits)));
    return x;
}

DEVICE u32 float_to_half(float x) {
    u16 bits;
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(x));
    return bits;
}

DEVICE float multiply_add(float a, float b, float c) { return fmaf(a, b, c); }
DEVICE double multiply_add(double a, double b, double c) { return fma(a, b, c); }
DEVICE float fast_exp2(float x) { return exp2f(x); }
DEVICE float fast_reciprocal(float x) { return __fdividef(1, x); }
DEVICE float round_to_even(float x) { return rintf(x); }
DEVICE double round_to_even(double x) { return rint(x); }
DEVICE float square_root(float x) { return sqrtf(x); }
DEVICE double square_root(double x) { return sqrt(x); }
DEVICE float exponential(float x) { return expf(x); }
DEVICE float logarithm(float x) { return logf(x); }
DEVICE float times_power_of_two(float x, i32 power) { return ldexpf(x, power); }
DEVICE double times_power_of_two(double x, i32 power) { return ldexp(x, power); }
DEVICE double fraction_and_power(double x, i32& power) { return frexp(x, &power); }
DEVICE u64 multiply_high(u64 a, u64 b) { return __umul64hi(a, b); }

#endif

template <class To, class From> DEVICE To bit_cast(From from) {
    static_assert(sizeof(To) == sizeof(From));
    To to;
    __builtin_memcpy(&to, &from, sizeof to);
    return to;
}

template <class T> DEVICE T smaller(T a, T b) { return a < b ? a : b; }

template <class A, class B> constexpr bool same_type = false;
template <class A> constexpr bool same_type<A, A> = true;

// N values that move together, aligned so that shared memory moves them in the widest pieces.
template <class T, int N> struct alignas(sizeof(T) * N < 16 ? sizeof(T) * N : 16) Run {
    T at[N];
    DEVICE T& operator[](int i) { return at[i]; }
    DEVICE const T& operator[](int i) const { return at[i]; }
};

template <class T> using Quad = Run<T, 4>;
template <int N> using Words = Run<u32, N>;

// Whether a load or store of `bytes` is allowed at every address made from these bases and strides,
// which the caller has ORed together.
DEVICE bool is_aligned(u64 bases_and_strides, u32 bytes) {
    return (u32(bases_and_strides) & (smaller(bytes, WIDEST_ALIGNMENT) - 1)) == 0;
}

#ifdef __AMDGCN__

template <int N> struct Unaligned {
    typedef u32 Type __attribute__((ext_vector_type(N), aligned(1)));
};

template <int N> DEVICE Words<N> load_words(u64 address) {
    Vector<u32, N> words = *(const GLOBAL typename Unaligned<N>::Type*)address;
    return bit_cast<Words<N>>(words);
}

// Loads from a base that the whole block shares, plus a 32-bit offset. The empty asm keeps the
// compiler from widening the offset outside a loop, after which the offset would no longer fold
// into the load instruction.
template <int N> DEVICE Words<N> load_words(u64 base, u32& offset) {
    asm volatile("" : "+v"(offset));
    Vector<u32, N> words = *(const GLOBAL typename Unaligned<N>::Type*)(global<u8>(base) + offset);
    return bit_cast<Words<N>>(words);
}

template <int N> DEVICE void store_words(u64 address, Words<N> words) {
    *(GLOBAL typename Unaligned<N>::Type*)address = bit_cast<Vector<u32, N>>(words);
}

#else

template <int N> DEVICE Words<N> load_words(u64 address) { return *global<Words<N>>(address); }

// For operands that the kernel does not write.
template <int N> DEVICE Words<N> load_words(u64 base, u32 offset) {
    return bit_cast<Words<N>>(__ldg((const uint4*)(base + offset)));
}

template <int N> DEVICE void store_words(u64 address, Words<N> words) {
    *global<Words<N>>(address) = words;
}

#endif

// Two ways to move several words: at once, and one by one where alignment rules that out.
struct AtOnce {
    DEVICE static Words<4> load(u64 base, u32& offset) { return load_words<4>(base, offset); }
    template <int N> DEVICE static Words<N> load(u64 address) { return load_words<N>(address); }
    template <int N> DEVICE static void store(u64 address, Words<N> x) { store_words(address, x); }
};

struct OneByOne {
    DEVICE static Words<4> load(u64 base, u32& offset) { return load<4>(base + offset); }
    template <int N> DEVICE static Words<N> load(u64 address) {
        Words<N> x;
        UNROLL for (int i = 0; i < N; i++) x[i] = global<u32>(address)[i];
        return x;
    }
    template <int N> DEVICE static void store(u64 address, Words<N> x) {
        UNROLL for (int i = 0; i < N; i++) global<u32>(address)[i] = x[i];
    }
};

// Calls `body` with the faster way that these addresses allow. A Radeon always takes the first.
template <class Body> DEVICE void with_width(u64 bases_and_strides, Body body) {
    if constexpr (WIDEST_ALIGNMENT > 4) {
        if (!is_aligned(bases_and_strides, 16)) return body(OneByOne{});
    }
    body(AtOnce{});
}
