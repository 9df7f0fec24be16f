/* What the proxy makes of request heads and bodies. */
/* Links: worker/proxy/head.c */
#include "paddock/base/memory.h"
#include "paddock/http/message.h"
#include "tests/unit/tap.h"
#include "worker/proxy/head.h"

#define POST "POST http://a.test/ HTTP/1.1\r\nHost: a.test\r\n"

/* What the origin would get, or the code of the refusal. */
static char *outcome(const char *request)
{
    struct head head;
    struct error err;
    struct evbuffer *in = evbuffer_new(), *out = evbuffer_new();
    evbuffer_add(in, request, strlen(request));
    int result = head_take(in, &head, out, &err);
    evbuffer_add(out, "", 1);
    char *text =
        result < 0 ? xstrdup(err.code) : xprintf("%s:%d %s", head.host, head.port, evbuffer_pullup(out, -1));
    evbuffer_free(in);
    evbuffer_free(out);
    return text;
}

static void test_heads(void)
{
    static const char *const cases[][2] = {
        {"CONNECT A.Test.:22 HTTP/1.0\r\n\r\n", "a.test:22 "},
        {"GET HTTP://A.test:81/@s%2fp/../x?q=%20 HTTP/1.1\r\nX:  y \r\nhost: "
         "a.TEST.:81\r\nProxy-Authorization: z\r\n\r\n",
         "a.test:81 GET /@s%2fp/../x?q=%20 HTTP/1.1\r\nHost: a.test:81\r\nConnection: close\r\nX: y\r\n\r\n"},
        {"GET http://a.test?q HTTP/1.0\n\n",
         "a.test:80 GET /?q HTTP/1.0\r\nHost: a.test\r\nConnection: close\r\n\r\n"},
        {"CONNECT a_b.B\xc3\xbc"
         "cher.test:443 HTTP/1.1\r\n\r\n",
         "a_b.xn--bcher-kva.test:443 "},
        {POST "X: y\nContent-Length: 01\r\n\r\n", "a.test:80 POST / HTTP/1.1\r\nHost: a.test\r\nConnection: "
                                                  "close\r\nContent-Length: 1\r\nX: y\r\n\r\n"},
        {"GET HTTPS://a.test HTTP/1.0\r\n\r\n",
         "a.test:443 GET / HTTP/1.0\r\nHost: a.test\r\nConnection: close\r\n\r\n"},
        {"CONNECT [::1]:443 HTTP/1.1\r\n\r\n", "ip_literal"},
        {"GET http://0x7f.1/ HTTP/1.0\r\n\r\n", "ip_literal"},
        {"GET http://a.test/ HTTP/1.1\r\nHost: b.test\r\n\r\n", "host_mismatch"},
        {"GET http://a.test/ HTTP/1.1\r\nHost: a.test:81\r\n\r\n", "host_mismatch"},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        AUTO_FREE char *got = outcome(cases[i][0]);
        is_str(got, cases[i][1], "%s", cases[i][0]);
    }
    static const char *const malformed[] = {
        "\r\n\r\n",
        "CONNECT a.test HTTP/1.1\r\n\r\n",
        "CONNECT a.test:0 HTTP/1.1\r\n\r\n",
        "CONNECT a.test:1 HTTP/1.1\r\nContent-Length: 1\r\n\r\n",
        "GET / HTTP/1.0\r\n\r\n",
        "GET ftp://a.test/ HTTP/1.0\r\n\r\n",
        "GET http://b.test@a.test/ HTTP/1.0\r\n\r\n",
        "GET http://a.test%00.b.test/ HTTP/1.0\r\n\r\n",
        "GET http://a.test%2Fb/ HTTP/1.0\r\n\r\n",
        "GET http://a.test/ HTTP/2.0\r\n\r\n",
        "GET http://a.test/ HTTP/1.1\r\n\r\n",
        "POST http://a.test/ HTTP/1.0\r\nTransfer-Encoding: chunked\r\n\r\n",
        POST "Host: a.test\r\n\r\n",
        POST "Content-Length: 1\r\nContent-Length: 1\r\n\r\n",
        POST "Content-Length: 1\r\nTransfer-Encoding: chunked\r\n\r\n",
        POST "Content-Length: +1\r\n\r\n",
        POST "Content-Length: 1, 1\r\n\r\n",
        POST "Content-Length: 99999999999999999999\r\n\r\n",
        POST "Content-Length : 1\r\n\r\n",
        POST "Transfer-Encoding: gzip, chunked\r\n\r\n",
        POST "X: y\r\n z\r\n\r\n",
        POST "X: y\rZ: w\r\n\r\n",
        POST "X: \v\r\n\r\n",
    };
    for (size_t i = 0; i < COUNT(malformed); i++) {
        AUTO_FREE char *got = outcome(malformed[i]);
        is_str(got, "bad_request", "%s", malformed[i]);
    }
}

static void test_measuring(void)
{
    static const char text[] = POST "\r\nbody";
    struct evbuffer *in = evbuffer_new();
    size_t scanned = 0, size = 0, sent = 0;
    while (size == 0 && text[sent]) {
        evbuffer_add(in, text + sent++, 1);
        size = message_measure_head(in, &scanned);
    }
    ok(size == sent && strcmp(text + size, "body") == 0, "a head sent byte by byte ends at its blank line");
    evbuffer_free(in);
}

static void ignore(void *arg, const char *data, size_t size)
{
}

/* The size of the chunked body at the front of the text; -1 if it is malformed, and -2 if it is not whole. */
static ssize_t chunked_size(const char *text, size_t step)
{
    struct evbuffer *in = evbuffer_new();
    struct reader *reader = reader_new(true);
    struct message_head head;
    struct error err;
    size_t at = 0;
    evbuffer_add_printf(in, POST "Transfer-Encoding: chunked\r\n\r\n");
    int taken = reader_take_head(reader, in, &head, &err) - 1;
    for (; text[at] && !taken; at += strnlen(text + at, step)) {
        evbuffer_add(in, text + at, strnlen(text + at, step));
        taken = reader_take_body(reader, in, ignore, NULL, &err);
    }
    at -= evbuffer_get_length(in);
    reader_free(reader);
    evbuffer_free(in);
    return taken > 0 ? (ssize_t)at : taken ? -1 : -2;
}

static void test_bodies(void)
{
    static const char good[] = "A;x=y\r\n0\r\n\r\n56789\r\n1\r\n\n\r\n00\r\nSum: 1\r\n\r\nNEXT";
    for (size_t step = 1; step < 60; step += 7)
        is_int(chunked_size(good, step), strlen(good) - 4, "a chunked body in pieces of %zu", step);
    static const char *const malformed[] = {
        "\r\n",       "1\nx\r\n", "1\r\nxy\r\n", "1\r\nx\n",   "0x1\r\n", "-1\r\n",
        " 1\r\n",     "1 \r\n",   ";x\r\n",      "1;a\nb\r\n", "1\rx",    "10000000000000000\r\n",
        "0\r\n x\r\n"};
    for (size_t i = 0; i < COUNT(malformed); i++)
        is_int(chunked_size(malformed[i], 100), -1, "malformed chunks: %s", malformed[i]);
}

int main(void)
{
    test_heads();
    test_measuring();
    test_bodies();
    return tap_done();
}
