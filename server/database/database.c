#include "server/database/database.h"

#include "paddock/base/error_json.h"
#include "paddock/base/file.h"
#include "paddock/base/id.h"
#include "paddock/base/json.h"
#include "paddock/base/log.h"
#include "paddock/base/loop.h"
#include "paddock/base/schema.h"
#include "paddock/net/database_url.h"
#include "paddock/net/resolver.h"
#include "server/base/fair_queue.h"
#include "server/base/large_json.h"
#include "server/database/postgres.h"

#include <string.h>

#define OUTAGE_PATIENCE_SECONDS 2 /* how long requests wait for the first connection to come back */
#define QUERY_TRIES 5
#define BATCH_MAX 16 /* each takes two of the 64 subtransactions that PostgreSQL tracks cheaply */
#define BATCH_MS 20
#define BATCH_REQUEST_MAX (4 * KIB)

struct query {
    struct fair_queue_item item; /* first, so that an item can be cast to its query */
    const char *function;
    char *request;
    void *data;
    size_t size;
    int tries;
    bool may_batch;
    struct query *next; /* in its batch; the first query holds the lane's turn */
    database_done *done;
    void *arg;
};

struct connection {
    struct postgres *postgres;
    struct query *query;
    bool usable, prepared;
};

static struct database_settings settings;
static struct connection *pool;
static struct fair_queue waiting = FAIR_QUEUE_INITIALIZER(waiting);
static struct postgres *listener;
static char *listen_statement;
static struct timer *pump, *starter;
static TAILQ_HEAD(, fair_queue_item) overflow = TAILQ_HEAD_INITIALIZER(overflow);
static double down_since;
static bool refused;
static struct database_topic_events topic_events;
static database_poke *on_poke;

static const struct error unavailable = {"database_unavailable",
                                         "The server cannot reach its database. Try again shortly."};
static const struct error timeout = {"database_timeout",
                                     "The request took the database too long, and was undone. Try again."};
static const struct error refusal = {"internal",
                                     "The database refused the request. The server's log says why."};

static void finish(struct query *query, const struct error *err, const struct result *result)
{
    fair_queue_done(&query->item);
    if (query->done)
        query->done(query->arg, err, result ? result : &(struct result){0});
    free(query->request);
    free(query->data);
    free(query);
}

static void fail_batch(struct query *first, const struct error *err)
{
    for (struct query *query; (query = first);) {
        first = query->next;
        finish(query, err, NULL);
    }
}

/* The request of api.calls. */
static char *print_batch(const struct query *first)
{
    char *text = NULL;
    size_t size;
    FILE *out = must(open_memstream(&text, &size));
    fprintf(out, "{\"ms\":%d,\"calls\":[", BATCH_MS);
    for (const struct query *query = first; query; query = query->next) {
        fputs(query->request, out);
        fputs(query->next ? "," : "]}", out);
    }
    fclose(out);
    return must(text);
}

static void send_query(struct connection *connection, struct query *query)
{
    AUTO_FREE char *batch = query->next ? print_batch(query) : NULL;
    const char *function = batch ? "calls" : query->function;
    const char *sql = connection->prepared ? function : PATH("select * from api.%s($1, $2)", function);
    connection->query = query;
    query->tries++;
    postgres_send(connection->postgres, sql, connection->prepared, 2,
                  (const char *[]){batch ? batch : query->request, query->data}, (int[]){0, (int)query->size},
                  (int[]){0, 1});
}

static struct query *query_new(const char *function, json_t *request, database_done *done, void *arg)
{
    struct query *query = xcalloc(sizeof *query);
    *query = (struct query){.function = function, .request = json_print(request), .done = done, .arg = arg};
    json_decref(request);
    return query;
}

static bool is_up(void)
{
    for (long i = 0; pool && i < settings.connections; i++)
        if (pool[i].usable)
            return true;
    return false;
}

/* Adds to a query those that wait right behind it in its lane, if they may share its transaction. */
static struct query *gather_batch(struct query *first)
{
    struct query *last = first;
    for (int count = 1; first->may_batch && count < BATCH_MAX; count++) {
        const struct query *behind = (struct query *)fair_queue_peek(&first->item);
        if (!behind || !behind->may_batch)
            break;
        last = last->next = (struct query *)fair_queue_take_along(&first->item);
    }
    return first;
}

