#include "worker/inspect/response.h"

#include "paddock/base/buffer.h"
#include "paddock/base/memory.h"
#include "worker/inspect/mask.h"
#include "worker/inspect/request.h"
#include "worker/inspect/websocket.h"

#include <string.h>
#include <sys/param.h>
#include <zlib.h>

#define INTERIM_MAX 100
#define SMALL_PIECE (8 * KIB)

struct response {
    const struct message_head *request;
    json_t *masks, *first_masks;
    struct evbuffer *gathered; /* small pieces, on their way to the mask; NULL until there is one */
    struct evbuffer *out;
    struct reader *reader;
    struct message_head head;
    enum framing framing; /* towards the client */
    struct mask *mask;
    struct websocket *websocket;
    int interim_count;
    bool body_read;
    struct response_progress progress;

    /* The proxy asks for no compression, but some hosts store their files compressed. */
    struct evbuffer *compressed; /* NULL unless this one is */
    z_stream inflater;
    bool between_members, inflater_has_more;
};

static void on_masked(void *arg, const char *data, size_t size)
{
    const struct response *response = arg;
    message_write_data(response->out, response->framing, data, size);
}

struct response *response_new(const struct message_head *request, json_t *masks, struct evbuffer *out)
{
    struct response *response = xcalloc(sizeof *response);
    *response = (struct response){.request = request,
                                  .masks = json_incref(masks),
                                  .first_masks = json_incref(masks),
                                  .out = out,
                                  .reader = reader_new(false),
                                  .mask = mask_new(masks, on_masked, response)};
    return response;
}

void response_free(struct response *response)
{
    if (!response)
        return;
    if (response->compressed) {
        evbuffer_free(response->compressed);
        inflateEnd(&response->inflater);
    }
    websocket_free(response->websocket);
    mask_free(response->mask);
    reader_free(response->reader);
    if (response->gathered)
        evbuffer_free(response->gathered);
    json_decref(response->masks);
    json_decref(response->first_masks);
    free(response);
}

bool response_mask_too(struct response *response, json_t *masks)
{
    if (!masks || json_equal(masks, response->first_masks))
        return true;
    if (!response->masks)
        return false;
    json_decref(response->masks);
    response->masks = must(json_copy(response->first_masks));
    json_array_extend(response->masks, masks);
    mask_set(response->mask, response->masks);
    if (response->websocket)
        websocket_set_secrets(response->websocket, response->masks);
    return true;
}

/* Writes the status line and the origin's own fields. The caller adds the rest of the head. */
static void pass_fields(struct response *response)
{
    const struct message_head *head = &response->head;
    struct evbuffer *text = must(evbuffer_new());
    evbuffer_add_printf(response->out, "HTTP/1.%d %03d ", head->is_1_1, head->status);
    evbuffer_add_printf(text, "%s\r\n", head->phrase);
    for (size_t i = 0; i < head->field_count; i++) {
        const struct field *field = &head->fields[i];
        if (!message_is_hop_field(field->name) &&
            !(response->compressed && !strcasecmp(field->name, "Content-Encoding")))
            message_write_field(text, field->name, field->value);
    }
    mask_feed(response->mask, (const char *)evbuffer_pullup(text, -1), evbuffer_get_length(text));
    mask_finish(response->mask);
    evbuffer_free(text);
}

static int begin_websocket(struct response *response, struct error *err)
{
    const char *upgrade = message_field(&response->head, "Upgrade");
    if (!request_wants_websocket(response->request) || !upgrade || strcasecmp(upgrade, "websocket") != 0 ||
        (response->masks && message_field(&response->head, "Sec-WebSocket-Extensions")))
        return fail(err, "bad_response", "the host switched to a protocol that was not asked for");
    pass_fields(response);
    evbuffer_add_printf(response->out, "Connection: Upgrade\r\nUpgrade: websocket\r\n\r\n");
    response->websocket = response->masks ? websocket_new(response->masks, response->out) : NULL;
    response->progress.status = 101;
    return 0;
}

static int check_coding(struct response *response, struct error *err)
{
    const struct message_head *head = &response->head;
    for (size_t i = 0; i < head->field_count; i++) {
        const char *coding = head->fields[i].value;
        if (strcasecmp(head->fields[i].name, "Content-Encoding") != 0 || !*coding ||
            !strcasecmp(coding, "identity"))
            continue;
        if (response->compressed || head->status == 206 ||
            !message_names(coding, (const char *[]){"gzip", "x-gzip", "deflate", NULL}))
            return fail(err, "bad_response",
                        "the host compressed its answer, unasked, in a way that would hide a secret");
        response->compressed = must(evbuffer_new());
        response->between_members = true;
        if (inflateInit2(&response->inflater, MAX_WBITS + 32) != Z_OK) /* with either header */
            abort();
    }
    return 0;
}

