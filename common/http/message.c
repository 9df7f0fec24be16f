#include "paddock/http/message.h"

#include "paddock/base/memory.h"

#include <ctype.h>
#include <inttypes.h>
#include <llhttp.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

/* llhttp gets each head whole, so each of its parts comes in one piece, and is left where it is in `text`. */
struct reader {
    llhttp_t parser;
    bool of_requests, has_head, done;
    size_t scanned;
    char *text;
    const char *start; /* the target, or the status's phrase */
    struct field *fields;
    size_t field_count, field_room;
    char **ends; /* where a NUL goes once the head is parsed */
    size_t end_count;
    struct message_head *head;
    void (*on_data)(void *arg, const char *data, size_t size);
    void *arg;
};

static int refuse(llhttp_t *parser, const char *reason)
{
    llhttp_set_error_reason(parser, reason);
    return HPE_USER;
}

static int keep(llhttp_t *parser, const char **slot, const char *at, size_t size)
{
    struct reader *reader = parser->data;
    if (*slot)
        return refuse(parser, "A header goes on over several lines");
    for (size_t i = 0; i < size; i++)
        if (iscntrl((unsigned char)at[i]) && at[i] != '\t')
            return refuse(parser, "The head holds a control character");
    while (size && isblank((unsigned char)at[size - 1]))
        size--;
    *slot = size ? at : "";
    if (size)
        reader->ends[reader->end_count++] = reader->text + (at - reader->text) + size;
    return 0;
}

static int on_start(llhttp_t *parser, const char *at, size_t size)
{
    return keep(parser, &((struct reader *)parser->data)->start, at, size);
}

static int on_name(llhttp_t *parser, const char *at, size_t size)
{
    struct reader *reader = parser->data;
    if (reader->has_head)
        return 0;
    if (reader->field_count == reader->field_room)
        return refuse(parser, "The head has more than 1,000 headers");
    if (!size || memchr(at, ' ', size) || memchr(at, '\t', size))
        return refuse(parser, "A header's name is empty, or holds a space");
    return keep(parser, &reader->fields[reader->field_count++].name, at, size);
}

static int on_value(llhttp_t *parser, const char *at, size_t size)
{
    struct reader *reader = parser->data;
    return reader->has_head || !reader->field_count
               ? 0
               : keep(parser, &reader->fields[reader->field_count - 1].value, at, size);
}

static enum framing framing_of(const llhttp_t *parser)
{
    if (parser->flags & F_CHUNKED)
        return FRAMING_CHUNKED;
    if (parser->flags & F_CONTENT_LENGTH)
        return FRAMING_SIZED;
    return parser->type == HTTP_REQUEST ? FRAMING_NONE : FRAMING_UNTIL_END;
}

static int on_head(llhttp_t *parser)
{
    struct reader *reader = parser->data;
    reader->has_head = true;
    *reader->head =
        (struct message_head){.method = reader->of_requests ? llhttp_method_name(parser->method) : NULL,
                              .target = reader->start,
                              .status = parser->status_code,
                              .phrase = reader->start ? reader->start : "",
                              .is_1_1 = parser->http_minor == 1,
                              .keep_alive = llhttp_should_keep_alive(parser),
                              .framing = framing_of(parser),
                              .length = parser->content_length,
                              .fields = reader->fields,
                              .field_count = reader->field_count};
    return 0;
}

static int on_body(llhttp_t *parser, const char *at, size_t size)
{
    const struct reader *reader = parser->data;
    if (size)
        reader->on_data(reader->arg, at, size);
    return 0;
}

static int on_message(llhttp_t *parser)
{
    ((struct reader *)parser->data)->done = true;
    return HPE_PAUSED;
}

