/* paddock-server: its settings, start and end. */
#include "paddock/base/heap.h"
#include "paddock/base/log.h"
#include "paddock/base/loop.h"
#include "paddock/base/options.h"
#include "paddock/base/process.h"
#include "paddock/http/link_client.h"
#include "paddock/net/plaintext.h"
#include "server/adapters/e2b/e2b.h"
#include "server/adapters/mcp/mcp.h"
#include "server/api/commands/commands.h"
#include "server/api/shares/gateway.h"
#include "server/api/shares/share_url.h"
#include "server/api/skill_survey.h"
#include "server/base/large_json.h"
#include "server/base/offload.h"
#include "server/call/contract.h"
#include "server/call/counters.h"
#include "server/database/pubsub.h"
#include "server/database/sweeper.h"
#include "server/ingress.h"
#include "server/routes.h"
#include "server/store/collector.h"
#include "server/store/store.h"
#include "server/webhooks/courier.h"
#include "server/workers/description_cache.h"
#include "server/workers/poke.h"

#include <signal.h>
#include <unistd.h>

#define DAY (24L * 3600)
#define FOREVER (36500 * DAY)

static struct http_settings http = {
    .listen = "127.0.0.1:7420", .request_seconds = 30, .on_request = ingress_receive};
static struct database_settings database = {.connections = 8};
static struct sweeper_retention retention = {
    .output = 7 * DAY, .events = 7 * DAY, .idempotency = DAY, .egress = 90 * DAY};
static struct store_settings store = {.region = "us-east-1"};
static struct courier_settings webhooks = {.give_up_seconds = 3 * DAY};
static const char *sealing_key, *ca_file, *own_url, *public_url, *preview_domain, *user;
static json_t *origins;
static bool log_requests, print_routes;
static long grace_seconds = 2;

