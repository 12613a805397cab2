// A scalar whose type may be narrower than that of its problem.
#pragma once

#include "result.h"
#include "solver.h"

// A factor of a complex problem may be stored as a real number.
template <class T> DEVICE T read_real_or_complex(const Factor& factor) {
    using Real = decltype(solver::real_part(T{}));
    if (same_type<T, Real> || factor.element == C32 || factor.element == C64 || !factor.address) {
        return read_factor<T>(factor);
    }
    return solver::from_real<T>(Real(solver::load_real(factor.address, factor.element)));
}