void reader_reset(struct reader *reader)
{
    static const llhttp_settings_t settings = {.on_url = on_start,
                                               .on_status = on_start,
                                               .on_header_field = on_name,
                                               .on_header_value = on_value,
                                               .on_headers_complete = on_head,
                                               .on_body = on_body,
                                               .on_message_complete = on_message};
    free(reader->text);
    free(reader->fields);
    *reader = (struct reader){.of_requests = reader->of_requests};
    llhttp_init(&reader->parser, reader->of_requests ? HTTP_REQUEST : HTTP_RESPONSE, &settings);
    reader->parser.data = reader;
}

struct reader *reader_new(bool of_requests)
{
    struct reader *reader = xcalloc(sizeof *reader);
    reader->of_requests = of_requests;
    reader_reset(reader);
    return reader;
}

void reader_free(struct reader *reader)
{
    if (reader)
        reader_reset(reader);
    free(reader);
}

/* Gives how many of the bytes belong to this message. */
static ssize_t parse(struct reader *reader, const char *data, size_t size, struct error *err)
{
    llhttp_errno_t outcome = llhttp_execute(&reader->parser, data, size);
    if (outcome == HPE_OK)
        return (ssize_t)size;
    if (outcome == HPE_PAUSED && reader->done)
        return llhttp_get_error_pos(&reader->parser) - data;
    return fail(err, "bad_request", "it is not well-formed HTTP/1 (%s)",
                llhttp_get_error_reason(&reader->parser));
}

size_t message_measure_head(struct evbuffer *in, size_t *scanned)
{
    size_t size = MIN(evbuffer_get_length(in), MESSAGE_HEAD_MAX);
    const unsigned char *data = evbuffer_pullup(in, (ssize_t)size);
    for (size_t i = MAX(*scanned, 2); i < size; i++)
        if (data[i] == '\n' && (data[i - 1] == '\n' || (data[i - 1] == '\r' && data[i - 2] == '\n')))
            return i + 1;
    *scanned = size;
    return 0;
}

/* Some clients send a URL's letters unescaped, and some servers end lines with a bare LF. Not every version
 * of llhttp takes these, so they are mended. Gives the new size. */
static size_t copy_head(struct reader *reader, const char *data, size_t size)
{
    size_t lines = 0, copied = 0;
    reader->text = xcalloc(3 * size);
    for (const char *line = data, *end; (end = memchr(line, '\n', size - (size_t)(line - data)));
         line = end + 1) {
        size_t length = (size_t)(end - line) - (end > line && end[-1] == '\r');
        for (size_t i = 0; i < length; i++) {
            if (reader->of_requests && !lines && (unsigned char)line[i] >= 0x80)
                copied += (size_t)snprintf(reader->text + copied, 4, "%%%02X", (unsigned char)line[i]);
            else
                reader->text[copied++] = line[i];
        }
        reader->text[copied++] = '\r';
        reader->text[copied++] = '\n';
        lines++;
    }
    reader->field_room = MIN(lines, MESSAGE_FIELDS_MAX);
    reader->fields = xcalloc(reader->field_room * sizeof *reader->fields);
    return copied;
}

static int check_head(const struct reader *reader, const struct message_head *head, struct error *err)
{
    size_t codings = 0;
    if (!reader->has_head || reader->parser.http_major != 1 || reader->parser.http_minor > 1)
        return fail(err, "bad_request", "it is not HTTP/1.0 or HTTP/1.1");
    for (size_t i = 0; i < head->field_count; i++)
        if (!strcasecmp(head->fields[i].name, "Transfer-Encoding") &&
            (codings++ || !head->is_1_1 || strcasecmp(head->fields[i].value, "chunked") != 0))
            return fail(err, "bad_request", "Transfer-Encoding must be \"chunked\", in HTTP/1.1");
    if (codings && (head->framing != FRAMING_CHUNKED || message_field(head, "Content-Length")))
        return fail(err, "bad_request", "send Content-Length or Transfer-Encoding, not both");
    return 0;
}

