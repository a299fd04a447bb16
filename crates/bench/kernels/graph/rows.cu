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
        __stcg(to, value);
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

// `reciprocal` is 2^63 / per_row, rounded up. A thread loads all of its values before it uses the
// first, so that their waits overlap.
template <typename T, typename Action>
__device__ void move_rows(const Move* __restrict__ moves, u64 elements, u64 per_row,
                          u64 reciprocal, u64 per_thread) {
    u64 first = blockIdx.x * per_thread * THREADS + threadIdx.x;
    u64 end = min(elements, first + per_thread * THREADS);
    const T* from[MOST_PER_THREAD];
    T* to[MOST_PER_THREAD];
    T values[MOST_PER_THREAD];
#pragma unroll
    for (int i = 0; i < MOST_PER_THREAD; i++) {
        u64 element = first + i * THREADS;
        if (element < end) {
            u64 row = __umul64hi(2 * element, reciprocal);
            unsigned column = (unsigned)element - (unsigned)row * (unsigned)per_row;
            Move move = moves[row];
            from[i] = (const T*)move.from + column;
            to[i] = (T*)move.to + column;
        }
    }
#pragma unroll
    for (int i = 0; i < MOST_PER_THREAD; i++) {
        if (first + i * THREADS < end) values[i] = __ldcg(from[i]);
    }
#pragma unroll
    for (int i = 0; i < MOST_PER_THREAD; i++) {
        if (first + i * THREADS < end) Action::apply(to[i], values[i]);
    }
}

#define KERNEL(name, T, Action)                                                                  \
    extern "C" __global__ void __launch_bounds__(THREADS)                                        \
        name(const Move* __restrict__ moves, u64 elements, u64 per_row, u64 reciprocal,          \
             u64 per_thread) {                                                                   \
        move_rows<T, Action>(moves, elements, per_row, reciprocal, per_thread);                  \
    }

KERNEL(copy_floats, float, Store)
KERNEL(copy_vectors, float4, Store)
KERNEL(add_floats, float, Add)
KERNEL(add_vectors, float4, Add)
