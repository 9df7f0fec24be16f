#include "worker/proxy/exchange.h"

#include "paddock/base/loop.h"
#include "paddock/base/memory.h"
#include "paddock/net/lookup.h"
#include "worker/inspect/inspection.h"
#include "worker/proxy/dial.h"
#include "worker/proxy/refusal.h"
#include "worker/proxy/request_log.h"

#include <string.h>

#define BACKLOG_SECONDS 30 /* that a request waits for room for its row */
#define BACKLOG_LOOK_SECONDS 0.02

struct exchange {
    struct exchange_setting setting;
    struct inspection *inspection;
    struct dial *dial;
    struct timer *timer; /* for the request's wait */
    struct request request;
    const char *reason; /* why the request passed, or what it waits for */
    double started_at;
    bool is_recorded, is_over;
};

static void record(struct exchange *exchange, int status, const char *reason)
{
    const struct request *request = &exchange->request;
    bool passed = request->state == REQUEST_PASSED;
    if (!request->is_inspected || exchange->is_recorded)
        return;
    exchange->is_recorded = true;
    request_log_add(exchange->setting.log,
                    &(struct request_row){.connection_id = exchange->setting.connection_id,
                                          .command_id = exchange->setting.command_id,
                                          .host = exchange->setting.host,
                                          .port = exchange->setting.port,
                                          .number = request->number,
                                          .method = request->head->method,
                                          .target = request->head->target,
                                          .status = status,
                                          .allowed = passed,
                                          .reason = reason,
                                          .secrets = passed && request->secrets ? request->secrets : "",
                                          .approval_id = request->approval_id,
                                          .started_at = exchange->started_at});
}

static void forget_request(void *arg)
{
    struct exchange *exchange = arg;
    timer_stop(exchange->timer);
    free(exchange->request.path);
    free(exchange->request.secrets);
    exchange->request = (struct request){.number = exchange->request.number};
    exchange->is_recorded = false;
}

static void be_over(struct exchange *exchange, int status, const char *reason)
{
    if (exchange->is_over)
        return;
    exchange->is_over = true;
    record(exchange, status,
           reason                                      ? reason
           : exchange->request.state == REQUEST_PASSED ? exchange->reason
                                                       : "client_left");
    bool was_held = exchange->request.state == REQUEST_HELD;
    forget_request(exchange);
    dial_cancel(TAKE(exchange->dial));
    exchange->setting.on_over(exchange->setting.arg, reason || !was_held ? reason : "client_left");
}

void exchange_refuse(struct exchange *exchange, const char *reason, const char *detail)
{
    const struct exchange_setting *setting = &exchange->setting;
    if (exchange->is_over)
        return;
    struct evbuffer *answer = must(evbuffer_new());
    int status = refusal_write(
        &(struct refusal){reason, setting->host, exchange->request.approval_id, setting->port, detail},
        answer);
    setting->on_news(setting->arg, reason, exchange->request.approval_id);
    be_over(exchange, status, reason);
    inspection_refuse(exchange->inspection, answer);
    evbuffer_free(answer);
}

void exchange_pass(struct exchange *exchange, const char *reason, const struct treatment *treatment)
{
    bool waited = exchange->request.state != REQUEST_NEW;
    timer_stop(exchange->timer);
    exchange->request.state = REQUEST_PASSED;
    exchange->reason = reason;
    if (waited)
        exchange->setting.on_news(exchange->setting.arg, NULL, exchange->request.approval_id);
    inspection_pass(exchange->inspection, treatment);
}

void exchange_mask_too(struct exchange *exchange, json_t *masks)
{
    if (!inspection_mask_too(exchange->inspection, masks))
        exchange_refuse(exchange, "now_inspected", NULL);
}

void exchange_answer(struct exchange *exchange, const char *reason)
{
    struct evbuffer *answer = must(evbuffer_new());
    evbuffer_add_printf(answer, "HTTP/1.1 200 OK\r\nContent-Length: 0\r\nConnection: close\r\n\r\n");
    exchange->request.state = REQUEST_PASSED;
    exchange->reason = reason;
    free(TAKE(exchange->request.secrets));
    be_over(exchange, 200, NULL);
    inspection_refuse(exchange->inspection, answer);
    evbuffer_free(answer);
}

