/* Allocation that cannot fail, and locals that release themselves. */
#pragma once

#include <stddef.h>
#include <sys/queue.h>

#define COUNT(array) (sizeof(array) / sizeof((array)[0]))
#define KIB ((size_t)1024)
#define MIB (1024 * KIB)

#define AUTO_FREE __attribute__((cleanup(memory_free_local)))
#define AUTO_CLOSE __attribute__((cleanup(memory_close_local)))

/* Move ownership out of a variable. */
#define TAKE(pointer)                                                                                        \
    ({                                                                                                       \
        __auto_type taken_ = (pointer);                                                                      \
        (pointer) = NULL;                                                                                    \
        taken_;                                                                                              \
    })
#define TAKE_FD(fd)                                                                                          \
    ({                                                                                                       \
        int taken_ = (fd);                                                                                   \
        (fd) = -1;                                                                                           \
        taken_;                                                                                              \
    })

/* The body may remove `item`, and no other. */
#define TAILQ_FOREACH_SAFE(item, head, field)                                                                \
    for (__typeof__((head)->tqh_first) item = TAILQ_FIRST(head), next_;                                      \
         (item) && (next_ = TAILQ_NEXT(item, field), 1); (item) = next_)

void memory_free_local(void *pointer);
void memory_close_local(const int *fd);

/* Every input is bounded, so running out of memory aborts. */
void *must(void *allocated) __attribute__((returns_nonnull));
void *xcalloc(size_t size) __attribute__((returns_nonnull));
char *xstrdup(const char *text) __attribute__((returns_nonnull));
char *xprintf(const char *format, ...) __attribute__((format(printf, 1, 2), returns_nonnull));