/* The first idle connection is always preferred, since it is the likeliest to have its plans cached. */
static void start_queries(void)
{
    size_t share = (settings.connections + 1) / 2;
    struct fair_queue_item *item;
    for (long i = 0; pool && i < settings.connections; i++) {
        if (!pool[i].usable || pool[i].query)
            continue;
        if (!(item = fair_queue_take(&waiting, share)))
            return;
        send_query(&pool[i], gather_batch((struct query *)item));
    }
}

static void on_starter(void *arg)
{
    start_queries();
}

/* Fails the queries that found their lane full and, once an outage has lasted too long, all the others. */
static void fail_hopeless(void *arg)
{
    struct fair_queue_item *item;
    while ((item = TAILQ_FIRST(&overflow))) {
        TAILQ_REMOVE(&overflow, item, link);
        finish((struct query *)item,
               &(struct error){"rate_limited", "Too many of the tenant's requests are waiting. Slow down."},
               NULL);
    }
    if (is_up())
        return;
    double patience = pool ? down_since + OUTAGE_PATIENCE_SECONDS - loop_now() : 0;
    if (patience > 0)
        timer_set(pump, patience);
    while (patience <= 0 && (item = fair_queue_take(&waiting, SIZE_MAX)))
        finish((struct query *)item, &unavailable, NULL);
}

static void enqueue(const char *lane, struct query *query)
{
    if (!pump) {
        finish(query, &unavailable, NULL);
        return;
    }
    bool added = fair_queue_add(&waiting, lane, &query->item);
    if (!added)
        TAILQ_INSERT_TAIL(&overflow, &query->item, link);
    if (!added || !is_up())
        timer_set(pump, 0);
    if (query->may_batch)
        timer_set(starter, 0); /* after the other requests that this turn of the loop reads */
    else
        start_queries();
}

void database_call(const char *lane, const char *function, json_t *request, const void *data, size_t size,
                   database_done *done, void *arg)
{
    struct query *query = query_new(function, request, done, arg);
    if (data)
        query->data = memcpy(must(malloc(size + 1)), data, query->size = size);
    enqueue(lane, query);
}

void database_call_batched(const char *tenant_id, json_t *request, database_done *done, void *arg)
{
    struct query *query = query_new("call", request, done, arg);
    query->may_batch = strlen(query->request) <= BATCH_REQUEST_MAX;
    enqueue(tenant_id, query);
}

/* `address` is "KEY_ID:URL". A poke only saves time, so a bad one does not fail a call that has committed. */
static void pass_poke(char *address, json_t *policy)
{
    const char *key_id = strsep(&address, ":");
    if (strlen(key_id) == ID_SIZE - 1 && address && *address)
        on_poke(key_id, address, policy);
    else
        log_error("the database asked for a poke that lacks a worker's key or URL");
}

/* Passes on what a committed transaction asked for with paddock.effect. */
static void pass_effects(const struct result *result)
{
    AUTO_FREE char *copy = result->effects ? xstrdup(result->effects) : NULL;
    for (char *rest = copy, *effect; (effect = strsep(&rest, " "));) {
        if (!strncmp(effect, "poke:", 5))
            pass_poke(effect + 5, result->poke_policy);
        else if (*effect)
            topic_events.on_changed(effect);
    }
}

static void deliver(struct query *query, const json_t *answer, const void *data, size_t size)
{
    struct error err = {"invalid_request",
                        "A stored value holds a number that is too large for the server to read."};
    struct result result;
    if (!answer) {
        finish(query, &err, NULL);
    } else if (result_parse(answer, &result, &err)) {
        log_error("api.%s: %s", query->function, err.detail);
        finish(query, &refusal, NULL);
    } else {
        result.data = data;
        result.size = size;
        pass_effects(&result);
        finish(query, error_from_json(result.more, &err) ? &err : NULL, &result);
    }
}

static void on_parsed(void *arg, const struct large_json_parsed *parsed)
{
    struct query *query = arg;
    deliver(query, parsed->value, query->data, query->size);
    start_queries();
}

