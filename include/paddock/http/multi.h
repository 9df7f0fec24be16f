/* Runs libcurl's transfers on the event loop. Each of these has its own connections and cache of names. */
#pragma once

#include <curl/curl.h>

/* `on_done` gets the transfer's CURLOPT_PRIVATE, and must call http_multi_remove. */
struct http_multi *http_multi_new(long connections, void (*on_done)(void *transfer, CURLcode result));
/* Every transfer must have been removed. */
void http_multi_free(struct http_multi *multi);
void http_multi_add(struct http_multi *multi, CURL *easy);
void http_multi_remove(struct http_multi *multi, CURL *easy);
