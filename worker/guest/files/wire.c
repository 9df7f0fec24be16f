#include "worker/guest/files/wire.h"

#include "paddock/base/error_json.h"
#include "paddock/base/file.h"
#include "paddock/base/json.h"
#include "paddock/base/memory.h"
#include "paddock/protocol/frame.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/sendfile.h>
#include <sys/socket.h>
#include <sys/time.h>
#include <unistd.h>

#define QUEUE_SIZE (64 * KIB)
#define LINGER_MILLISECONDS 50
#define TICKS_A_SECOND 10

static int peer = -1;
static struct evbuffer *queue;
static json_int_t bytes_due; /* of the last "bytes" frame received */
static bool lent_pages, clocked, begun, received_all;
static json_int_t stamp;

static volatile sig_atomic_t stopped, ticks_left;
static sigjmp_buf *volatile escape_to;

void wire_open(int fd)
{
    peer = fd;
    lent_pages = clocked = begun = received_all = false;
    stamp = 0;
    if (queue)
        return;
    queue = must(evbuffer_new());
    signal(SIGPIPE, SIG_IGN);
}

int wire_fd(void)
{
    return peer;
}

static void write_out(const void *data, size_t size)
{
    if (file_write_all(peer, data, size))
        stopped = 1;
}

void wire_flush(void)
{
    size_t size = evbuffer_get_length(queue);
    write_out(evbuffer_pullup(queue, -1), size);
    evbuffer_drain(queue, size);
}

void wire_send(const char *type, json_t *body)
{
    json_auto_t *head = json_pack("{s:o}", type, body);
    frame_add(queue, head, NULL, 0);
    if (evbuffer_get_length(queue) >= QUEUE_SIZE)
        wire_flush();
}

void wire_send_error(const struct error *err)
{
    json_auto_t *head = error_to_json(err);
    char unread[16 * KIB];
    frame_add(queue, head, NULL, 0);
    wire_flush();
    while (begun && !received_all && TEMP_FAILURE_RETRY(read(peer, unread, sizeof unread)) > 0)
        continue;
    if (begun)
        stopped = 1;
}

void wire_send_bytes(const void *data, size_t size)
{
    if (!size)
        return;
    wire_send("bytes", json_integer((json_int_t)size));
    if (evbuffer_get_length(queue) + size < QUEUE_SIZE) {
        evbuffer_add(queue, data, size);
        return;
    }
    wire_flush();
    write_out(data, size);
}

/* sendfile puts the file's own pages in the socket, so a write to the file would still change them. The
 * helper therefore keeps its reader's lock (readers.h) until the peer has taken them. */
bool wire_close(void)
{
    int unread;
    if (clocked)
        setitimer(ITIMER_REAL, &(struct itimerval){0}, NULL);
    wire_flush();
    while (lent_pages && !ioctl(peer, TIOCOUTQ, &unread) && unread &&
           poll(&(struct pollfd){.fd = peer, .events = POLLIN}, 1, LINGER_MILLISECONDS) < 1)
        continue;
    return !stopped && bytes_due <= 0;
}

int wire_send_file(int file, off_t first, off_t count)
{
    char small[QUEUE_SIZE / 2];
    if (count <= (off_t)sizeof small && pread(file, small, count, first) == count) {
        wire_send_bytes(small, count);
        return 0;
    }
    wire_send("bytes", json_integer(count));
    wire_flush();
    lent_pages = true;
    for (off_t end = first + count; first < end;) {
        ssize_t sent = sendfile(peer, file, &first, end - first);
        if (sent == 0 || (sent < 0 && errno != EINTR)) {
            /* A frame here would be taken for the file's contents. */
            shutdown(peer, SHUT_RDWR);
            return -1;
        }
    }
    return 0;
}

void wire_begin_with(json_t *body)
{
    json_auto_t *owned = body;
    if (begun)
        return;
    begun = true;
    wire_send("begin", TAKE(owned));
    wire_flush();
}

void wire_begin(void)
{
    wire_begin_with(json_object());
}

json_int_t wire_stamp(void)
{
    return stamp;
}

static int broken(struct error *err)
{
    return fail(err, "invalid_request", "The upload broke off before its end. Send it again.");
}

ssize_t wire_receive(void *buffer, size_t room, struct error *err)
{
    while (bytes_due <= 0 && !received_all) {
        AUTO_FRAME struct frame frame = {0};
        if (frame_read(peer, KIB, &frame, err) <= 0)
            return broken(err);
        bytes_due = json_int(frame.head, "bytes");
        received_all = json_get(frame.head, "end") != NULL;
        stamp = json_int(json_get(frame.head, "end"), "stamp");
    }
    if (received_all)
        return 0;
    ssize_t got = TEMP_FAILURE_RETRY(read(peer, buffer, (size_t)bytes_due < room ? (size_t)bytes_due : room));
    if (got <= 0)
        return broken(err);
    bytes_due -= got;
    return got;
}

static void tick(int number)
{
    int saved = errno;
    char next;
    /* gVisor's poll does not report the hang-up. */
    ssize_t got = recv(peer, &next, 1, MSG_PEEK | MSG_DONTWAIT);
    if ((ticks_left > 0 && --ticks_left == 0) || !got || (got < 0 && errno != EAGAIN && errno != EINTR))
        stopped = 1;
    errno = saved;
    if (stopped && escape_to)
        siglongjmp(*TAKE(escape_to), 1);
}

void wire_start_clock(int seconds)
{
    /* SA_NODEFER, because a jump out of the handler restores no mask. */
    struct sigaction action = {.sa_handler = tick, .sa_flags = SA_RESTART | SA_NODEFER};
    struct timeval period = {.tv_usec = 1000000 / TICKS_A_SECOND};
    sigset_t alarm_only;
    clocked = true;
    ticks_left = seconds * TICKS_A_SECOND;
    sigaction(SIGALRM, &action, NULL);
    sigemptyset(&alarm_only);
    sigaddset(&alarm_only, SIGALRM);
    sigprocmask(SIG_UNBLOCK, &alarm_only, NULL);
    setitimer(ITIMER_REAL, &(struct itimerval){period, period}, NULL);
}

bool wire_stopped(void)
{
    return stopped;
}

void wire_set_escape(sigjmp_buf *escape)
{
    escape_to = escape;
}
