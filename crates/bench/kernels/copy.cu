// The kernels of the copy and latency benchmarks. Every parameter is 64 bits wide, and every
// buffer starts on a 16-byte boundary.

typedef unsigned long long u64;
typedef unsigned char u8;

__device__ u64 thread_index() { return (u64)blockIdx.x * blockDim.x + threadIdx.x; }
__device__ u64 thread_count() { return (u64)gridDim.x * blockDim.x; }

__device__ u64 nanoseconds() {
    u64 now;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
    return now;
}

// Holds its stream until the host sets flags[0]. If that takes too long, it sets flags[1].
extern "C" __global__ void gate(volatile unsigned* flags, u64 timeout_ns) {
    u64 start = nanoseconds();
    while (flags[0] == 0) {
        if (nanoseconds() - start > timeout_ns) {
            flags[1] = 1;
            return;
        }
    }
}

// The same words as src/pattern.rs.
__device__ u64 pattern_word(u64 index, u64 seed, u64 flip) {
    u64 mixed = (index + seed) * 0x9E3779B97F4A7C15ull;
    mixed = (mixed ^ (mixed >> 32)) * 0xD6E8FEB86659FD93ull;
    return mixed ^ (mixed >> 32) ^ flip;
}

__device__ u8 pattern_byte(u64 offset, u64 seed, u64 flip) {
    return (u8)(pattern_word(offset / 8, seed, flip) >> (offset % 8 * 8));
}

extern "C" __global__ void fill(u8* bytes, u64 size, u64 seed, u64 flip) {
    for (u64 i = thread_index(); i < size / 8; i += thread_count()) {
        ((u64*)bytes)[i] = pattern_word(i, seed, flip);
    }
    u64 tail = size / 8 * 8 + thread_index();
    if (tail < size) bytes[tail] = pattern_byte(tail, seed, flip);
}

// Lowers *first_wrong to the first wrong byte's offset times 256, plus the byte found there.
extern "C" __global__ void check(const u8* bytes, u64 size, u64 seed, u64 flip, u64* first_wrong) {
    for (u64 i = thread_index(); i < size / 8; i += thread_count()) {
        u64 found = ((const u64*)bytes)[i];
        u64 difference = found ^ pattern_word(i, seed, flip);
        if (difference != 0) {
            u64 byte = (__ffsll(difference) - 1) / 8;
            atomicMin(first_wrong, (i * 8 + byte) << 8 | (u8)(found >> byte * 8));
            break;
        }
    }
    u64 tail = size / 8 * 8 + thread_index();
    if (tail < size && bytes[tail] != pattern_byte(tail, seed, flip)) {
        atomicMin(first_wrong, tail << 8 | bytes[tail]);
    }
}

// Inside one GPU, a thread for each element keeps more loads in flight than any loop.
extern "C" __global__ void copy_local(u8* to, const u8* from, u64 size) {
    u64 i = thread_index();
    if (i < size / 16) ((uint4*)to)[i] = ((const uint4*)from)[i];
    u64 tail = size / 16 * 16 + i;
    if (tail < size) to[tail] = from[tail];
}

// Past L1, which would serve a small repeated copy at 40 times the link's rate. L2 does not hold
// the host's or a peer's memory.
__device__ uint4 load(const uint4* from) { return __ldcg(from); }
__device__ void store(uint4* to, uint4 value) { __stcg(to, value); }

// The share of worker `worker` of `workers` in `repeats` copies. Loads go out in groups, since a
// link's latency is long.
__device__ void copy_share(u8* to, const u8* from, u64 size, u64 repeats, u64 worker, u64 workers) {
    const int GROUP = 8;
    u64 count = size / 16;
    for (u64 repeat = 0; repeat < repeats; repeat++) {
        for (u64 first = worker; first < count; first += GROUP * workers) {
            uint4 held[GROUP];
#pragma unroll
            for (int k = 0; k < GROUP; k++) {
                u64 i = first + k * workers;
                if (i < count) held[k] = load((const uint4*)from + i);
            }
#pragma unroll
            for (int k = 0; k < GROUP; k++) {
                u64 i = first + k * workers;
                if (i < count) store((uint4*)to + i, held[k]);
            }
        }
        u64 tail = count * 16 + worker;
        if (tail < size) ((volatile u8*)to)[tail] = ((const volatile u8*)from)[tail];
    }
}

// Across a link. The repeats share one launch, so that the link never waits for the next.
extern "C" __global__ void __launch_bounds__(512, 2)
    copy_across(u8* to, const u8* from, u64 size, u64 repeats) {
    copy_share(to, from, size, repeats, thread_index(), thread_count());
}

// Two copies in opposite directions. Neighbouring warps go opposite ways, so that neither
// direction can run ahead and leave the other an idle link. A thread repeats its one element: the
// host's cache then answers, and a full link is no longer held up by the host's memory.
extern "C" __global__ void
    copy_both_ways(u8* to, const u8* from, u8* back_to, const u8* back_from, u64 size, u64 repeats) {
    u64 warp = thread_index() / 32;
    if (warp % 2 == 1) {
        to = back_to;
        from = back_from;
    }
    u64 i = warp / 2 * 32 + threadIdx.x % 32;
    u64 tail = size / 16 * 16 + i;
    for (u64 repeat = 0; repeat < repeats; repeat++) {
        if (i < size / 16) store((uint4*)to + i, load((const uint4*)from + i));
        if (tail < size) ((volatile u8*)to)[tail] = ((const volatile u8*)from)[tail];
    }
}

// A ring of pointers, one in each `stride` bytes.
extern "C" __global__ void lay_chain(u8* chain, u64 links, u64 stride) {
    for (u64 i = thread_index(); i < links; i += thread_count()) {
        *(u8**)(chain + i * stride) = chain + (i + 1) % links * stride;
    }
}

struct Chase {
    u64 cursor;
    u64 tickets;
    u64 turn;
};

// Follows the chain for `steps` dependent loads. Latency differs among multiprocessors, so the
// blocks, of one thread each, take turns. Turns go by arrival, so none waits for a block that has
// not started.
extern "C" __global__ void chase(volatile Chase* state, u64 steps) {
    u64 ticket = atomicAdd((u64*)&state->tickets, 1);
    u64 own = steps / gridDim.x + (ticket < steps % gridDim.x);
    while (state->turn != ticket) {
    }
    u64 cursor = state->cursor;
#pragma unroll 4
    for (u64 step = 0; step < own; step++) cursor = __ldcv((const u64*)cursor);
    state->cursor = cursor;
    bool last = ticket + 1 == gridDim.x;
    if (last) state->tickets = 0;
    __threadfence();
    state->turn = last ? 0 : ticket + 1;
}
