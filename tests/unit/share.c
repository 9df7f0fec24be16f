/* What one sandbox's traffic can cost the proxy that all of them share. */
/* Links: worker/inspect/share.c worker/inspect/wire.c worker/inspect/response.c worker/inspect/request.c */
/* Links: worker/inspect/mask.c worker/inspect/websocket.c */
#include "worker/inspect/share.h"

#include "paddock/base/loop.h"
#include "paddock/base/memory.h"
#include "tests/unit/tap.h"
#include "worker/inspect/response.h"
#include "worker/inspect/wire.h"

#include <sys/socket.h>
#include <time.h>
#include <unistd.h>

static char order[16];

static void note(void *arg)
{
    order[strlen(order)] = *(const char *)arg;
}

static void be_slow(void *arg)
{
    for (clock_t until = clock() + CLOCKS_PER_SEC / 30; clock() < until;)
        continue;
    note(arg);
}

static void test_turns(void)
{
    struct share *greedy = share_new(), *other = share_new();
    struct task slow = {.run = be_slow, .arg = "s"}, first = {.run = note, .arg = "1"},
                second = {.run = note, .arg = "2"}, gone = {.run = note, .arg = "x"},
                neighbour = {.run = note, .arg = "n"}, urgent = {.run = note, .arg = "u", .is_urgent = true};
    share_run(greedy, &slow);
    ok(share_is_in_debt(greedy), "a slow task is a debt");
    share_run(greedy, &first);
    share_run(greedy, &gone);
    share_run(greedy, &second);
    share_run(greedy, &first);
    share_run(greedy, &urgent);
    share_cancel(&gone);
    share_run(other, &neighbour);
    is_str(order, "sn", "its sandbox's tasks wait, and another's do not");
    event_base_dispatch(loop);
    is_str(order, "snu12", "they then run once each, in order but for an urgent one");
    share_free(greedy);
    share_free(other);
}

static void be_preempted(void *arg)
{
    usleep(40000);
}

static void test_only_its_own_work_is_a_debt(void)
{
    struct share *quiet = share_new();
    share_run(quiet, &(struct task){.run = note, .arg = "q"});
    event_base_dispatch(loop);
    be_slow("o");
    share_run(quiet, &(struct task){.run = be_preempted});
    ok(!share_is_in_debt(quiet), "losing the processor is no debt, whatever others have used");
    share_free(quiet);
}

static void test_a_peer_that_never_reads(void)
{
    static const char answers[MIB];
    int ends[2];
    is_int(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends), 0, "a pair of sockets");
    struct wire *wire = wire_new(NULL, NULL, NULL);
    wire_attach(wire, ends[0]);
    evbuffer_add(wire->unsent, answers, sizeof answers);
    wire_set_reading(wire, true);
    ok(!wire->reading, "a peer is not read while much waits for it");
    wire_free(wire);
    close(ends[1]);
}

/* What the client gets after the head, when `start` is followed by 3,000 of `piece` and by `end`. */
static char *carried(const char *start, const char *piece, const char *end)
{
    static const struct field upgrade = {"Upgrade", "websocket"};
    static const struct message_head request = {
        .method = "GET", .target = "/", .is_1_1 = true, .fields = &upgrade, .field_count = 1};
    struct evbuffer *in = evbuffer_new(), *out = evbuffer_new();
    json_auto_t *masks = json_pack("[s]", "aaa");
    struct response *response = response_new(&request, masks, out);
    struct error err;
    evbuffer_add_printf(in, "%s\r\n\r\n", start);
    for (int i = 0; i < 3000; i++)
        evbuffer_add(in, piece, 2 + strlen(piece + 2));
    evbuffer_add_printf(in, "%s", end);
    is_int(response_take(response, in, false, MIB, &err), 0, "tiny pieces pass");
    evbuffer_drain(out, message_measure_head(out, &(size_t){0}));
    char *text = xcalloc(evbuffer_get_length(out) + 1);
    for (char *at = text; evbuffer_remove(out, at, 1) == 1;)
        at += *at != '\0';
    response_free(response);
    evbuffer_free(in);
    evbuffer_free(out);
    return text;
}

static void test_tiny_pieces(void)
{
    AUTO_FREE char *body =
        carried("HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked", "1\r\na\r\n", "1\r\n \r\n");
    ok(!strncmp(body, "bb9\r\n***", 8) && !strchr(body, 'a'), "chunks are masked as one");
    AUTO_FREE char *frames = carried("HTTP/1.1 101 OK\r\nUpgrade: websocket", "\0\1a", "\x80\1.");
    ok(strlen(frames) == 2 * 3000 + 3 && !strchr(frames, 'a'), "fragments are masked, and none is lost");
}

int main(void)
{
    loop_open();
    test_turns();
    test_only_its_own_work_is_a_debt();
    test_a_peer_that_never_reads();
    test_tiny_pieces();
    loop_close();
    return tap_done();
}
