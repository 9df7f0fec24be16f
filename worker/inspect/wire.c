/* OpenSSL works on memory here, not on the socket, so that one system call moves many records. */
#include "worker/inspect/wire.h"

#include "paddock/base/buffer.h"
#include "paddock/base/loop.h"
#include "paddock/base/memory.h"

#include <errno.h>
#include <openssl/err.h>
#include <string.h>
#include <sys/param.h>
#include <sys/socket.h>
#include <unistd.h>

#define READ_SIZE (96 * KIB)
#define RECORD_SIZE (16 * KIB)
#define UNSENT_MAX (512 * KIB) /* TLS answers some records by itself, also to a peer that never reads */

static BIO_METHOD *in_memory;

static int bio_read(BIO *bio, char *data, int size)
{
    struct wire *wire = BIO_get_data(bio);
    size_t part = MIN((size_t)size, wire->arrived_size);
    BIO_clear_retry_flags(bio);
    if (!part) {
        BIO_set_retry_read(bio);
        return -1;
    }
    memcpy(data, wire->arrived, part);
    wire->arrived += part;
    wire->arrived_size -= part;
    return (int)part;
}

static int bio_write(BIO *bio, const char *data, int size)
{
    const struct wire *wire = BIO_get_data(bio);
    return evbuffer_add(wire->unsent, data, (size_t)size) ? -1 : size;
}

static long bio_control(BIO *bio, int command, long number, void *pointer)
{
    return command == BIO_CTRL_FLUSH;
}

static void set_event(struct event *event, bool *is_set, bool wanted)
{
    if (event && *is_set != wanted) {
        *is_set = wanted;
        if (wanted)
            event_add(event, NULL);
        else
            event_del(event);
    }
}

void wire_set_reading(struct wire *wire, bool wanted)
{
    set_event(wire->readable, &wire->reading,
              wanted && !wire->ended && evbuffer_get_length(wire->unsent) < UNSENT_MAX);
}

static void note_tls_outcome(struct wire *wire, int result)
{
    int outcome = SSL_get_error(wire->tls, result);
    if (outcome == SSL_ERROR_WANT_READ)
        return;
    wire->ended = true;
    if (outcome != SSL_ERROR_ZERO_RETURN)
        wire->tls_error =
            ERR_peek_error() ? ERR_peek_error() : ERR_PACK(ERR_LIB_SSL, 0, ERR_R_INTERNAL_ERROR);
}

static void take(struct wire *wire, const unsigned char *data, size_t size)
{
    if (!wire->tls) {
        evbuffer_add(wire->in, data, size);
        return;
    }
    wire->arrived = data;
    wire->arrived_size = size;
    ERR_clear_error();
    /* An earlier read may have brought all of a record but its last byte. */
    struct evbuffer_iovec space;
    size_t filled = 0;
    int got;
    if (evbuffer_reserve_space(wire->in, (ssize_t)(size + RECORD_SIZE + 1), &space, 1) != 1)
        abort();
    while ((got = SSL_read(wire->tls, (char *)space.iov_base + filled, (int)(space.iov_len - filled))) > 0)
        filled += (size_t)got;
    space.iov_len = filled;
    evbuffer_commit_space(wire->in, &space, 1);
    note_tls_outcome(wire, got);
    wire->arrived_size = 0;
}

static void encrypt_out(struct wire *wire)
{
    for (size_t size; (size = MIN(evbuffer_get_length(wire->out), RECORD_SIZE));) {
        int result = SSL_write(wire->tls, evbuffer_pullup(wire->out, (ssize_t)size), (int)size);
        if (result <= 0) {
            note_tls_outcome(wire, result);
            return;
        }
        evbuffer_drain(wire->out, (size_t)result);
    }
}

static void send_unsent(struct wire *wire)
{
    int fd = event_get_fd(wire->writable);
    int done = evbuffer_get_length(wire->unsent) && !wire->deaf ? evbuffer_write(wire->unsent, fd) : 0;
    if (done > 0)
        wire->sent += (uint64_t)done;
    wire->deaf |= done < 0 && errno != EAGAIN;
    if (wire->deaf)
        evbuffer_drain(wire->unsent, evbuffer_get_length(wire->unsent));
    set_event(wire->writable, &wire->writing, evbuffer_get_length(wire->unsent));
    if (wire->finishing && !wire->writing && !wire->deaf) {
        shutdown(fd, SHUT_WR);
        wire->deaf = true;
    }
}

