/* For a function NAME, whose float version is KERNEL(x) and whose double version is EXACT(x):
   the kernel on an array, and the loop that one would write to check it on every float. */
#include <math.h>
#include <stdint.h>
#include <string.h>

void kernel(const float *x, float *y, int64_t count) {
    for (int64_t i = 0; i < count; i++) y[i] = KERNEL(x[i]);
}

/* Of each `every` runs of 65,536 floats, it checks the first. */
double worst_error(int64_t every) {
    double worst = 0;
    for (uint64_t i = 0; i < ((uint64_t)1 << 32) / every; i++) {
        uint32_t pattern = (i & ~0xFFFFull) * every + (i & 0xFFFF);
        float x;
        memcpy(&x, &pattern, sizeof x);
        double got = KERNEL(x), exact = EXACT((double)x), ulp;
        if (!isfinite(got) || !isfinite(exact)) continue;
        uint64_t binade;
        memcpy(&binade, &exact, sizeof binade);
        binade &= (uint64_t)0x7FF << 52;
        memcpy(&ulp, &binade, sizeof ulp);
        ulp = (ulp < 0x1p-126 ? 0x1p-126 : ulp) * 0x1p-23;
        if (fabs(got - exact) > worst * ulp) worst = fabs(got - exact) / ulp;
    }
    return worst;
}