static int begin_body(struct response *response, struct error *err)
{
    const struct message_head *head = &response->head, *request = response->request;
    bool has_body = strcmp(request->method, "HEAD") != 0 && head->status != 204 && head->status != 304;
    if (has_body && response->masks && check_coding(response, err))
        return -1;
    enum framing framing = head->framing;
    if (response->compressed || framing == FRAMING_CHUNKED)
        framing = request->is_1_1 && head->is_1_1 ? FRAMING_CHUNKED : FRAMING_UNTIL_END;
    bool reusable = request->keep_alive && (!has_body || framing != FRAMING_UNTIL_END);
    pass_fields(response);
    message_write_framing(response->out, framing, head->length);
    if (!reusable || !request->is_1_1 || !head->is_1_1)
        message_write_field(response->out, "Connection", reusable ? "keep-alive" : "close");
    evbuffer_add(response->out, "\r\n", 2);
    response->framing = framing;
    response->progress =
        (struct response_progress){.status = head->status,
                                   .done = !has_body,
                                   .client_reusable = reusable,
                                   .origin_reusable = head->keep_alive && request->keep_alive};
    return 0;
}

/* Passes on interim heads, such as 100 Continue, and the final one. */
static int take_heads(struct response *response, struct evbuffer *in, struct error *err)
{
    while (!response->progress.status) {
        int taken = reader_take_head(response->reader, in, &response->head, err);
        if (!taken)
            return 0;
        if (taken < 0 || response->head.status < 100 || response->interim_count++ == INTERIM_MAX)
            return fail(err, "bad_response", "the host did not answer in HTTP/1");
        if (response->head.status == 101)
            return begin_websocket(response, err);
        if (response->head.status >= 200)
            return begin_body(response, err);
        if (response->request->is_1_1) {
            pass_fields(response);
            evbuffer_add(response->out, "\r\n", 2);
        }
        reader_reset(response->reader);
    }
    return 0;
}

static void gather(struct response *response, const void *data, size_t size)
{
    if (!response->gathered)
        response->gathered = must(evbuffer_new());
    evbuffer_add(response->gathered, data, size);
}

static void pass_gathered(struct response *response)
{
    size_t size = response->gathered ? evbuffer_get_length(response->gathered) : 0;
    if (!size)
        return;
    mask_feed(response->mask, (const char *)evbuffer_pullup(response->gathered, -1), size);
    evbuffer_drain(response->gathered, size);
}

static void on_body(void *arg, const char *data, size_t size)
{
    struct response *response = arg;
    if (response->compressed) {
        evbuffer_add(response->compressed, data, size);
    } else if (size < SMALL_PIECE && response->head.framing == FRAMING_CHUNKED) {
        gather(response, data, size);
    } else {
        pass_gathered(response);
        mask_feed(response->mask, data, size);
    }
}

bool response_is_behind(const struct response *response)
{
    return response->compressed && (evbuffer_get_length(response->compressed) || response->inflater_has_more);
}

static int decompress(struct response *response, size_t room)
{
    static unsigned char plain[32 * KIB];
    z_stream *stream = &response->inflater;
    while (response_is_behind(response) && evbuffer_get_length(response->out) < room) {
        size_t size = MIN(evbuffer_get_length(response->compressed), 16 * KIB);
        stream->next_in = evbuffer_pullup(response->compressed, (ssize_t)size);
        stream->avail_in = (uInt)size;
        stream->next_out = plain;
        stream->avail_out = sizeof plain;
        int result = inflate(stream, Z_NO_FLUSH);
        if (result != Z_OK && result != Z_STREAM_END && (result != Z_BUF_ERROR || size))
            return -1;
        evbuffer_drain(response->compressed, size - stream->avail_in);
        gather(response, plain, sizeof plain - stream->avail_out);
        if (evbuffer_get_length(response->gathered) >= SMALL_PIECE)
            pass_gathered(response);
        response->between_members = result == Z_STREAM_END;
        response->inflater_has_more = !stream->avail_out && !response->between_members;
        if (response->between_members)
            inflateReset(stream);
    }
    pass_gathered(response);
    return 0;
}

static int take_body(struct response *response, struct evbuffer *in, bool ended, size_t room,
                     struct error *err)
{
    if (!response->body_read && !response_is_behind(response)) {
        int taken = reader_take_body(response->reader, in, on_body, response, err);
        pass_gathered(response);
        response->body_read = taken > 0 || (!taken && ended && response->head.framing == FRAMING_UNTIL_END);
        if (taken < 0 || (ended && !response->body_read && !response_is_behind(response)))
            return fail(err, "bad_response", "the host's answer broke off");
    }
    if (response->compressed && decompress(response, room))
        return fail(err, "bad_response", "the host's answer does not decompress");
    if (!response->body_read || response_is_behind(response))
        return 0;
    if (response->compressed && !response->between_members)
        return fail(err, "bad_response", "the host's answer broke off");
    mask_finish(response->mask);
    message_write_end(response->out, response->framing);
    response->progress.done = true;
    return 0;
}

static int take_frames(struct response *response, struct evbuffer *in, bool ended, struct error *err)
{
    response->progress.done = ended;
    if (!response->websocket) {
        buffer_move(response->out, in);
        return 0;
    }
    return websocket_take(response->websocket, in)
               ? fail(err, "bad_response", "the host sent a WebSocket frame that cannot be read")
               : 0;
}

int response_take(struct response *response, struct evbuffer *in, bool ended, size_t room, struct error *err)
{
    if (take_heads(response, in, err))
        return -1;
    if (!response->progress.status)
        return ended ? fail(err, "bad_response", "the host closed the connection without an answer") : 0;
    if (response->progress.done)
        return 0;
    return response->progress.status == 101 ? take_frames(response, in, ended, err)
                                            : take_body(response, in, ended, room, err);
}

const struct response_progress *response_progress(const struct response *response)
{
    return &response->progress;
}
