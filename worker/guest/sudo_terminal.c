#include "worker/guest/sudo_terminal.h"

#include "paddock/base/file.h"
#include "paddock/base/memory.h"
#include "worker/guest/terminal.h"

#include <errno.h>
#include <string.h>
#include <sys/ioctl.h>
#include <termios.h>
#include <unistd.h>

#define BACKGROUND_MILLISECONDS 200 /* no signal says that a job was brought to the foreground */
#define LAST_READS 64               /* more than a terminal holds; a child may go on writing for ever */

static int master = -1;
static struct termios original;
static bool raw;
static char typed[4 * KIB];
static size_t typed_size;

static bool is_in_foreground(void)
{
    return tcgetpgrp(STDIN_FILENO) == getpgrp();
}

/* The relay would swallow input that is already waiting, which may be meant for the next command. In that
 * case there is no relay, and the program uses the caller's terminal directly. */
bool sudo_terminal_open(int stdio[3])
{
    int slave;
    if (!isatty(STDOUT_FILENO) || !is_in_foreground() || tcgetattr(STDIN_FILENO, &original) ||
        poll(&(struct pollfd){.fd = STDIN_FILENO, .events = POLLIN}, 1, 0) ||
        (master = terminal_open(&slave)) < 0)
        return false;
    tcsetattr(slave, TCSANOW, &original);
    sudo_terminal_resize();
    for (int fd = 0; fd < 3; fd++)
        if (isatty(fd))
            stdio[fd] = slave;
    sudo_terminal_prepare((struct pollfd[SUDO_TERMINAL_WAITS]){0});
    return true;
}

int sudo_terminal_prepare(struct pollfd waits[SUDO_TERMINAL_WAITS])
{
    if (master >= 0 && !raw && is_in_foreground()) {
        struct termios settings = original;
        cfmakeraw(&settings);
        raw = !tcsetattr(STDIN_FILENO, TCSANOW, &settings);
    }
    waits[0] = (struct pollfd){.fd = raw && !typed_size ? STDIN_FILENO : -1, .events = POLLIN};
    waits[1] = (struct pollfd){.fd = master, .events = POLLIN | (typed_size ? POLLOUT : 0)};
    return master >= 0 && !raw ? BACKGROUND_MILLISECONDS : -1;
}

/* The caller's terminal is gone, so the program's goes too. */
static void hang_up(void)
{
    close(TAKE_FD(master));
    raw = false;
}

static bool copy_output(void)
{
    char chunk[4 * KIB];
    ssize_t got = master < 0 ? 0 : read(master, chunk, sizeof chunk);
    if (got > 0 && file_write_all(STDOUT_FILENO, chunk, got) && errno == EIO)
        hang_up();
    return got > 0;
}

void sudo_terminal_copy(const struct pollfd waits[SUDO_TERMINAL_WAITS])
{
    if (waits[0].revents) {
        ssize_t got = read(STDIN_FILENO, typed, sizeof typed);
        typed_size = got > 0 ? got : 0;
        if (!got || (got < 0 && errno != EAGAIN))
            hang_up();
    }
    ssize_t written = master >= 0 && typed_size ? write(master, typed, typed_size) : 0;
    if (written > 0)
        memmove(typed, typed + written, typed_size -= written);
    if (waits[1].revents)
        copy_output();
}

void sudo_terminal_resize(void)
{
    struct winsize size;
    if (master >= 0 && !ioctl(STDIN_FILENO, TIOCGWINSZ, &size))
        ioctl(master, TIOCSWINSZ, &size);
}

void sudo_terminal_release(void)
{
    for (int reads = 0; reads < LAST_READS && copy_output(); reads++)
        continue;
    if (raw)
        tcsetattr(STDIN_FILENO, TCSANOW, &original);
    raw = false;
}