/* While a large answer is being parsed, its query still counts as under way in its lane. */
static void take_row(struct query *query, const PGresult *rows, int row)
{
    /* Binary jsonb is a version byte, then the text. */
    const char *text = PQgetvalue(rows, row, 0) + 1, *data = PQgetvalue(rows, row, 1);
    size_t length = PQgetlength(rows, row, 0) - 1, size = PQgetlength(rows, row, 1);
    if (length <= LARGE_JSON_PARSE || PQgetisnull(rows, row, 0)) {
        json_auto_t *answer = PQgetisnull(rows, row, 0) ? NULL : json_loadb(text, length, 0, NULL);
        deliver(query, answer, data, size);
        return;
    }
    struct evbuffer *copy = must(evbuffer_new());
    evbuffer_add(copy, text, length);
    free(query->data);
    query->data = memcpy(must(malloc(size + 1)), data, query->size = size);
    large_json_parse(fair_queue_lane(&query->item), copy, 0, SIZE_MAX, on_parsed, query);
    evbuffer_free(copy);
}

/* Returns to their lane the queries that api.calls did not get to, in their original order. */
static void put_back(const struct query *first, struct query *rest)
{
    struct query *queries[BATCH_MAX];
    size_t count = 0;
    for (struct query *query; (query = rest); rest = TAKE(query->next))
        queries[count++] = query;
    while (count)
        fair_queue_put_back(&first->item, &queries[--count]->item);
}

static void take_rows(struct connection *connection, struct query *first, const PGresult *rows)
{
    int count = PQntuples(rows);
    struct query *last = first;
    for (int row = 1; row < count; row++)
        last = last->next;
    if (count && last->next)
        last->next->may_batch = false; /* it may be the one that failed */
    put_back(first, TAKE(last->next));
    if (!count) {
        send_query(connection, first);
        return;
    }
    fair_queue_hand_over(&first->item, &last->item);
    for (int row = 0; row < count; row++) {
        struct query *query = first;
        first = TAKE(query->next);
        take_row(query, rows, row);
    }
}

/* A deadlock, or one of the two ways in which a call fails when `paddock migrate` replaces a routine under
 * it. */
static bool is_worth_repeating(const char *sqlstate)
{
    return !strcmp(sqlstate, "40P01") || !strcmp(sqlstate, "XX000") || !strcmp(sqlstate, "42883");
}

/* What a client is told of a failed statement. PostgreSQL's manual lists the states. */
static const struct error *error_of_state(const char *sqlstate)
{
    static const struct {
        const char *prefix;
        const struct error *error;
    } meanings[] = {
        {"57014", &timeout},     /* statement_timeout, or a cancel */
        {"55P03", &timeout},     /* lock_timeout */
        {"40", &timeout},        /* a deadlock or a serialization failure */
        {"08", &unavailable},    /* the connection failed */
        {"25006", &unavailable}, /* a standby */
        {"53", &unavailable},    /* no disk or memory */
        {"57", &unavailable},    /* a shutdown */
        {"58", &unavailable},    /* failed I/O */
    };
    for (size_t i = 0; i < COUNT(meanings); i++)
        if (!strncmp(sqlstate, meanings[i].prefix, strlen(meanings[i].prefix)))
            return meanings[i].error;
    return &refusal; /* a bug of ours */
}

static void on_failure(struct connection *connection, struct query *query, const PGresult *rows)
{
    const char *field = PQresultErrorField(rows, PG_DIAG_SQLSTATE), *state = field ? field : "08000";
    const char *message = PQresultErrorField(rows, PG_DIAG_MESSAGE_PRIMARY);
    if (is_worth_repeating(state) && query->tries < QUERY_TRIES) {
        send_query(connection, query); /* it was rolled back whole */
        return;
    }
    log_fields("error",
               json_pack("{s:s,s:s?}", "sqlstate", state, "where", PQresultErrorField(rows, PG_DIAG_CONTEXT)),
               "api.%s: %s", query->function, message ? message : "failed");
    const struct error *err = error_of_state(state);
    if (!strcmp(state, "25006") || (err != &refusal && !connection->usable))
        postgres_reset(connection->postgres, "it cannot take writes");
    fail_batch(query, err);
}

static void on_result(void *arg, const PGresult *rows)
{
    struct connection *connection = arg;
    struct query *query = TAKE(connection->query);
    if (!rows) {
        if (connection->usable)
            down_since = loop_now();
        connection->usable = connection->prepared = false;
        timer_set(pump, 0);
        fail_batch(query, &unavailable);
    } else if (PQresultStatus(rows) == PGRES_TUPLES_OK) {
        take_rows(connection, query, rows);
    } else {
        on_failure(connection, query, rows);
    }
    start_queries();
}