void exchange_wait(struct exchange *exchange, enum request_state state, double seconds)
{
    exchange->request.state = state;
    exchange->request.waits_until = loop_now() + seconds;
    exchange->reason = state == REQUEST_HELD ? "approval_pending" : "server_unreachable";
    timer_set(exchange->timer, seconds);
    if (state == REQUEST_HELD)
        exchange->setting.on_news(exchange->setting.arg, exchange->reason, exchange->request.approval_id);
}

static void offer_request(struct exchange *exchange)
{
    if (request_log_has_room(exchange->setting.log)) {
        exchange->request.state = REQUEST_NEW;
        exchange->setting.on_request(exchange->setting.arg);
    } else if (loop_now() < exchange->request.waits_until) {
        timer_set(exchange->timer, BACKLOG_LOOK_SECONDS);
    } else {
        exchange_refuse(exchange, "record_backlog", NULL);
    }
}

static void on_timer(void *arg)
{
    struct exchange *exchange = arg;
    if (exchange->request.state == REQUEST_NONE)
        offer_request(exchange);
    else
        exchange_refuse(exchange, exchange->reason, NULL);
}

static void on_request(void *arg, const struct message_head *head, bool is_tls)
{
    struct exchange *exchange = arg;
    exchange->request = (struct request){.number = exchange->request.number + 1,
                                         .head = head,
                                         .is_tls = is_tls,
                                         .waits_until = loop_now() + BACKLOG_SECONDS};
    exchange->started_at = loop_wall_clock();
    offer_request(exchange);
}

static void on_status(void *arg, int status)
{
    struct exchange *exchange = arg;
    record(exchange, status, exchange->reason);
}

static void on_dialed(void *arg, const struct dial_result *result)
{
    struct exchange *exchange = arg;
    exchange->dial = NULL;
    if (result->fd < 0)
        exchange_refuse(exchange, result->reason, NULL);
    else
        inspection_give_origin(exchange->inspection, result->fd);
}

static void on_need_origin(void *arg)
{
    struct exchange *exchange = arg;
    const struct exchange_setting *setting = &exchange->setting;
    if (lookup_has_room(setting->scope_id))
        exchange->dial =
            dial_start(setting->scope_id, setting->host, setting->port, setting->pin, on_dialed, exchange);
    else
        exchange_refuse(exchange, "too_many_connections", NULL);
}

static void on_problem(void *arg, const struct error *err)
{
    exchange_refuse(arg, refusal_reason(err->code), err->detail);
}

static void on_closing(void *arg)
{
    be_over(arg, 0, NULL);
}

static void on_end(void *arg)
{
    const struct exchange *exchange = arg;
    exchange->setting.on_end(exchange->setting.arg);
}

struct exchange *exchange_new(const struct exchange_setting *setting, struct bufferevent *client, int origin)
{
    static const struct inspection_events events = {.on_request = on_request,
                                                    .on_status = on_status,
                                                    .on_outcome = forget_request,
                                                    .on_need_origin = on_need_origin,
                                                    .on_problem = on_problem,
                                                    .on_closing = on_closing,
                                                    .on_end = on_end};
    struct exchange *exchange = xcalloc(sizeof *exchange);
    *exchange =
        (struct exchange){.setting = *setting,
                          .timer = timer_new(on_timer, exchange),
                          .inspection = inspection_new(client, origin, setting->host, setting->port,
                                                       setting->is_https, setting->share, &events, exchange)};
    return exchange;
}

void exchange_free(struct exchange *exchange)
{
    if (!exchange)
        return;
    record(exchange, 0, exchange->request.state == REQUEST_PASSED ? exchange->reason : "client_left");
    forget_request(exchange);
    dial_cancel(exchange->dial);
    inspection_free(exchange->inspection);
    timer_free(exchange->timer);
    free(exchange);
}

struct request *exchange_request(struct exchange *exchange)
{
    return &exchange->request;
}

uint64_t exchange_sent(const struct exchange *exchange)
{
    return inspection_sent(exchange->inspection);
}

uint64_t exchange_received(const struct exchange *exchange)
{
    return inspection_received(exchange->inspection);
}
