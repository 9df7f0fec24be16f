#include "paddock/http/aws.h"

#include "paddock/base/memory.h"
#include "paddock/base/options.h"

#include <stdio.h>
#include <string.h>

#define CODE_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-"

char *aws_element(const struct http_fetch *fetch, const char *name)
{
    AUTO_FREE char *opening = xprintf("<%s>", name), *closing = xprintf("</%s>", name);
    const char *start =
        fetch->reply ? memmem(fetch->reply, fetch->reply_size, opening, strlen(opening)) : NULL;
    if (!start)
        return NULL;
    start += strlen(opening);
    const char *end = memmem(start, fetch->reply + fetch->reply_size - start, closing, strlen(closing));
    AUTO_FREE char *text = end ? must(strndup(start, end - start)) : NULL;
    if (!text || strcspn(text, "<&") != (size_t)(end - start))
        return NULL;
    return xstrdup(options_trim(text));
}

bool aws_is(const struct http_fetch *fetch, const char *code)
{
    AUTO_FREE char *found = fetch->status / 100 == 2 ? NULL : aws_element(fetch, "Code");
    return found && !strcmp(found, code);
}

const char *aws_outcome(const struct http_fetch *fetch, char text[AWS_OUTCOME_SIZE])
{
    /* A 2xx answer is an object's own bytes. */
    AUTO_FREE char *code = fetch->status / 100 == 2 ? NULL : aws_element(fetch, "Code");
    bool plain = code && *code && !code[strspn(code, CODE_CHARACTERS)];
    snprintf(text, AWS_OUTCOME_SIZE, "%ld%s%s", fetch->status, plain ? " " : "", plain ? code : "");
    return text;
}

/* S3 gives RequestTimeout the status 400, and OperationAborted 409. */
bool aws_is_transient(const struct http_fetch *fetch)
{
    return fetch->status == 408 || fetch->status == 429 || (fetch->status >= 500 && fetch->status != 501) ||
           aws_is(fetch, "RequestTimeout") || aws_is(fetch, "SlowDown") || aws_is(fetch, "OperationAborted");
}
