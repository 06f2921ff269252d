/* Nine functions that spin for known shares of the time. The argument is the CPU time to use, in
 * milliseconds. All run the same loop at the same alignment, so an iteration costs each the same. */
#include <stdlib.h>
#include <time.h>

#define SPINNER(units)                                                         \
    __attribute__((noinline, aligned(64))) void func##units(void) {            \
        unsigned long value = 1;                                               \
        for (long left = 4L * units; left; left--) {                           \
            value *= value;                                                    \
            __asm__ volatile("" : "+r"(value), "+r"(left));                    \
        }                                                                      \
    }

SPINNER(500)
SPINNER(1000)
SPINNER(1500)
SPINNER(2000)
SPINNER(5000)
SPINNER(10000)
SPINNER(20000)
SPINNER(40000)
SPINNER(80000)

int main(int argc, char **argv) {
    while (argc > 1 && clock() / (CLOCKS_PER_SEC / 1000) < atol(argv[1])) {
        func500();
        func1000();
        func1500();
        func2000();
        func5000();
        func10000();
        func20000();
        func40000();
        func80000();
    }
    return 0;
}
