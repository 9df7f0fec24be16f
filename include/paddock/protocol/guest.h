/* What the worker and the guest agree on. Every connection starts with a frame from the guest:
 *
 *     {token, type: "control", version, commands}
 *         each command is {id, interactive, seconds_left, max_output_bytes, service}
 *     {token, type: "stream", call}        the worker answers with the request, then only copies bytes
 *     {token, type: "proxy", command_id}   what follows is a client's connection to the proxy
 *     {token, type: "listen"}              the proxy gets this connection, and a listener in the sandbox
 *
 * On the control connection, which lasts as long as the worker's process:
 *
 *     worker   {op: "run", id, argv, env, ...} and standard input
 *              {op: "cancel", id}; {op: "ack", id, seq}
 *              {op: "truncate", id}, which version 1 lacks
 *              {op: "trust", authority, files} and the host's authorities, before an inspected command
 *              {op: "stdin" | "signal" | "resize" | "pid", call, id, ...}
 *              {op: "stream", call, to_port}
 *              {op: "alone", call}, whose reply is an error unless the guest is the only process
 *     guest    {type: "output", id, seq, stream} and bytes
 *              {type: "exit", id, seq, state, ...}
 *              {type: "ready", id, seq}, when a service's port answers
 *              {type: "reply", call, pid | error}
 *
 * A `run` with `cell` is one for a kernel, and its data is the code. Its output has a third stream, `result`,
 * and its exit has `cell: {fresh, lost, execution_count}`. {op: "end_context", call, context, epoch} kills a
 * kernel.
 *
 * The guest keeps output and exits until they are acknowledged, and sends them again to the next worker. */
#pragma once

#include "paddock/base/memory.h"

#include <stdbool.h>
#include <stdint.h>
#include <sys/param.h>

/* Raise it whenever the guest changes, so that running sandboxes get the new one when they are next idle.
 * Until then the worker must go on serving theirs. A guest that names no version speaks 1. */
#define GUEST_VERSION 5

#define GUEST_FOLDER "/.paddock"
#define GUEST_PROGRAM GUEST_FOLDER "/guest"
#define GUEST_SOCKET_NAME "worker.sock"
#define GUEST_SOCKET GUEST_FOLDER "/socket/" GUEST_SOCKET_NAME
/* Holds an int64_t: the microseconds for which the worker has had the sandbox frozen. It is written before
 * each thaw, and is missing until the first. */
#define GUEST_FROZEN_NAME "frozen"
#define GUEST_FROZEN GUEST_FOLDER "/socket/" GUEST_FROZEN_NAME
#define GUEST_TRUST_FOLDER GUEST_FOLDER "/trust"
#define GUEST_TRUST_AUTHORITY GUEST_TRUST_FOLDER "/authority.pem"
#define GUEST_TRUST_BUNDLE GUEST_TRUST_FOLDER "/bundle.pem"
#define GUEST_TRUST_JAVA GUEST_TRUST_FOLDER "/bundle.jks"
#define GUEST_TRUST_APT GUEST_TRUST_FOLDER "/apt.conf"
#define GUEST_TRUST_WGET GUEST_TRUST_FOLDER "/wgetrc"
/* JSON: {token, capture, strict, pids, uid, gid, user, home} */
#define GUEST_VARIABLE "PADDOCK_GUEST"

#define GUEST_HOSTNAME "paddock"
#define GUEST_PROXY_PORT 3128
#define GUEST_RESOLVER "127.0.0.11"
#define GUEST_RESOLV_CONF "nameserver " GUEST_RESOLVER "\n"
/* 127.128.0.0/9: the addresses that the guest gives to names. TCP to any of them arrives at the proxy's port.
 */
#define GUEST_STAND_INS 0x7f800000U
#define GUEST_STAND_IN_MASK 0xff800000U
/* 127.0.0.12. While the proxy has a listener there, it gets the connections to 127.0.0.1 on its port. */
#define GUEST_PROXY_LISTENER 0x7f00000cU

/* The address is in host order. */
static inline bool guest_is_stand_in(uint32_t address)
{
    return (address & GUEST_STAND_IN_MASK) == GUEST_STAND_INS;
}

#define GUEST_COMMANDS_MAX 256      /* at once */
#define GUEST_HELPERS_MAX 64        /* file calls being served at once */
#define GUEST_FRAME_MAX (32 * MIB)  /* to the guest */
#define GUEST_CHUNK_MAX (64 * KIB)  /* of output, read at once */
#define GUEST_PIECE_MAX (256 * KIB) /* of output in one event */
#define GUEST_TAIL_SIZE (64 * KIB)  /* kept from the end of output that passed its cap */
/* Of one cell: how many things it may display, and their size as text or as json_weight gives it. */
#define GUEST_RESULTS_MAX 1000
#define GUEST_RESULT_BYTES_MAX (16 * MIB)
#define GUEST_RESULT_DEPTH_MAX                                                                               \
    50 /* of one form. Clients' JSON parsers give up at 64 levels, or some hundreds */
#define GUEST_EXCEPTION_MAX (48 * KIB)
#define GUEST_DEAD_KERNEL "DeadKernel" /* the exception of a cell whose kernel ended */
/* A command's pipes are not read while this much is unacknowledged. Its tail and exit come on top. */
#define GUEST_WINDOW_EVENTS 8
#define GUEST_WINDOW_BYTES (4 * MIB) /* of all commands together */

/* The most output in one event of a command with this cap. A window of them may still arrive after the
 * command was told to truncate, so they are large only where the cap is. */
static inline size_t guest_piece_size(long long cap)
{
    return MIN(MAX((size_t)cap / 64, GUEST_CHUNK_MAX), GUEST_PIECE_MAX);
}