int reader_take_head(struct reader *reader, struct evbuffer *in, struct message_head *head, struct error *err)
{
    size_t size = message_measure_head(in, &reader->scanned);
    if (!size)
        return reader->scanned < MESSAGE_HEAD_MAX
                   ? 0
                   : fail(err, "head_too_large", "its head is larger than 64 KiB");
    size_t copied = copy_head(reader, (const char *)evbuffer_pullup(in, (ssize_t)size), size);
    evbuffer_drain(in, size);
    AUTO_FREE char **ends = (char **)xcalloc((2 * reader->field_room + 1) * sizeof *ends);
    reader->ends = ends;
    reader->head = head;
    ssize_t used = parse(reader, reader->text, copied, err);
    reader->ends = NULL;
    if (used < 0)
        return -1;
    for (size_t i = 0; i < reader->end_count; i++)
        *ends[i] = '\0';
    for (size_t i = 0; i < reader->field_count; i++)
        if (!reader->fields[i].value)
            reader->fields[i].value = "";
    return check_head(reader, head, err) ? -1 : 1;
}

int reader_take_body(struct reader *reader, struct evbuffer *in,
                     void (*on_data)(void *arg, const char *data, size_t size), void *arg, struct error *err)
{
    reader->on_data = on_data;
    reader->arg = arg;
    while (!reader->done && evbuffer_get_length(in)) {
        size_t size = MAX(evbuffer_get_contiguous_space(in), 1);
        ssize_t used = parse(reader, (const char *)evbuffer_pullup(in, (ssize_t)size), size, err);
        if (used < 0)
            return -1;
        evbuffer_drain(in, (size_t)used);
    }
    return reader->done;
}

const char *message_field(const struct message_head *head, const char *name)
{
    for (size_t i = 0; i < head->field_count; i++)
        if (!strcasecmp(head->fields[i].name, name))
            return head->fields[i].value;
    return NULL;
}

static int folded(char letter)
{
    return letter == '_' || letter == '.' ? '-' : tolower((unsigned char)letter);
}

bool message_names(const char *name, const char *const *names)
{
    for (; *names; names++) {
        size_t i = 0;
        while (name[i] && folded(name[i]) == folded((*names)[i]))
            i++;
        if (!name[i] && !(*names)[i])
            return true;
    }
    return false;
}

bool message_is_hop_field(const char *name)
{
    static const char *const names[] = {"Connection",
                                        "Proxy-Connection",
                                        "Keep-Alive",
                                        "Proxy-Authorization",
                                        "Upgrade",
                                        "HTTP2-Settings",
                                        "Transfer-Encoding",
                                        "Content-Length",
                                        "TE",
                                        "Trailer",
                                        NULL};
    return message_names(name, names);
}

void message_write_field(struct evbuffer *out, const char *name, const char *value)
{
    evbuffer_add(out, name, strlen(name));
    evbuffer_add(out, ": ", 2);
    evbuffer_add(out, value, strlen(value));
    evbuffer_add(out, "\r\n", 2);
}

void message_write_framing(struct evbuffer *out, enum framing framing, uint64_t length)
{
    if (framing == FRAMING_SIZED)
        evbuffer_add_printf(out, "Content-Length: %" PRIu64 "\r\n", length);
    else if (framing == FRAMING_CHUNKED)
        message_write_field(out, "Transfer-Encoding", "chunked");
}

void message_write_data(struct evbuffer *out, enum framing framing, const char *data, size_t size)
{
    if (size && framing == FRAMING_CHUNKED)
        evbuffer_add_printf(out, "%zx\r\n", size);
    evbuffer_add(out, data, size);
    if (size && framing == FRAMING_CHUNKED)
        evbuffer_add(out, "\r\n", 2);
}

void message_write_end(struct evbuffer *out, enum framing framing)
{
    if (framing == FRAMING_CHUNKED)
        evbuffer_add(out, "0\r\n\r\n", 5);
}
