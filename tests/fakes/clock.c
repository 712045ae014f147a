/* Preloaded, it sets the wall clock ahead by STANDIN_SKEW_S in the second pod of an Indexed Job, and nowhere else. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <semaphore.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

static int skew_s;

__attribute__((constructor)) static void start(void) {
    const char *index = getenv("JOB_COMPLETION_INDEX"), *skew = getenv("STANDIN_SKEW_S");
    if (index && skew && atoi(index) == 1) skew_s = atoi(skew);
}

int clock_gettime(clockid_t clock, struct timespec *now) {
    int failed = syscall(SYS_clock_gettime, clock, now);
    if (!failed && clock == CLOCK_REALTIME) now->tv_sec += skew_s;
    return failed;
}

/* The kernel's clock is not ahead, so a deadline is set back again. */
int sem_timedwait(sem_t *semaphore, const struct timespec *deadline) {
    int (*wait)(sem_t *, const struct timespec *) = dlsym(RTLD_NEXT, "sem_timedwait");
    return wait(semaphore, &(struct timespec){deadline->tv_sec - skew_s, deadline->tv_nsec});
}
