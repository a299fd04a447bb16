// Fills and checks the buffers of collectives. Byte i of a span is tile[(phase + i) % period].
// Both kernels take the same arguments. Spans and phases need no alignment.

typedef unsigned long long u64;
typedef unsigned char u8;

template <typename Visit>
__device__ void each_byte(u64 offset, u64 length, u64 period, u64 phase, Visit visit) {
    const u64 stride = (u64)gridDim.x * blockDim.x;
    const u64 first = (u64)blockIdx.x * blockDim.x + threadIdx.x;
    const unsigned step = stride % period;
    unsigned place = (phase + first) % period;
    for (u64 i = first; i < length; i += stride) {
        visit(offset + i, place);
        place += step;
        if (place >= period) place -= period;
    }
}

extern "C" __global__ void fill_tiled(u8* buffer, u64 offset, u64 length,
                                      const u8* __restrict__ tile, u64 period, u64 phase, u64*) {
    each_byte(offset, length, period, phase,
              [=](u64 at, unsigned place) { buffer[at] = tile[place]; });
}

// Lowers *first to the offset of the first byte that differs.
extern "C" __global__ void compare_tiled(const u8* __restrict__ buffer, u64 offset, u64 length,
                                         const u8* __restrict__ tile, u64 period, u64 phase,
                                         u64* first) {
    u64 lowest = ~0ull;
    each_byte(offset, length, period, phase, [&](u64 at, unsigned place) {
        if (buffer[at] != tile[place] && at < lowest) lowest = at;
    });
    if (lowest != ~0ull) atomicMin(first, lowest);
}
