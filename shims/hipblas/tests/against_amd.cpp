// Compares the bridges with AMD's own hipBLAS 2 and 3. against_amd.sh builds and runs it.
//
// This program also acts as the rocBLAS under both libraries: it records each call, and computes
// nothing.

#include <dlfcn.h>
#include <rocblas/rocblas.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <cstdlib>
#include <string>
#include <tuple>
#include <vector>

using word = uint64_t;

struct Outcome {
    int status = 0;
    std::string function; // Empty if the call never reached rocBLAS.
    std::vector<word> arguments;
    bool operator==(const Outcome &) const = default;
};

static Outcome latest;
static int rocblas_answer = 0;

// AMD's header gives each function's parameters, so only real arguments are recorded.
template <const char *name, class Signature> struct Recorder;
template <const char *name, class... Arguments> struct Recorder<name, rocblas_status(Arguments...)> {
    static int call(Arguments... arguments) {
        latest = {0, name, {(word)arguments...}};
        return rocblas_answer;
    }
};

#define RECORD(name)                                                              \
    static const char name##_text[] = #name;                                      \
    auto name##_recorder = Recorder<name##_text, decltype(name)>::call;           \
    asm(".globl " #name "\n" #name ": jmp *" #name "_recorder(%rip)");
#define NEVER_CALLED(name) asm(".globl " #name "\n" #name ": ud2");
#include "imports.inc"

struct Changed {
    std::string name;
    word typed;
};
#define DATA(position) (word{1} << (position))
#define COMPUTE(position) (word{1} << (32 + (position)))
#define CHANGED(name, count, typed) {#name, typed},
static const Changed FUNCTIONS[] = {
#include "../changed.inc"
};

using Arguments = std::array<word, 24>;
using Types = std::vector<word>;

static void *need(void *found) {
    if (!found) std::fprintf(stderr, "%s\n", dlerror()), std::exit(2);
    return found;
}

static Outcome call(void *function, const Arguments &arguments) {
    latest = {};
    int status = std::apply((int (*)(...))function, arguments);
    latest.status = status;
    return latest;
}

// Arguments with valid enums. All the others get distinct values that use all 64 bits.
static Arguments valid_arguments(const Changed &function) {
    Arguments arguments;
    for (word at = 0; at < arguments.size(); at++) arguments[at] = (at + 1) * 0x0101010101010101;
    if (function.name.find("Gemm") != std::string::npos) {
        int compute = __builtin_ctzll(function.typed >> 32);
        arguments[1] = 111, arguments[2] = 112, arguments[compute + 1] = 160;
        arguments[compute + 2] = 2;
    } else if (function.name.find("Trsm") != std::string::npos) {
        arguments[1] = 141, arguments[2] = 121, arguments[3] = 112, arguments[4] = 131;
    }
    return arguments;
}

// Calls `visit` with every way to fill the type arguments from these values.
static void each_combination(const Changed &function, const Types &data, const Types &compute,
                             auto visit) {
    for (size_t index = 0;; index++) {
        Arguments arguments = valid_arguments(function);
        Types types;
        size_t rest = index;
        for (word typed = function.typed; typed; typed &= typed - 1) {
            int bit = __builtin_ctzll(typed);
            const Types &values = bit < 32 ? data : compute;
            types.push_back(arguments[bit % 32] = values[rest % values.size()]);
            rest /= values.size();
        }
        if (rest) return;
        visit(arguments, types);
    }
}

// The hipblasDatatype_t combinations that rocBLAS documents. Outside GEMM, a superset of them.
static bool rocblas_may_serve(const Changed &function, const Types &types) {
    static const std::vector<Types> gemms = {
        {150, 150, 150, 150}, {150, 150, 150, 151}, {150, 150, 151, 151}, {168, 168, 168, 151},
        {168, 168, 151, 151}, {151, 151, 151, 151}, {152, 152, 152, 152}, {154, 154, 154, 154},
        {155, 155, 155, 155}, {160, 160, 162, 162}};
    static const Types floats = {150, 151, 152, 154, 155, 168};
    if (function.typed >> 32) return std::ranges::count(gemms, types);
    return std::ranges::all_of(types, [](word type) { return std::ranges::count(floats, type); });
}

struct Tally {
    long same = 0, reached_rocblas = 0, refused = 0, wrong = 0;

    void add(const std::string &name, const Outcome &amd, const Outcome &ours, bool may_refuse) {
        if (amd == ours) {
            same++, reached_rocblas += !amd.function.empty();
        } else if (may_refuse && ours.function.empty() && (ours.status == 7 || ours.status == 10)) {
            refused++;
        } else if (wrong++ < 10) {
            std::printf("%s: AMD's gives %d through '%s', and the bridge %d through '%s'\n",
                        name.c_str(), amd.status, amd.function.c_str(), ours.status,
                        ours.function.c_str());
        }
    }

    bool report(const char *bridge) const {
        std::printf("%s: %ld calls the same (%ld reach rocBLAS), %ld refused sooner, %ld wrong\n",
                    bridge, same, reached_rocblas, refused, wrong);
        return reached_rocblas && !wrong;
    }
};

int main() {
    void *two = need(dlopen("libhipblas.so.2", RTLD_NOW));
    void *three = need(dlopen("libhipblas.so.3", RTLD_NOW));
    void *bridge = need(dlopen("bridge.so", RTLD_NOW));
    const Types old_types = {150, 151, 152, 153, 154, 155, 160, 161, 162,
                             163, 164, 165, 166, 167, 168, 169, 0,   255};
    const Types data_types = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    const Types compute_types = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10};

    Tally legacy, twins, workspace;
    for (const Changed &function : FUNCTIONS) {
        std::string name = function.name, twin = name;
        twin.insert(std::min(name.find("_64"), name.size()), "_v2");
        void *old = need(dlsym(two, name.c_str())), *v2 = need(dlsym(two, twin.c_str()));
        void *modern = need(dlsym(three, name.c_str()));
        void *translated = need(dlsym(bridge, ("shimforge_" + name).c_str()));
        each_combination(function, old_types, old_types, [&](auto &arguments, auto &types) {
            bool may_refuse = !rocblas_may_serve(function, types);
            Outcome amd = call(old, arguments);
            if (!may_refuse && amd.function.empty()) {
                std::printf("%s: our arguments are not valid\n", name.c_str());
                legacy.wrong++;
            }
            legacy.add(name, amd, call(translated, arguments), may_refuse);
        });
        each_combination(function, data_types, compute_types, [&](auto &arguments, auto &) {
            twins.add(name, call(modern, arguments), call(v2, arguments), false);
        });
    }
    void *theirs = need(dlsym(three, "hipblasSetWorkspace"));
    void *ours = need(dlsym(bridge, "shimforge_hipblasSetWorkspace"));
    for (rocblas_answer = 0; rocblas_answer <= rocblas_status_arch_mismatch; rocblas_answer++) {
        Arguments arguments = {0x1000, 0x2000, word{3} << 32};
        workspace.add("hipblasSetWorkspace", call(theirs, arguments), call(ours, arguments), false);
    }
    bool passed = legacy.report("legacy 2 to 3");
    passed &= twins.report("_v2 twins, both ways");
    passed &= workspace.report("hipblasSetWorkspace");
    return !passed;
}
