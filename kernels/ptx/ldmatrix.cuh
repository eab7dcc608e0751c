// Moves between shared memory and the registers in which tensor cores keep their fragments. They
// take 8 × 8 matrices of 16-bit values, whose rows are 16-byte chunks.
#pragma once

// region: ldmatrix
// Loads four 8 × 8 matrices. Lane i gives the address of row i % 8 of matrix i / 8. From every
// matrix it receives one word: word i % 4 of row i / 4. TRANSPOSE transposes each matrix first.
template <bool TRANSPOSE>
__device__ void ldmatrix(unsigned (&regs)[4], const void* row) {
    const unsigned address = __cvta_generic_to_shared(row);
    if constexpr (TRANSPOSE) {
        asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                     : "=r"(regs[0]), "=r"(regs[1]), "=r"(regs[2]), "=r"(regs[3])
                     : "r"(address) : "memory");
    } else {
        asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                     : "=r"(regs[0]), "=r"(regs[1]), "=r"(regs[2]), "=r"(regs[3])
                     : "r"(address) : "memory");
    }
}
// endregion

// ldmatrix backwards (sm_90): stores four 8 × 8 matrices, or only the first two.
template <bool TRANSPOSE, int MATRICES = 4>
__device__ void stmatrix(void* row, const unsigned (&regs)[4]) {
#define STMATRIX(FORM, REGISTERS)                                                    \
    asm volatile("stmatrix.sync.aligned.m8n8." FORM ".shared.b16 [%0], " REGISTERS   \
                 :: "r"(address), "r"(regs[0]), "r"(regs[1]), "r"(regs[2]), "r"(regs[3]) : "memory")
    const unsigned address = __cvta_generic_to_shared(row);
    if constexpr (MATRICES == 4 && TRANSPOSE) STMATRIX("x4.trans", "{%1, %2, %3, %4};");
    else if constexpr (MATRICES == 4) STMATRIX("x4", "{%1, %2, %3, %4};");
    else if constexpr (TRANSPOSE) STMATRIX("x2.trans", "{%1, %2};");
    else STMATRIX("x2", "{%1, %2};");
#undef STMATRIX
}
