// Copies or adds rows of floats between any addresses that this GPU has mapped. It is compiled at
// run time, because vector atomics need a newer PTX than the oldest supported driver takes.
//
// The rows count as one array of elements, so every thread has work whatever their width is. Each
// parameter is 64 bits wide.

typedef unsigned long long u64;

struct __align__(16) Move {
    u64 from;
    u64 to;
};

// As in src/graph/steps.rs.
constexpr int THREADS = 256;
constexpr int MOST_PER_THREAD = 4;

struct Store {
    template <typename T>
    static __device__ void apply(T* to, T value) {
        __stwb(to, value);
    }
};

// With system scope, since other GPUs add to the same rows.
struct Add {
    static __device__ void apply(float* to, float value) {
        asm volatile("red.relaxed.sys.global.add.f32 [%0], %1;" ::"l"(to), "f"(value) : "memory");
    }

    static __device__ void apply(float4* to, float4 value) {
#if __CUDA_ARCH__ >= 900 && __CUDACC_VER_MAJOR__ * 100 + __CUDACC_VER_MINOR__ >= 1201
        asm volatile("red.relaxed.sys.global.add.v4.f32 [%0], {%1, %2, %3, %4};" ::"l"(to),
                     "f"(value.x), "f"(value.y), "f"(value.z), "f"(value.w)
                     : "memory");
#else
        apply(&to->x, value.x);
        apply(&to->y, value.y);
        apply(&to->z, value.z);
        apply(&to->w, value.w);
#endif
    }
};

// `reciprocal` is 2^63 / divisor, rounded up.
__device__ unsigned divide(u64 dividend, u64 reciprocal) {
    return __umul64hi(2 * dividend, reciprocal);
}

// An element waits twice, for its move and then for its data, so a thread's loads must go out
// together. Any branch among them makes them wait in turn.
template <typename T, typename Action, int COUNT>
__device__ void move_elements(const Move* __restrict__ moves, const unsigned* row,
                              const unsigned* column) {
    Move own[COUNT];
    T values[COUNT];
#pragma unroll
    for (int i = 0; i < COUNT; i++) own[i] = moves[row[i]];
#pragma unroll
    for (int i = 0; i < COUNT; i++) values[i] = __ldg((const T*)own[i].from + column[i]);
#pragma unroll
    for (int i = 0; i < COUNT; i++) Action::apply((T*)own[i].to + column[i], values[i]);
}

template <typename T, typename Action, int PER_THREAD>
__device__ void move_rows(const Move* __restrict__ moves, unsigned rows, unsigned per_row,
                          u64 reciprocal) {
    u64 first = (u64)blockIdx.x * (PER_THREAD * THREADS) + threadIdx.x;
    unsigned row[PER_THREAD] = {divide(first, reciprocal)};
    unsigned column[PER_THREAD] = {(unsigned)first - row[0] * per_row};
    unsigned whole_rows = divide(THREADS, reciprocal), rest = THREADS - whole_rows * per_row;
#pragma unroll
    for (int i = 1; i < PER_THREAD; i++) {
        bool wraps = column[i - 1] + rest >= per_row;
        row[i] = row[i - 1] + whole_rows + wraps;
        column[i] = column[i - 1] + rest - (wraps ? per_row : 0);
    }
    if (row[PER_THREAD - 1] < rows) return move_elements<T, Action, PER_THREAD>(moves, row, column);
#pragma unroll
    for (int i = 0; i < PER_THREAD - 1; i++) {
        if (row[i] < rows) move_elements<T, Action, 1>(moves, row + i, column + i);
    }
}

// `per_thread` is 1 or MOST_PER_THREAD. No row may be both read and written.
#define KERNEL(name, T, Action)                                                      \
    extern "C" __global__ void __launch_bounds__(THREADS)                            \
        name(const Move* __restrict__ moves, u64 rows, u64 per_row, u64 reciprocal,  \
             u64 per_thread) {                                                       \
        if (per_thread == 1) {                                                       \
            move_rows<T, Action, 1>(moves, rows, per_row, reciprocal);               \
        } else {                                                                     \
            move_rows<T, Action, MOST_PER_THREAD>(moves, rows, per_row, reciprocal); \
        }                                                                            \
    }

KERNEL(copy_floats, float, Store)
KERNEL(copy_vectors, float4, Store)
KERNEL(add_floats, float, Add)
KERNEL(add_vectors, float4, Add)
