// The kernels that call NVSHMEM's device API. They are compiled at run time against the headers of
// the library that is loaded, and linked with its libnvshmem_device.a. Each parameter is 64 bits
// wide, and all rows lie in the symmetric heap.

// nvshmem.h would bring in the host's API, which NVRTC cannot compile.
#include "device/nvshmem_defines.h"
#include "device/nvshmemx_defines.h"

typedef unsigned long long u64;

// As in src/graph/nvshmem/kernels.rs.
constexpr unsigned WARP = 32;
constexpr unsigned WARPS_PER_BLOCK = 16;

struct Piece {
    u64 from;
    u64 to;
    u64 bytes;
    u64 rank;
};

struct Edge {
    unsigned rank;
    unsigned row;
};

// A block for each piece. The barrier that follows completes the transfers.
extern "C" __global__ void put_pieces(const Piece* pieces) {
    Piece piece = pieces[blockIdx.x];
    nvshmemx_putmem_nbi_block((void*)piece.to, (const void*)piece.from, piece.bytes, piece.rank);
}

// DGraph's method: one warp fetches a whole row.
extern "C" __global__ void reference_gather(const Edge* __restrict__ edges, u64 count, u64 width,
                                            u64 own_rank, const float* __restrict__ rows,
                                            float* __restrict__ output) {
    unsigned first = blockIdx.x * WARPS_PER_BLOCK + threadIdx.x / WARP;
    for (unsigned index = first; index < count; index += gridDim.x * WARPS_PER_BLOCK) {
        Edge edge = edges[index];
        const float* from = rows + edge.row * width;
        float* to = output + index * width;
        if (edge.rank != own_rank) {
            nvshmemx_getmem_nbi_warp(to, from, width * sizeof(float), edge.rank);
        } else {
            for (unsigned i = threadIdx.x % WARP; i < width; i += WARP) to[i] = from[i];
        }
    }
}

__device__ void add_by_swapping(int* bits, float addend, int rank) {
    for (int seen = nvshmem_int_g(bits, rank);;) {
        int sum = __float_as_int(__int_as_float(seen) + addend);
        int found = nvshmem_int_atomic_compare_swap(bits, seen, sum, rank);
        if (found == seen) return;
        seen = found;
    }
}

// DGraph's method: a thread for each float of a remote edge, in tiles of 32 floats by 16 edges.
// The grid is `tiles_across` tiles wide.
extern "C" __global__ void reference_scatter(const Edge* __restrict__ edges, u64 count, u64 width,
                                             u64 own_rank, float* rows,
                                             const float* __restrict__ input, u64 tiles_across) {
    unsigned across = tiles_across;
    unsigned column = blockIdx.x % across * WARP + threadIdx.x % WARP;
    unsigned first = blockIdx.x / across * WARPS_PER_BLOCK + threadIdx.x / WARP;
    if (column >= width) return;
    for (unsigned index = first; index < count; index += gridDim.x / across * WARPS_PER_BLOCK) {
        Edge edge = edges[index];
        if (edge.rank != own_rank) {
            int* target = (int*)rows + edge.row * width + column;
            add_by_swapping(target, input[index * width + column], edge.rank);
        }
    }
}