static void on_listener_connected(void *arg)
{
    postgres_send(listener, listen_statement, false, 0, NULL, NULL, NULL);
}

static void on_listener_result(void *arg, const PGresult *rows)
{
    if (rows)
        topic_events.on_listening();
}

static int check_hello(const struct error *failure, const json_t *hello, struct error *err)
{
    json_int_t version = json_int(hello, "version");
    if (failure)
        return fail(err, "internal",
                    "the database has no Paddock schema, or this login may not use it; run `paddock init`, "
                    "and use the URL that it writes");
    if (version > schema_version)
        return fail(
            err, "internal",
            "the database's schema is version %lld, newer than this program's %d; upgrade the program",
            version, schema_version);
    if (version < schema_version)
        return fail(err, "internal",
                    "the database's schema is version %lld, and this program needs %d; run `paddock migrate`",
                    version, schema_version);
    if (strcmp(json_str(hello, "routines"), schema_routines) != 0)
        return fail(
            err, "internal",
            "the database's routines are not this program's; run `paddock migrate` of the same release");
    return 0;
}

/* What api.hello says of a connection. */
struct session {
    const char *channel; /* on which servers notify each other */
    bool prepared;       /* each function in `api` is a prepared statement on it */
};

static int parse_session(const json_t *hello, struct session *session, struct error *err)
{
    int prepared, privileged;
    if (json_parse(hello, "the database's greeting", err, "{s:s,s:b,s:b}", "channel", &session->channel,
                   "prepared", &prepared, "privileged", &privileged))
        return -1;
    session->prepared = prepared;
    if (privileged)
        return fail(err, "internal",
                    "PADDOCK_DATABASE_URL names an administrator; use the server's own login, which `paddock "
                    "init` makes");
    return 0;
}

static void on_hello(void *arg, const struct error *failure, const struct result *result)
{
    struct connection *connection = arg;
    struct session session;
    struct error err;
    if (failure == &unavailable || failure == &timeout)
        return;
    if (check_hello(failure, result->more, &err) || parse_session(result->more, &session, &err)) {
        if (!refused)
            log_error("%s", err.detail);
        refused = true;
        event_base_loopbreak(loop);
        return;
    }
    connection->usable = true;
    connection->prepared = session.prepared;
    if (listener)
        return;
    listen_statement = xprintf("listen %s", session.channel);
    listener = postgres_new(
        settings.listen_url ? settings.listen_url : settings.url,
        &(struct postgres_events){on_listener_connected, on_listener_result, topic_events.on_notification},
        NULL);
}

static void on_connected(void *arg)
{
    struct connection *connection = arg;
    json_t *request = json_pack("{s:i}", "backend", postgres_backend(connection->postgres));
    send_query(connection, query_new("hello", request, on_hello, connection));
}

void database_on_topics(const struct database_topic_events *events)
{
    topic_events = *events;
}

void database_on_poke(database_poke *handler)
{
    on_poke = handler;
}

int database_open(const struct database_settings *wanted, struct error *err)
{
    if (!wanted->url)
        return fail(err, "invalid_request",
                    "PADDOCK_DATABASE_URL must be the PostgreSQL URL that `paddock init` wrote");
    if (database_url_check(wanted->url, "PADDOCK_DATABASE_URL", err) ||
        (wanted->listen_url && database_url_check(wanted->listen_url, "PADDOCK_LISTEN_DATABASE_URL", err)))
        return -1;
    settings = *wanted;
    down_since = loop_now();
    pump = timer_new(fail_hopeless, NULL);
    starter = timer_new(on_starter, NULL);
    pool = xcalloc(settings.connections * sizeof *pool);
    for (long i = 0; i < settings.connections; i++)
        pool[i].postgres =
            postgres_new(settings.url, &(struct postgres_events){on_connected, on_result, NULL}, &pool[i]);
    return 0;
}

bool database_was_refused(void)
{
    return refused;
}

void database_close(void)
{
    AUTO_FREE struct connection *closing = TAKE(pool);
    if (!closing)
        return;
    for (long i = 0; i < settings.connections; i++) {
        fail_batch(closing[i].query, &unavailable);
        postgres_free(closing[i].postgres);
    }
    fail_hopeless(NULL);
    postgres_free(listener);
    resolver_close();
    free(listen_statement);
    timer_free(TAKE(pump));
    timer_free(TAKE(starter));
}
