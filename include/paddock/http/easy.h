/* Sets up a libcurl easy handle. Every HTTP request that Paddock makes with libcurl starts here. */
#pragma once

#include <curl/curl.h>
#include <stdbool.h>

#define AUTO_HEADERS __attribute__((cleanup(http_easy_free_headers)))

/* A time of 0 leaves libcurl's default. libcurl copies the strings. */
struct http_easy_options {
    const char *url;
    const char *ca_file; /* NULL for the system's authorities */
    bool https_only;
    bool honours_proxy;   /* obeys https_proxy and its like; a server or a worker must not */
    bool ignores_sigpipe; /* only while libcurl runs; safe in a program with one thread */
    long connect_seconds;
    double total_seconds;
    long stall_seconds; /* the transfer fails if nothing moves for this long */
    long reuse_seconds; /* a connection that was idle for longer is not used again */
};

void http_easy_configure(CURL *easy, const struct http_easy_options *options);
/* `data` must outlive the transfer. */
void http_easy_set_body(CURL *easy, const void *data, size_t size);

/* Appends the line that is `start` and then `value`, unless `value` is NULL. A control character becomes '?',
 * so that no value can add a line. */
struct curl_slist *http_easy_add_header(struct curl_slist *headers, const char *start, const char *value);
/* The headers of a request to a server or a worker: its key, our version of the protocol, and a body of plain
 * bytes. */
struct curl_slist *http_easy_binary_headers(const char *token);
/* The version of the protocol that the server or worker which answered speaks. It is 0 for a failure without
 * the header, which may have come from a load balancer. */
int http_easy_peer_protocol(CURL *easy);
void http_easy_free_headers(struct curl_slist **headers);
