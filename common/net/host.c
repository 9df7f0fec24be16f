/* Host names and the rules that match them. */
#include "paddock/net/host.h"

#include "paddock/base/memory.h"
#include "paddock/base/options.h"

#include <arpa/inet.h>
#include <idn2.h>
#include <stdlib.h>
#include <string.h>
#include <unistr.h>

#define DIGITS "0123456789"
#define LABEL_CHARACTERS "abcdefghijklmnopqrstuvwxyz-_" DIGITS
#define MAX_NAME 253
#define MAX_LABEL 63
#define MAX_TYPED 1024 /* a name in UTF-8 is longer than its A-labels */

static const char is_address[] = "is an IP address; sandboxes reach hosts by name only, so use a name (an "
                                 "operator can pin one to an internal address)";

/* The URL standard's test: decimal, octal, hexadecimal and short forms of IPv4 all end in a number. */
static bool ends_in_number(const char *name)
{
    const char *dot = strrchr(name, '.');
    const char *last = dot ? dot + 1 : name;
    if (strncmp(last, "0x", 2) == 0)
        return last[2 + strspn(last + 2, DIGITS "abcdef")] == '\0';
    return *last && last[strspn(last, DIGITS)] == '\0';
}

static bool is_ipv6(const char *name)
{
    name += *name == '[';
    AUTO_FREE char *bare = must(strndup(name, strcspn(name, "%]")));
    struct in6_addr address;
    return inet_pton(AF_INET6, bare, &address) == 1;
}

static const char *check_labels(const char *name)
{
    if (strlen(name) > MAX_NAME)
        return "is longer than 253 characters";
    for (const char *label = name;;) {
        size_t size = strspn(label, LABEL_CHARACTERS);
        if (label[size] != '.' && label[size] != '\0')
            return "may hold only letters, digits, hyphens, underscores and dots";
        if (size == 0)
            return "has an empty label; remove the extra dot";
        if (size > MAX_LABEL)
            return "has a label longer than 63 characters";
        if (label[size] == '\0')
            return NULL;
        label += size + 1;
    }
}

/* Plain ASCII skips IDNA, which would refuse names in real use, such as r3---sn.example.com. */
static char *to_ascii(const char *name)
{
    char *lower = xstrdup(name);
    bool international = false;
    for (char *c = lower; *c; c++) {
        international |= (unsigned char)*c >= 0x80;
        if (*c >= 'A' && *c <= 'Z')
            *c += 'a' - 'A';
    }
    if (!international)
        return lower;
    uint8_t *labels = NULL;
    int result = idn2_lookup_u8((uint8_t *)lower, &labels, IDN2_NONTRANSITIONAL | IDN2_NFC_INPUT);
    free(lower);
    return result == IDN2_OK ? (char *)labels : NULL;
}

/* Gives NULL, or what is wrong with the name. */
static const char *convert(const char *name, char out[HOST_SIZE])
{
    if (strlen(name) > MAX_TYPED)
        return "is longer than 253 characters";
    if (strstr(name, "://"))
        return "is a URL; give only its host name, such as example.com";
    if (is_ipv6(name))
        return is_address;
    AUTO_FREE char *ascii = to_ascii(name);
    if (!ascii)
        return "is not a valid international name";
    size_t size = strlen(ascii);
    if (size && ascii[size - 1] == '.')
        ascii[--size] = '\0';
    if (size == 0)
        return "is empty; give a host name, such as example.com";
    if (strchr(ascii, '/'))
        return "has a path or an address range; give only a host name, such as example.com";
    if (strchr(ascii, '*'))
        return "has a misplaced *; a wildcard goes first in a rule, as in *.example.com";
    const char *problem = check_labels(ascii);
    if (problem)
        return problem;
    if (ends_in_number(ascii))
        return is_address;
    memcpy(out, ascii, size + 1);
    return NULL;
}

/* The text is quoted short, and without anything that a terminal would obey. */
static int refuse(struct error *err, const char *what, const char *text, const char *problem)
{
    char shown[81];
    size_t size = strnlen(text, sizeof shown - 1);
    bool valid = !u8_check((const uint8_t *)text, size) && !memchr(text, 0xc2, size);
    for (size_t i = 0; i < size; i++) {
        unsigned char c = (unsigned char)text[i];
        shown[i] = (char)(c < ' ' || c == 0x7f || (c > 0x7f && !valid) ? '?' : c);
    }
    shown[size] = '\0';
    return fail(err, "invalid_request", "the %s \"%s\" %s", what, shown, problem);
}

int host_normalize(const char *name, char out[HOST_SIZE], struct error *err)
{
    AUTO_FREE char *copy = xstrdup(name);
    const char *problem = convert(options_trim(copy), out);
    return problem ? refuse(err, "host name", name, problem) : 0;
}

bool host_is_address(const char *name)
{
    AUTO_FREE char *copy = xstrdup(name);
    char out[HOST_SIZE];
    return convert(options_trim(copy), out) == is_address;
}

int host_parse_port(const char *digits)
{
    size_t size = strspn(digits, DIGITS);
    long port = size && size <= 5 && digits[size] == '\0' ? strtol(digits, NULL, 10) : 0;
    return port >= 1 && port <= 65535 ? (int)port : -1;
}

int host_rule_normalize(const char *rule, char out[HOST_RULE_SIZE], struct error *err)
{
    AUTO_FREE char *copy = xstrdup(rule);
    char *name = options_trim(copy);
    size_t size = strlen(name);
    if (size && name[size - 1] == '/')
        name[size - 1] = '\0';
    if (strcmp(name, "*") == 0)
        return refuse(err, "rule", rule, "would match every host; use the mode \"open\" or \"none\" instead");
    int port = 0;
    char *colon = strchr(name, '/') || is_ipv6(name) ? NULL : strrchr(name, ':');
    if (colon) {
        *colon = '\0';
        port = host_parse_port(options_trim(colon + 1));
        if (port < 0)
            return refuse(err, "rule", rule, "needs a port from 1 to 65535 after its colon");
    }
    const char *wildcard = strncmp(name, "*.", 2) == 0 ? "*." : "";
    char host[HOST_SIZE];
    const char *problem = convert(options_trim(name + strlen(wildcard)), host);
    if (problem)
        return refuse(err, "rule", rule, problem);
    if (port)
        snprintf(out, HOST_RULE_SIZE, "%s%s:%d", wildcard, host, port);
    else
        snprintf(out, HOST_RULE_SIZE, "%s%s", wildcard, host);
    return 0;
}

bool host_rule_matches(const char *rule, bool deny, const char *host, int port)
{
    size_t size = strcspn(rule, ":");
    size_t host_size = strlen(host);
    if (rule[size] ? host_parse_port(rule + size + 1) != port : !deny && port != 80 && port != 443)
        return false;
    if (rule[0] == '*')
        return host_size >= size && memcmp(host + host_size - (size - 1), rule + 1, size - 1) == 0;
    return host_size == size && memcmp(host, rule, size) == 0;
}
