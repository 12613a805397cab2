// Every kernel of cuDNN's code object. src/kernel/table.rs lists the same names and block sizes.
//
// It needs the headers of shims/kernels/hip, and no SDK. It also compiles for NVIDIA:
//     nvcc -x cu -std=c++17 -cubin -arch=native -I ../../kernels/hip kernels.hip

#include "grid.h"

// Convolution.

// Operators on tensors.

// Sequences.
