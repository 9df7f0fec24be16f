#include "server/api/shares/share_url.h"

#include "paddock/base/memory.h"

#include <ctype.h>
#include <event2/http.h>
#include <string.h>

#define ID_DIGITS 32
#define LABEL_SIZE 56 /* DNS allows 63 */
#define LINK_NAME_SIZE 64
#define NAME_LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-._"

const struct error share_url_no_domain = {
    "conflict", "This server has no domain for previews. The operator can name one with --preview-domain."};

/* An empty scheme or port was not given. */
struct site {
    char scheme[8], name[192], port[8];
};

static struct site previews, links;

static void lower(char *text)
{
    for (; *text; text++)
        *text = (char)tolower((unsigned char)*text);
}

/* Reads [SCHEME://]NAME[:PORT][/]. The name may start with `*.` and end with a dot. */
static bool parse_site(const char *text, struct site *site)
{
    *site = (struct site){0};
    text += strspn(text, " \t");
    if (!strncasecmp(text, "http://", 7) || !strncasecmp(text, "https://", 8)) {
        snprintf(site->scheme, sizeof site->scheme, "%s", text[4] == ':' ? "http" : "https");
        text += strlen(site->scheme) + 3;
    }
    text += strspn(text, "*.");
    size_t size = *text == '[' ? strspn(text, "[]:.0123456789abcdefABCDEF") : strspn(text, NAME_LETTERS);
    const char *bracket = memchr(text, ']', size);
    size = bracket ? (size_t)(bracket - text) + 1 : size;
    if (!size || size >= sizeof site->name)
        return false;
    memcpy(site->name, text, size - (text[size - 1] == '.'));
    lower(site->name);
    text += size;
    size = *text == ':' ? 1 + strspn(text + 1, "0123456789") : 0;
    if (size == 1 || size > 6 || (size && strtol(text + 1, NULL, 10) > UINT16_MAX))
        return false;
    memcpy(site->port, text, size);
    return !text[size + strspn(text + size, "/ \t\r\n")];
}

int share_url_configure(const char *domain, const char *public_url, struct error *err)
{
    if (domain && (!parse_site(domain, &previews) || !previews.name[strspn(previews.name, "0123456789.")] ||
                   *previews.name == '['))
        return fail(err, "invalid_request",
                    "--preview-domain must be a domain, such as https://previews.example.net");
    if (public_url && (!parse_site(public_url, &links) || !*links.scheme))
        return fail(err, "invalid_request",
                    "--public-url must be a URL with no path, such as https://paddock.example.com");
    return 0;
}

bool share_url_has_domain(void)
{
    return *previews.name;
}

/* Fills in what a setting leaves out from the request. A setting that has a scheme is used as it is. */
static struct site completed(struct site site, const struct http_request *http)
{
    struct site asked;
    const char *host = http ? http_header(http, "Host") : NULL;
    if (*site.scheme)
        return site;
    if (!host || !parse_site(host, &asked))
        asked = (struct site){.name = "localhost"};
    snprintf(site.scheme, sizeof site.scheme, "%s", http && http_is_secure(http) ? "https" : "http");
    if (!*site.name)
        memcpy(site.name, asked.name, sizeof site.name);
    if (!*site.port)
        memcpy(site.port, asked.port, sizeof site.port);
    return site;
}

static size_t name_size(enum share_kind kind)
{
    return kind == SHARE_LINK ? LINK_NAME_SIZE : LABEL_SIZE;
}

static void write_name(const char *id, enum share_kind kind, char name[LINK_NAME_SIZE + 1])
{
    static const char *const purposes[] = {"private preview", "public preview", "file link"};
    char mac[SECRET_HEX_SIZE];
    size_t size = 0;
    secret_mac(purposes[kind], id, strlen(id), mac);
    for (; *id && size < ID_DIGITS; id++)
        if (*id != '-')
            name[size++] = *id;
    memcpy(name + size, mac, name_size(kind) - ID_DIGITS);
    name[size + name_size(kind) - ID_DIGITS] = '\0';
}

void share_url_token(const char *id, char token[SECRET_HEX_SIZE])
{
    secret_mac("preview token", id, strlen(id), token);
}

char *share_url_domain(const struct http_request *http)
{
    struct site site = completed(previews, http);
    return share_url_has_domain() ? xprintf("%s%s", site.name, site.port) : NULL;
}

char *share_url_of_preview(const struct http_request *http, const char *id, bool is_public)
{
    char name[LINK_NAME_SIZE + 1], token[SECRET_HEX_SIZE];
    struct site site = completed(previews, http);
    if (!share_url_has_domain())
        return NULL;
    write_name(id, is_public ? SHARE_PUBLIC_PREVIEW : SHARE_PRIVATE_PREVIEW, name);
    share_url_token(id, token);
    return xprintf("%s://%s.%s%s/%s%s", site.scheme, name, site.name, site.port,
                   is_public ? "" : "?" SHARE_URL_TOKEN "=", is_public ? "" : token);
}

/* It ends with the file's name only for the sake of programs such as wget. */
char *share_url_of_link(const struct http_request *http, const char *id, const char *path)
{
    char name[LINK_NAME_SIZE + 1];
    struct site site = completed(links, http);
    const char *slash = strrchr(path, '/');
    AUTO_FREE char *file = must(evhttp_uriencode(slash ? slash + 1 : path, -1, 0));
    write_name(id, SHARE_LINK, name);
    return xprintf("%s://%s%s" SHARE_URL_LINKS "%s/%s", site.scheme, site.name, site.port, name, file);
}

bool share_url_is_in_domain(const char *host)
{
    const char *rest = strchr(host, '.');
    size_t size = strlen(previews.name);
    if (!size || !rest || strncasecmp(++rest, previews.name, size) != 0)
        return false;
    rest += size + (rest[size] == '.');
    return !*rest || (*rest == ':' && !rest[1 + strspn(rest + 1, "0123456789")]);
}

bool share_url_is_secure(const struct http_request *http)
{
    return *previews.scheme ? !strcmp(previews.scheme, "https") : http_is_secure(http);
}

bool share_url_is_label(const char *text, size_t size)
{
    return size == LABEL_SIZE && strspn(text, "0123456789abcdefABCDEF") >= size;
}

bool share_url_read_name(const char *text, size_t size, enum share_kind kind, char id[ID_SIZE])
{
    char given[LINK_NAME_SIZE + 1] = {0}, right[LINK_NAME_SIZE + 1];
    if (size != name_size(kind))
        return false;
    memcpy(given, text, size);
    lower(given);
    snprintf(id, ID_SIZE, "%.8s-%.4s-%.4s-%.4s-%.12s", given, given + 8, given + 12, given + 16, given + 20);
    write_name(id, kind, right);
    return secret_equal(given, right);
}
