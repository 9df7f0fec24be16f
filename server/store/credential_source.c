#include "server/store/credential_source.h"

#include "paddock/base/file.h"
#include "paddock/base/json.h"
#include "paddock/base/memory.h"
#include "paddock/base/options.h"
#include "paddock/http/aws.h"
#include "paddock/net/plaintext.h"

#include <event2/http.h>
#include <string.h>

#define FETCH_SECONDS 10

static bool is_set(const char *value)
{
    return value && *value;
}

static const char *either(const char *value, const char *fallback)
{
    return is_set(value) ? value : fallback;
}

/* RFC 3339, as in 2030-01-31T12:00:00.5Z. Gives 0 for anything else. */
static time_t parse_time(const char *text)
{
    struct tm parts = {0};
    const char *rest = strptime(text, "%Y-%m-%dT%H:%M:%S", &parts);
    if (rest && *rest == '.')
        rest += 1 + strspn(rest + 1, "0123456789");
    if (!rest || !(rest = strptime(rest, "%z", &parts)) || *rest)
        return 0;
    long offset = parts.tm_gmtoff;
    return timegm(&parts) - offset;
}

static bool copy(char *to, size_t room, const char *value)
{
    return (size_t)snprintf(to, room, "%s", value ? value : "") < room;
}

static int fill(struct credentials *to, const char *access_key, const char *secret_key, const char *token,
                const char *expiry, struct error *err)
{
    if (!is_set(access_key) || !is_set(secret_key))
        return fail(err, "invalid_request", "the access key id or the secret key is missing");
    if (!copy(to->access_key, sizeof to->access_key, access_key) ||
        !copy(to->secret_key, sizeof to->secret_key, secret_key) || !copy(to->token, sizeof to->token, token))
        return fail(err, "invalid_request",
                    "a key is longer than 255 bytes, or the session token than 8,191");
    to->expires = expiry ? parse_time(expiry) : 0;
    return expiry && to->expires <= 0 ? fail(err, "invalid_request", "the Expiration is not a time") : 0;
}

int credential_source_parse_file(char *text, const char *profile, struct credentials *parsed,
                                 struct error *err)
{
    static const char *const names[] = {"aws_access_key_id", "aws_secret_access_key", "aws_session_token"};
    const char *values[COUNT(names)] = {0};
    bool inside = false, found = false;
    text += strncmp(text, "\xEF\xBB\xBF", 3) ? 0 : 3;
    for (char *line; (line = strsep(&text, "\n"));) {
        line = options_trim(line);
        if (*line == '[') {
            line[strcspn(line, "]")] = '\0';
            inside = !strcmp(options_trim(line + 1), profile);
            found |= inside;
            continue;
        }
        const char *name = options_trim(strsep(&line, "="));
        for (size_t i = 0; inside && line && i < COUNT(names); i++) {
            if (strcasecmp(name, names[i]) != 0)
                continue;
            char *value = options_trim(line);
            value[strcspn(value, " \t")] = '\0'; /* a comment may follow */
            values[i] = value;
        }
    }
    if (!found)
        return fail(err, "invalid_request", "it has no profile [%s]", profile);
    return fill(parsed, values[0], values[1], values[2], NULL, err);
}

int credential_source_parse_sts(const struct http_fetch *fetch, struct credentials *parsed, struct error *err)
{
    AUTO_FREE char *access_key = aws_element(fetch, "AccessKeyId"),
                   *secret_key = aws_element(fetch, "SecretAccessKey"),
                   *token = aws_element(fetch, "SessionToken"), *expiry = aws_element(fetch, "Expiration");
    return fill(parsed, access_key, secret_key, token, expiry ? expiry : "", err);
}

int credential_source_parse_container(const struct http_fetch *fetch, struct credentials *parsed,
                                      struct error *err)
{
    json_auto_t *answer = fetch->reply ? json_loadb(fetch->reply, fetch->reply_size, 0, NULL) : NULL;
    return fill(parsed, json_text(answer, "AccessKeyId"), json_text(answer, "SecretAccessKey"),
                json_text(answer, "Token"), json_text(answer, "Expiration"), err);
}

static int ask(struct http_fetch *fetch,
               int (*parse)(const struct http_fetch *fetch, struct credentials *parsed, struct error *err),
               struct credentials *loaded, struct error *err)
{
    AUTO_HTTP_SESSION struct http_session session = {0};
    fetch->seconds = FETCH_SECONDS;
    int failed = http_fetch(&session, fetch, err);
    if (!failed && fetch->status != 200)
        failed =
            fail(err, "unreachable", "the answer was %s", aws_outcome(fetch, (char[AWS_OUTCOME_SIZE]){0}));
    else if (!failed)
        failed = parse(fetch, loaded, err);
    free(TAKE(fetch->reply));
    return failed;
}

