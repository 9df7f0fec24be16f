#include "paddock/http/multi.h"

#include "paddock/base/loop.h"
#include "paddock/base/memory.h"

#include <stdlib.h>

struct http_multi {
    CURLM *handle;
    struct timer *timer;
    void (*on_done)(void *transfer, CURLcode result);
};

static void advance(struct http_multi *multi, int fd, int readiness)
{
    int left;
    curl_multi_socket_action(multi->handle, fd, readiness, &left);
    for (CURLMsg *message; (message = curl_multi_info_read(multi->handle, &left));) {
        char *transfer;
        curl_easy_getinfo(message->easy_handle, CURLINFO_PRIVATE, &transfer);
        multi->on_done(transfer, message->data.result);
    }
}

static void on_ready(int fd, short what, void *arg)
{
    advance(arg, fd, (what & EV_READ ? CURL_CSELECT_IN : 0) | (what & EV_WRITE ? CURL_CSELECT_OUT : 0));
}

static void on_timeout(void *arg)
{
    advance(arg, CURL_SOCKET_TIMEOUT, 0);
}

static int watch_socket(CURL *easy, int fd, int what, void *arg, void *event)
{
    struct http_multi *multi = arg;
    if (event)
        event_free(event);
    event = NULL;
    if (what != CURL_POLL_REMOVE) {
        int kinds = EV_PERSIST | (what & CURL_POLL_IN ? EV_READ : 0) | (what & CURL_POLL_OUT ? EV_WRITE : 0);
        event = must(event_new(loop, fd, (short)kinds, on_ready, multi));
        event_add(event, NULL);
    }
    curl_multi_assign(multi->handle, fd, event);
    return 0;
}

static int set_timeout(CURLM *handle, long milliseconds, void *arg)
{
    const struct http_multi *multi = arg;
    if (milliseconds < 0)
        timer_stop(multi->timer);
    else
        timer_set(multi->timer, (double)milliseconds / 1000);
    return 0;
}

struct http_multi *http_multi_new(long connections, void (*on_done)(void *transfer, CURLcode result))
{
    struct http_multi *multi = xcalloc(sizeof *multi);
    curl_global_init(CURL_GLOBAL_DEFAULT);
    *multi = (struct http_multi){must(curl_multi_init()), timer_new(on_timeout, multi), on_done};
    curl_multi_setopt(multi->handle, CURLMOPT_SOCKETFUNCTION, watch_socket);
    curl_multi_setopt(multi->handle, CURLMOPT_SOCKETDATA, multi);
    curl_multi_setopt(multi->handle, CURLMOPT_TIMERFUNCTION, set_timeout);
    curl_multi_setopt(multi->handle, CURLMOPT_TIMERDATA, multi);
    curl_multi_setopt(multi->handle, CURLMOPT_MAXCONNECTS, connections);
    return multi;
}

void http_multi_free(struct http_multi *multi)
{
    if (!multi)
        return;
    curl_multi_cleanup(multi->handle);
    timer_free(multi->timer);
    free(multi);
    curl_global_cleanup();
}

void http_multi_add(struct http_multi *multi, CURL *easy)
{
    curl_multi_add_handle(multi->handle, easy);
}

void http_multi_remove(struct http_multi *multi, CURL *easy)
{
    curl_multi_remove_handle(multi->handle, easy);
}
