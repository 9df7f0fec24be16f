/* The helper's end of its stream (see files.h), and the clock that stops work nobody waits for. */
#pragma once

#include "paddock/base/error.h"

#include <setjmp.h>
#include <stdbool.h>
#include <sys/types.h>

void wire_open(int fd);
int wire_fd(void);

/* These queue their output. If the peer has gone it is dropped, and wire_stopped says so. */
void wire_send(const char *type, json_t *body); /* takes `body` */
void wire_send_bytes(const void *data, size_t size);
void wire_flush(void);
/* After the last message. Returns whether the next bytes to come will start a frame. */
bool wire_close(void);
/* Also waits for the peer to hang up: closing on unread bytes would reset the stream, and lose the error. */
void wire_send_error(const struct error *err);
/* Sends exactly `count` bytes of a file. After a failure the stream is closed. */
MUST_CHECK int wire_send_file(int file, off_t first, off_t count);

/* Asks for the server's bytes. */
void wire_begin(void);
/* The same, with members for the frame. Takes `body`. Only the first call of either counts. */
void wire_begin_with(json_t *body);
/* The next of those bytes; 0 only after the end frame. */
MUST_CHECK ssize_t wire_receive(void *buffer, size_t room, struct error *err);
/* What the end frame held. */
json_int_t wire_stamp(void);

/* From now on, notice the peer leaving and, unless `seconds` is 0, the time running out. */
void wire_start_clock(int seconds);
bool wire_stopped(void);
/* While this is set, stopping also jumps to it: for a library call that cannot be asked to stop. */
void wire_set_escape(sigjmp_buf *escape);