void wire_flush(struct wire *wire)
{
    if (wire->deaf || wire->tls_error)
        evbuffer_drain(wire->out, evbuffer_get_length(wire->out));
    else if (!wire->tls)
        buffer_move(wire->unsent, wire->out);
    else if (SSL_is_init_finished(wire->tls))
        encrypt_out(wire);
    if (wire->writable && !wire->writing)
        send_unsent(wire);
}

void wire_finish(struct wire *wire, bool whole)
{
    if (wire->finishing)
        return;
    wire_flush(wire);
    evbuffer_drain(wire->out, evbuffer_get_length(wire->out));
    if (whole && wire->tls && !wire->tls_error && SSL_is_init_finished(wire->tls))
        SSL_shutdown(wire->tls);
    wire->finishing = true;
    wire_flush(wire);
}

size_t wire_backlog(const struct wire *wire)
{
    return evbuffer_get_length(wire->out) + evbuffer_get_length(wire->unsent);
}

static void receive(struct wire *wire)
{
    static unsigned char data[READ_SIZE];
    ssize_t got = recv(event_get_fd(wire->readable), data, sizeof data, 0);
    if (got < 0 && errno == EAGAIN)
        return;
    if (got > 0) {
        wire->received += (uint64_t)got;
        take(wire, data, (size_t)got);
    }
    wire->ended |= got <= 0;
    wire->deaf |= got < 0;
    wire_set_reading(wire, wire->reading);
}

static void serve(void *arg)
{
    struct wire *wire = arg;
    if (wire->ready & EV_WRITE)
        send_unsent(wire);
    if (wire->ready & EV_READ && !wire->ended)
        receive(wire);
    wire->ready = 0;
    wire->on_change(wire->arg);
}

static void on_ready(int fd, short what, void *arg)
{
    struct wire *wire = arg;
    wire->ready |= what;
    if (share_is_in_debt(wire->share)) {
        if (what & EV_READ)
            wire_set_reading(wire, false);
        else
            set_event(wire->writable, &wire->writing, false);
    }
    share_run(wire->share, &wire->task);
}

struct wire *wire_new(struct share *share, void (*on_change)(void *arg), void *arg)
{
    struct wire *wire = xcalloc(sizeof *wire);
    *wire = (struct wire){.in = must(evbuffer_new()),
                          .out = must(evbuffer_new()),
                          .unsent = must(evbuffer_new()),
                          .share = share,
                          .task = {.run = serve, .arg = wire},
                          .on_change = on_change,
                          .arg = arg};
    return wire;
}

void wire_attach(struct wire *wire, int fd)
{
    wire->readable = must(event_new(loop, fd, EV_READ | EV_PERSIST, on_ready, wire));
    wire->writable = must(event_new(loop, fd, EV_WRITE | EV_PERSIST, on_ready, wire));
}

void wire_start_tls(struct wire *wire, SSL *tls)
{
    if (!in_memory) {
        in_memory = must(BIO_meth_new(BIO_get_new_index() | BIO_TYPE_SOURCE_SINK, "wire"));
        BIO_meth_set_read(in_memory, bio_read);
        BIO_meth_set_write(in_memory, bio_write);
        BIO_meth_set_ctrl(in_memory, bio_control);
    }
    BIO *bio = must(BIO_new(in_memory));
    BIO_set_data(bio, wire);
    BIO_set_init(bio, 1);
    SSL_set_bio(tls, bio, bio);
    wire->tls = tls;
    struct evbuffer *start = wire->in;
    wire->in = must(evbuffer_new());
    take(wire, evbuffer_pullup(start, -1), evbuffer_get_length(start));
    evbuffer_free(start);
}

void wire_free(struct wire *wire)
{
    if (!wire)
        return;
    share_cancel(&wire->task);
    if (wire->readable) {
        int fd = event_get_fd(wire->readable);
        event_free(wire->readable);
        event_free(wire->writable);
        close(fd);
    }
    SSL_free(wire->tls);
    evbuffer_free(wire->in);
    evbuffer_free(wire->out);
    evbuffer_free(wire->unsent);
    free(wire);
}