static const struct option_spec options[] = {
    {"listen", "PADDOCK_LISTEN", "ADDRESS:PORT", "Where to serve the API", .text = &http.listen},
    {NULL, "PADDOCK_DATABASE_URL", NULL, "The server's own login to PostgreSQL, from `paddock init`",
     .text = &database.url},
    {NULL, "PADDOCK_SEALING_KEY", NULL, "Seals secrets at rest; the same on every server",
     .text = &sealing_key},
    {NULL, "PADDOCK_LISTEN_DATABASE_URL", NULL,
     "A direct connection for LISTEN, if the other passes a transaction pooler",
     .text = &database.listen_url},
    {"connections", "PADDOCK_CONNECTIONS", "N", "Connections to PostgreSQL; one tenant uses at most half",
     .number = &database.connections, .min = 2, .max = 256},
    {"url", "PADDOCK_SERVER_URL", "URL",
     "Where workers reach this very server, so that they report to it first", .text = &own_url},
    {"preview-domain", "PADDOCK_PREVIEW_DOMAIN", "[https://]DOMAIN",
     "The wildcard domain of previews, which leads to the servers", .text = &preview_domain},
    {"public-url", "PADDOCK_PUBLIC_URL", "URL",
     "Where people reach the servers, for file links; else where the link's maker did", .text = &public_url},
    {"tls-certificate", "PADDOCK_TLS_CERTIFICATE", "FILE", "Serve TLS with this PEM chain",
     .text = &http.tls_certificate},
    {"tls-key", "PADDOCK_TLS_KEY", "FILE", "Its private key", .text = &http.tls_key},
    {"ca-file", "PADDOCK_CA_FILE", "FILE",
     "The authorities that sign workers' certificates, in place of the system's", .text = &ca_file},
    {"allow-plaintext", "PADDOCK_ALLOW_PLAINTEXT", NULL, "Waive TLS off loopback",
     .flag = &http.allow_plaintext},
    {"store", "PADDOCK_STORE", "FOLDER|URL",
     "Where snapshots are kept: a folder, or an S3 bucket's URL; the same on every server",
     .text = &store.location},
    {"store-region", "PADDOCK_STORE_REGION", "NAME", "The bucket's region", .text = &store.region},
    {NULL, "PADDOCK_STORE_ACCESS_KEY", NULL, "The bucket's access key id",
     .text = &store.credentials.access_key},
    {NULL, "PADDOCK_STORE_SECRET_KEY", NULL, "Its secret key", .text = &store.credentials.secret_key},
    {NULL, "PADDOCK_STORE_SESSION_TOKEN", NULL, "Its session token, if the key is temporary",
     .text = &store.credentials.session_token},
    {NULL, "AWS_ACCESS_KEY_ID", NULL, "The bucket's access key id, if PADDOCK_STORE_ACCESS_KEY is not set",
     .text = &store.credentials.aws_access_key},
    {NULL, "AWS_SECRET_ACCESS_KEY", NULL, "Its secret key", .text = &store.credentials.aws_secret_key},
    {NULL, "AWS_SESSION_TOKEN", NULL, "Its session token", .text = &store.credentials.aws_session_token},
    {NULL, "AWS_WEB_IDENTITY_TOKEN_FILE", NULL,
     "A file with a token that STS exchanges for the bucket's credentials",
     .text = &store.credentials.identity_file},
    {NULL, "AWS_ROLE_ARN", NULL, "The role to ask STS for", .text = &store.credentials.role},
    {NULL, "AWS_ROLE_SESSION_NAME", NULL, "The name of that session; paddock unless given",
     .text = &store.credentials.session_name},
    {NULL, "AWS_ENDPOINT_URL_STS", NULL, "Where STS is; AWS's own in the bucket's region unless given",
     .text = &store.credentials.sts_url},
    {NULL, "AWS_SHARED_CREDENTIALS_FILE", NULL,
     "A credentials file for the bucket, which is read again every two seconds",
     .text = &store.credentials.file},
    {NULL, "AWS_PROFILE", NULL, "The profile in that file, if it is not the default one",
     .text = &store.credentials.profile},
    {NULL, "AWS_CONTAINER_CREDENTIALS_FULL_URI", NULL, "A URL that gives the bucket's credentials",
     .text = &store.credentials.container_url},
    {NULL, "AWS_CONTAINER_AUTHORIZATION_TOKEN", NULL, "The Authorization header for that URL",
     .text = &store.credentials.container_token},
    {NULL, "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE", NULL,
     "A file with that header's value, which is used in its place",
     .text = &store.credentials.container_token_file},
    {"cors-origin", "PADDOCK_CORS_ORIGIN", "ORIGIN", "A web origin that may call the API; repeatable",
     .list = &origins},
    {"pin", "PADDOCK_PINS", "NAME=ADDRESS:PORT[@TENANT[+TENANT]...]",
     "Send webhooks for NAME to this address", .list = &webhooks.pins},
    {"block", "PADDOCK_BLOCKS", "CIDR", "Public addresses that no webhook may reach, such as the fleet's own",
     .list = &webhooks.blocks},
    {"nameserver", "PADDOCK_NAMESERVERS", "ADDRESS[:PORT]",
     "Resolve webhooks' names here, in place of resolv.conf", .list = &webhooks.nameservers},
    {"resolv-conf", "PADDOCK_RESOLV_CONF", "FILE", "Where to find name servers for webhooks",
     .text = &webhooks.resolv_conf},
    {"webhook-ca-file", "PADDOCK_WEBHOOK_CA_FILE", "FILE",
     "The authorities that sign webhooks' certificates, in place of the system's", .text = &webhooks.ca_file},
    {"webhook-give-up", "PADDOCK_WEBHOOK_GIVE_UP", "SECONDS",
     "How long a webhook may fail before it is disabled", .number = &webhooks.give_up_seconds, .min = 1,
     .max = FOREVER},
    {"request-seconds", "PADDOCK_REQUEST_SECONDS", "N",
     "Time for a request's headers, and again for a JSON body", .number = &http.request_seconds, .min = 1,
     .max = 3600},
    {"grace-seconds", "PADDOCK_GRACE_SECONDS", "N", "Time that requests get to finish after SIGTERM",
     .number = &grace_seconds, .max = 3600},
    {"keep-output", "PADDOCK_KEEP_OUTPUT", "SECONDS", "How long a command's output is kept",
     .number = &retention.output, .min = 1, .max = FOREVER},
    {"keep-events", "PADDOCK_KEEP_EVENTS", "SECONDS", "How long the feed's events are kept",
     .number = &retention.events, .min = 1, .max = FOREVER},
    {"keep-idempotency", "PADDOCK_KEEP_IDEMPOTENCY", "SECONDS", "How long an Idempotency-Key is honoured",
     .number = &retention.idempotency, .min = 1, .max = FOREVER},
    {"keep-egress", "PADDOCK_KEEP_EGRESS", "SECONDS", "How long the network's records are kept",
     .number = &retention.egress, .min = 1, .max = FOREVER},
    {"keep-commands", "PADDOCK_KEEP_COMMANDS", "SECONDS",
     "How long commands' records are kept; 0 is for ever", .number = &retention.commands, .max = FOREVER},
    {"keep-audit", "PADDOCK_KEEP_AUDIT", "SECONDS", "How long the audit log's rows are kept; 0 is for ever",
     .number = &retention.audit, .max = FOREVER},
    {"log-requests", "PADDOCK_LOG_REQUESTS", NULL, "Log every request, not only those that fail with 5xx",
     .flag = &log_requests},
    {"user", "PADDOCK_USER", "NAME", "Become this user once the port and the certificates are open",
     .text = &user},
    {"routes", NULL, NULL, "Print the route table and exit", .flag = &print_routes},
    {0},
};

