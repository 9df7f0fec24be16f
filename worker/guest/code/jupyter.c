#include "worker/guest/code/jupyter.h"

#include "paddock/base/json.h"
#include "paddock/base/memory.h"

#include <sodium.h>
#include <string.h>
#include <time.h>

#define DELIMITER "<IDS|MSG>"
#define SIGNATURE_SIZE (2 * crypto_auth_hmacsha256_BYTES + 1)

enum { HEADER, PARENT, METADATA, CONTENT, SIGNED_PARTS };

static void sign(const char *key, const struct zmtp_part *parts, char signature[SIGNATURE_SIZE])
{
    crypto_auth_hmacsha256_state state;
    unsigned char mac[crypto_auth_hmacsha256_BYTES];
    crypto_auth_hmacsha256_init(&state, (const unsigned char *)key, strlen(key));
    for (int i = 0; i < SIGNED_PARTS; i++)
        crypto_auth_hmacsha256_update(&state, (const unsigned char *)parts[i].data, parts[i].size);
    crypto_auth_hmacsha256_final(&state, mac);
    sodium_bin2hex(signature, SIGNATURE_SIZE, mac, sizeof mac);
}

void jupyter_add_request(struct evbuffer *out, const char *key, const char *type, const json_t *content,
                         char id[ID_SIZE])
{
    char date[32], signature[SIGNATURE_SIZE], empty[] = "{}";
    time_t now = time(NULL);
    strftime(date, sizeof date, "%FT%TZ", gmtime_r(&now, &(struct tm){0}));
    id_random(id);
    json_auto_t *fields = json_pack("{s:s,s:s,s:s,s:s,s:s,s:s}", "msg_id", id, "msg_type", type, "session",
                                    "paddock", "username", "", "date", date, "version", "5.3");
    AUTO_FREE char *header = json_print(fields), *text = json_print(content);
    const struct zmtp_part parts[SIGNED_PARTS] = {
        {header, strlen(header)}, {empty, 2}, {empty, 2}, {text, strlen(text)}};
    sign(key, parts, signature);
    zmtp_add_part(out, DELIMITER, strlen(DELIMITER), true);
    zmtp_add_part(out, signature, strlen(signature), true);
    for (int i = 0; i < SIGNED_PARTS; i++)
        zmtp_add_part(out, parts[i].data, parts[i].size, i < CONTENT);
}

/* Whether `text` starts with the escape of a surrogate, whose second digit is one of these. */
static bool is_surrogate(const char *text, const char *digits)
{
    return !strncasecmp(text, "\\ud", 3) && strspn(text + 3, digits) && strnlen(text, 6) == 6;
}

/* Turns each half of a character that lacks its other half into U+FFFD. */
static void mend_surrogates(char *text)
{
    static const char high[] = "89abAB", low[] = "cdefCDEF";
    for (; (text = strchr(text, '\\')) && text[1]; text += 2) {
        if (is_surrogate(text, high) && is_surrogate(text + 6, low))
            text += 6;
        else if (is_surrogate(text, high) || is_surrogate(text, low))
            memcpy(text + 2, (const char[]){'f', 'f', 'f', 'd'}, 4);
    }
}

/* Python sends integers of any size, and passes on bytes that are not UTF-8. JavaScript cuts characters in
 * half. */
static json_t *load(const struct zmtp_part *part)
{
    json_t *value = json_loadb(part->data, part->size, JSON_ALLOW_NUL, NULL);
    if (value)
        return value;
    json_auto_t *clean = json_from_bytes(part->data, part->size);
    AUTO_FREE char *text = xstrdup(json_string_value(clean));
    mend_surrogates(text);
    return json_loads(text, JSON_ALLOW_NUL | JSON_DECODE_INT_AS_REAL, NULL);
}

bool jupyter_parse(const struct zmtp_reader *reader, const char *key, struct jupyter_message *message)
{
    char signature[SIGNATURE_SIZE];
    size_t at = 0;
    while (at < reader->count && strcmp(reader->parts[at].data, DELIMITER) != 0)
        at++;
    if (at + 2 + CONTENT > reader->count)
        return false;
    const struct zmtp_part *parts = &reader->parts[at + 2];
    bool has_content = at + 2 + SIGNED_PARTS <= reader->count;
    if (has_content)
        sign(key, parts, signature);
    if (has_content ? strcmp(signature, reader->parts[at + 1].data) != 0 : !reader->cut)
        return false;
    json_auto_t *header = load(&parts[HEADER]), *parent = load(&parts[PARENT]);
    *message = (struct jupyter_message){.content = has_content ? load(&parts[CONTENT]) : NULL};
    snprintf(message->type, sizeof message->type, "%s", json_str(header, "msg_type"));
    snprintf(message->parent, sizeof message->parent, "%s", json_str(parent, "msg_id"));
    return true;
}
