/* A program that sudo runs is in another session, so the caller's terminal cannot be its controlling one. It
 * gets a terminal of its own, and the client copies between the two. A process has one such relay. */
#pragma once

#include <poll.h>
#include <stdbool.h>

#define SUDO_TERMINAL_WAITS 2

/* If a person could be typing at the program, starts the relay, and puts the new terminal in place of the
 * old one in `stdio`. Otherwise the calls below do nothing. */
bool sudo_terminal_open(int stdio[3]);
/* Says what to wait for. Gives the longest wait in milliseconds, or -1. */
int sudo_terminal_prepare(struct pollfd waits[SUDO_TERMINAL_WAITS]);
void sudo_terminal_copy(const struct pollfd waits[SUDO_TERMINAL_WAITS]);
void sudo_terminal_resize(void);
/* Copies the output that is left, and gives the caller's terminal its settings back, until the next wait. */
void sudo_terminal_release(void);
