#include "server/call/call_sub.h"

#include "server/call/call_start.h"

void call_sub(struct call *parent, const char *operation, json_t *params, json_t *body, struct evbuffer *data,
              const struct call_sink *sink)
{
    struct call *call = call_new(NULL);
    call->route = route_named(operation);
    call->sink = *sink;
    call->wants_events = sink->on_event;
    if (params)
        json_object_update_new(call->params, params);
    if (body)
        json_object_update_new(call->body, body);
    call->data = must(evbuffer_new());
    if (data)
        evbuffer_add_buffer(call->data, data);
    call_inherit(call, parent);
    call_adopt(parent, call, call_start);
}