static struct http_server *server;
static struct timer *ending;
static double end_by;

static void end_when_quiet(void *arg)
{
    if (!gateway_visitor_count())
        gateway_close_all();
    if ((!call_count() && !courier_is_busy() && !gateway_visitor_count() && !http_server_has_unsent(server) &&
         !http_server_expects_request(server)) ||
        loop_now() > end_by)
        event_base_loopbreak(loop);
    else
        timer_set(ending, 0.02);
}

static void on_signal(void)
{
    if (end_by)
        return;
    log_info("stopping");
    http_server_quiesce(server);
    courier_stop(false);
    e2b_watchers_close();
    mcp_close();
    end_by = loop_now() + (double)grace_seconds;
    timer_set(ending, 0);
}

static int start(struct error *err)
{
    plaintext_allowed = http.allow_plaintext;
    if (secret_use_sealing_key(sealing_key, err) || contract_open(err) ||
        share_url_configure(preview_domain, public_url, err) ||
        link_client_open(ca_file, LARGE_JSON_PARSE, err) || database_open(&database, err) ||
        courier_open(&webhooks, err))
        return -1;
    if (store_open(&store, user, err) || offload_open(err) || !(server = http_server_open(&http, err)) ||
        (user && process_become(user, err)))
        return -1;
    if (webhooks.ca_file && access(webhooks.ca_file, R_OK)) /* libcurl reads it when it is needed */
        return fail_errno(err, "read --webhook-ca-file %s as the server's user", webhooks.ca_file);
    collector_open();
    skill_survey_open();
    ingress_allow_origins(origins);
    commands_use_url(own_url ? own_url : http_server_url(server));
    log_fields("info", json_pack("{s:s}", "url", http_server_url(server)), "listening");
    return 0;
}

/* Calls whose clients are gone may still be handing a command to its worker. That is bounded, and worth the
 * wait. */
static void stop(void)
{
    http_server_close(TAKE(server));
    courier_stop(true);
    e2b_watchers_close();
    end_by = loop_now() + 10;
    timer_set(ending, 0);
    event_base_dispatch(loop);
    collector_close();
    skill_survey_close();
    store_quiesce();
    offload_close();
    store_close();
    database_close();
    link_client_close();
    courier_close();
    sweeper_close();
    pubsub_close();
    description_cache_close();
    event_base_loop(loop, EVLOOP_NONBLOCK);
    contract_close();
    counters_close();
    timer_free(ending);
    loop_close();
}

int main(int argc, char **argv)
{
    struct error err;
    log_open("paddock-server");
    int extra =
        options_parse("Usage: paddock-server [OPTION]...\nServes Paddock's API and console. Run any number.",
                      options, argc, argv, &err);
    if (extra) {
        fprintf(stderr, "paddock-server: %s\n", extra < 0 ? err.detail : "it takes only options; see --help");
        return 2;
    }
    route_use_table(routes);
    if (print_routes) {
        route_print();
        return 0;
    }
    loop_open();
    heap_reuse_blocks(3 * MIB); /* a report of output takes blocks of up to 2 MiB */
    ending = timer_new(end_when_quiet, NULL);
    call_log_all(log_requests);
    counters_open();
    poke_open();
    pubsub_open();
    sweeper_open(&retention);
    bool failed = start(&err);
    if (failed)
        log_error("%s", err.detail);
    else
        loop_run(on_signal);
    if (failed || database_was_refused())
        return 1;
    stop();
    json_decref(origins);
    json_decref(webhooks.pins);
    json_decref(webhooks.blocks);
    json_decref(webhooks.nameservers);
    return 0;
}
