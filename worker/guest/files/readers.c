#include "worker/guest/files/readers.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>

#define FIRST_BYTE ((off_t)1 << 62) /* past those that attempt.c locks */
#define PATIENCE_MILLISECONDS 500

static int shared = -1;
static struct flock held;

void readers_open(int shared_file)
{
    shared = shared_file;
}

void readers_leave(void)
{
    int number = errno;
    held.l_type = F_UNLCK;
    if (held.l_len)
        fcntl(shared, F_SETLK, &held);
    held.l_len = 0;
    errno = number;
}

static bool lock(int file, int command, short type)
{
    struct stat status;
    readers_leave();
    if (fstat(file, &status))
        return false;
    held = (struct flock){
        .l_type = type, .l_start = FIRST_BYTE + (off_t)(status.st_ino % (FIRST_BYTE / 2)), .l_len = 1};
    return !TEMP_FAILURE_RETRY(fcntl(shared, command, &held));
}

void readers_join(int file)
{
    lock(file, F_SETLKW, F_RDLCK);
}

bool readers_exclude(int file)
{
    for (int waited = 0; !lock(file, F_SETLK, F_WRLCK); waited++) {
        if (waited == PATIENCE_MILLISECONDS)
            return false;
        poll(NULL, 0, 1);
    }
    return true;
}
