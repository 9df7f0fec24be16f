/* File operations, carried out inside the sandbox by a helper process that serves one call at a time.
 *
 * The request is {op, path, ...}, with the members of the public route. A path is text, or bytes in a member
 * whose name ends in _base64. Frames on the stream are small and hold no data, so that the server never has
 * to parse much of what a sandbox sends:
 *
 *     {"begin": {...}}   the request is accepted; the server sends its bytes, if any, only after this
 *     {"bytes": N}       N raw bytes follow the frame (either way)
 *     {"item": {...}}    one entry, match or event
 *     {"end": {...}}     the result. From the server: the bytes sent were all of them
 *     {"error": {...}}   a failure, at any point
 *
 *     op                       server sends             helper sends
 *     stat mkdir move delete                            end
 *     list glob grep                                    item..., end
 *     read                                              bytes... (the content), end
 *     download                                          begin {size, first, count}, bytes..., end
 *     archive_get                                       bytes..., end
 *     upload archive_put       bytes..., end            begin, then end
 *     edit {old_size}          bytes (old, new), end    begin, then end
 *     watch                    bytes...                 begin, item..., and end if the folder goes
 *
 * A watch answers each byte with an item of the type `mark`, after all the changes that came before it.
 *
 * With `once`, the call has an Idempotency-Key: mkdir, move and delete then also send `begin` and wait for
 * `end`. `begin` names the `guest`, and the server's `end` has a `stamp`; see attempt.h.
 *
 * A download's `range` is {first?, last?} or {suffix}. Its `begin` is empty if the size is not known, and has
 * no `first` if the range lies outside the file. The server never half-closes: end of file means stop. */
#pragma once

#include <jansson.h>
#include <stdbool.h>

/* Serves one request on a blocking socket. It takes over SIGALRM, SIGPIPE and the umask. Returns whether the
 * process and the socket are fit for another. */
bool files_serve(int fd, const json_t *request);
