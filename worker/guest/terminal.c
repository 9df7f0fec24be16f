#include "worker/guest/terminal.h"

#include "paddock/base/file.h"
#include "paddock/base/memory.h"

#include <fcntl.h>
#include <sys/ioctl.h>
#include <termios.h>

/* What `stty sane iutf8` adds to the kernel's defaults. Without IUTF8, a backspace erases one byte of a
 * character and leaves the rest in the line. */
static int set_up(int terminal)
{
    struct termios settings;
    if (tcgetattr(terminal, &settings))
        return -1;
    settings.c_iflag |= BRKINT | IMAXBEL | IUTF8;
    return tcsetattr(terminal, TCSANOW, &settings);
}

int terminal_open(int *slave)
{
    unsigned number;
    int locked = 0;
    AUTO_CLOSE int master = open("/dev/pts/ptmx", O_RDWR | O_NOCTTY | O_NONBLOCK | O_CLOEXEC);
    if (master < 0 || ioctl(master, TIOCSPTLCK, &locked) || ioctl(master, TIOCGPTN, &number))
        return -1;
    AUTO_CLOSE int other = open(PATH("/dev/pts/%u", number), O_RDWR | O_NOCTTY | O_CLOEXEC);
    if (other < 0 || set_up(other))
        return -1;
    *slave = TAKE_FD(other);
    return TAKE_FD(master);
}