/* Token files are read each time, since whoever made them replaces them. */
static int load_from_sts(const struct credential_source *source, const char *region,
                         struct credentials *loaded, struct error *err)
{
    AUTO_FREE char *text = file_load(source->identity_file, err);
    if (!text)
        return -1;
    AUTO_FREE char *token = must(evhttp_uriencode(options_trim(text), -1, 0));
    AUTO_FREE char *role = must(evhttp_uriencode(source->role, -1, 0));
    AUTO_FREE char *name = must(evhttp_uriencode(either(source->session_name, "paddock"), -1, 0));
    AUTO_FREE char *form = xprintf("Action=AssumeRoleWithWebIdentity&Version=2011-06-15&RoleArn=%s&"
                                   "RoleSessionName=%s&WebIdentityToken=%s",
                                   role, name, token);
    AUTO_FREE char *regional =
        xprintf("https://sts.%s.amazonaws.com%s/", region, strncmp(region, "cn-", 3) ? "" : ".cn");
    struct http_fetch fetch = {.method = "POST",
                               .url = either(source->sts_url, regional),
                               .type = "application/x-www-form-urlencoded",
                               .body = form,
                               .size = strlen(form)};
    return ask(&fetch, credential_source_parse_sts, loaded, err);
}

static int load_from_container(const struct credential_source *source, struct credentials *loaded,
                               struct error *err)
{
    AUTO_FREE char *text = NULL;
    if (is_set(source->container_token_file) && !(text = file_load(source->container_token_file, err)))
        return -1;
    struct http_fetch fetch = {.method = "GET",
                               .url = source->container_url,
                               .authorization =
                                   text ? options_trim(text) : either(source->container_token, NULL)};
    return ask(&fetch, credential_source_parse_container, loaded, err);
}

static int load_from_file(const struct credential_source *source, struct credentials *loaded,
                          struct error *err)
{
    AUTO_FREE char *text = file_load(source->file, err);
    return text ? credential_source_parse_file(text, either(source->profile, "default"), loaded, err) : -1;
}

static int check_url(const char *variable, const char *url, struct error *err)
{
    return !is_set(url) || plaintext_permits_url(url)
               ? 0
               : fail(err, "invalid_request", "%s must use https off loopback, or give --allow-plaintext",
                      variable);
}

int credential_source_check(const struct credential_source *source, struct error *err)
{
    if (is_set(source->access_key) || is_set(source->secret_key) || is_set(source->aws_access_key))
        return CREDENTIALS_FIXED;
    if (is_set(source->identity_file) && !is_set(source->role))
        return fail(err, "invalid_request", "AWS_WEB_IDENTITY_TOKEN_FILE needs AWS_ROLE_ARN");
    if (is_set(source->identity_file))
        return check_url("AWS_ENDPOINT_URL_STS", source->sts_url, err) ? -1 : CREDENTIALS_WEB_IDENTITY;
    if (is_set(source->file))
        return CREDENTIALS_FILE;
    if (is_set(source->container_url))
        return check_url("AWS_CONTAINER_CREDENTIALS_FULL_URI", source->container_url, err)
                   ? -1
                   : CREDENTIALS_CONTAINER;
    return fail(err, "invalid_request",
                "a store in a bucket needs PADDOCK_STORE_ACCESS_KEY and PADDOCK_STORE_SECRET_KEY, or one of "
                "AWS_ACCESS_KEY_ID, AWS_WEB_IDENTITY_TOKEN_FILE, AWS_SHARED_CREDENTIALS_FILE and "
                "AWS_CONTAINER_CREDENTIALS_FULL_URI");
}

int credential_source_load(const struct credential_source *source, const char *region,
                           struct credentials *loaded, struct error *err)
{
    int kind = credential_source_check(source, err), failed;
    const char *variable;
    if (kind < 0)
        return -1;
    if (kind == CREDENTIALS_WEB_IDENTITY) {
        variable = "STS, for AWS_WEB_IDENTITY_TOKEN_FILE";
        failed = load_from_sts(source, region, loaded, err);
    } else if (kind == CREDENTIALS_FILE) {
        variable = "AWS_SHARED_CREDENTIALS_FILE";
        failed = load_from_file(source, loaded, err);
    } else if (kind == CREDENTIALS_CONTAINER) {
        variable = "AWS_CONTAINER_CREDENTIALS_FULL_URI";
        failed = load_from_container(source, loaded, err);
    } else if (is_set(source->access_key) || is_set(source->secret_key)) {
        variable = "PADDOCK_STORE_ACCESS_KEY and PADDOCK_STORE_SECRET_KEY";
        failed = fill(loaded, source->access_key, source->secret_key, source->session_token, NULL, err);
    } else {
        variable = "AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY";
        failed = fill(loaded, source->aws_access_key, source->aws_secret_key, source->aws_session_token, NULL,
                      err);
    }
    return failed ? fail(err, "invalid_request", "get the bucket's credentials from %s: %s", variable,
                         err->detail)
                  : 0;
}
