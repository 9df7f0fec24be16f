#include "paddock/protocol/local_request.h"

#include "paddock/protocol/guest.h"

#include <arpa/inet.h>
#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#define AUTHORITY_SIZE 264
#define SCHEME "http://"

bool local_is_own_name(const char *name)
{
    const char *dot = strrchr(name, '.');
    return !strcmp(dot ? dot + 1 : name, "localhost") || !strcmp(name, GUEST_HOSTNAME);
}

static bool find_address(char *host, int port, struct local_request *request)
{
    struct sockaddr_in four = {
        .sin_family = AF_INET, .sin_port = htons(port), .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    struct sockaddr_in6 six = {
        .sin6_family = AF_INET6, .sin6_port = htons(port), .sin6_addr = in6addr_loopback};
    if (!strcmp(host, "[::]") || !strcmp(host, "[::1]")) {
        memcpy(&request->address, &six, request->address_size = sizeof six);
        return true;
    }
    size_t size = strlen(host);
    if (size && host[size - 1] == '.')
        host[size - 1] = '\0';
    if (!local_is_own_name(host) && strcmp(host, "0.0.0.0") != 0 &&
        inet_pton(AF_INET, host, &four.sin_addr) != 1)
        return false;
    memcpy(&request->address, &four, request->address_size = sizeof four);
    uint32_t address = ntohl(four.sin_addr.s_addr);
    return address >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET && !guest_is_stand_in(address);
}

static bool read_authority(const char *text, size_t size, struct local_request *request)
{
    char host[AUTHORITY_SIZE] = {0};
    if (size >= sizeof host)
        return false;
    for (size_t i = 0; i < size; i++)
        host[i] = (char)tolower((unsigned char)text[i]);
    char *colon = strrchr(host, ':'), *rest = "";
    long port = request->tunnel ? 0 : 80;
    if (colon && !strchr(colon, ']')) {
        *colon = '\0';
        port = isdigit((unsigned char)colon[1]) ? strtol(colon + 1, &rest, 10) : 0;
    }
    return !*rest && port > 0 && port <= UINT16_MAX && port != GUEST_PROXY_PORT &&
           find_address(host, (int)port, request);
}

bool local_request_parse(const char *text, struct local_request *request)
{
    size_t method = strcspn(text, " \r\n");
    *request = (struct local_request){.tunnel = !strncmp(text, "CONNECT ", 8), .target = method + 1};
    const char *separator = request->tunnel ? "\r\n\r\n" : "\r\n", *end = strstr(text, separator);
    if (text[method] != ' ' || !end)
        return false;
    const char *authority = text + request->target;
    if (!request->tunnel && strncasecmp(authority, SCHEME, strlen(SCHEME)) != 0)
        return false;
    authority += request->tunnel ? 0 : strlen(SCHEME);
    size_t size = strcspn(authority, request->tunnel ? " \r\n" : "/? \r\n");
    request->path = (size_t)(authority - text) + size;
    request->fields = (size_t)(end - text) + strlen(separator);
    return read_authority(authority, size, request);
}
