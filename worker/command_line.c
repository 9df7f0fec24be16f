#include "worker/command_line.h"

#include "paddock/base/file.h"
#include "paddock/base/json.h"
#include "paddock/base/memory.h"
#include "paddock/base/options.h"
#include "paddock/net/plaintext.h"
#include "worker/base/settings.h"
#include "worker/control/identity.h"
#include "worker/runtime/cgroup.h"

#include <libgen.h>
#include <string.h>

#define USAGE                                                                                                \
    "Usage: paddock-worker --server URL [OPTION]...\n\nRuns this host's sandboxes, as root. They outlive "   \
    "it, and the next worker adopts them."

static char state_dir[PATH_MAX], guest[PATH_MAX], *key, *enrolment_token;

static const struct option_spec options[] = {
    {"state-dir", "PADDOCK_STATE_DIR", "DIR", "where images and the scopes' disks are kept",
     .text = &settings.state_dir},
    {"server", "PADDOCK_SERVER", "URL", "a server; repeat it for each", .list = &settings.servers},
    {NULL, "PADDOCK_WORKER_KEY", NULL, "this worker's key", .text = &settings.key},
    {NULL, "PADDOCK_ENROLMENT_TOKEN", NULL, "with no key, it enrols itself with this, once",
     .text = &settings.enrolment_token},
    {"name", "PADDOCK_WORKER_NAME", "NAME", "the name to enrol under, if not the host's",
     .text = &settings.name},
    {"listen", "PADDOCK_LISTEN", "ADDRESS:PORT", "where servers call; port 0 takes a free one",
     .text = &settings.listen},
    {"url", "PADDOCK_WORKER_URL", "URL", "how servers reach this worker, if not at the address of --listen",
     .text = &settings.url},
    {"tls-certificate", "PADDOCK_TLS_CERTIFICATE", "FILE",
     "serve TLS with this PEM chain; off loopback it otherwise makes its own",
     .text = &settings.tls_certificate},
    {"tls-key", "PADDOCK_TLS_KEY", "FILE", "its private key", .text = &settings.tls_key},
    {"ca-file", "PADDOCK_CA_FILE", "FILE", "the authorities that sign the servers' certificates",
     .text = &settings.ca_file},
    {"allow-plaintext", "PADDOCK_ALLOW_PLAINTEXT", NULL, "use HTTP without TLS off loopback too",
     .flag = &settings.allow_plaintext},
    {"runtime", "PADDOCK_RUNTIME", "PROGRAM", "runc, crun or runsc, by name or path",
     .text = &settings.runtime},
    {"guest", "PADDOCK_GUEST_PROGRAM", "FILE", "paddock-guest, if it is not beside this program",
     .text = &settings.guest},
    {"cgroup", "PADDOCK_CGROUP", "PATH", "the cgroup to put sandboxes under; without it the runtime chooses",
     .text = &settings.cgroup},
    {"capacity", "PADDOCK_CAPACITY", "COUNT", "how many sandboxes may run at once",
     .number = &settings.capacity, .min = 1, .max = 4000},
    {"pool", "PADDOCK_POOL", "COUNT", "the fewest blank sandboxes kept ready of each kind that is in demand",
     .number = &settings.pool, .max = 200},
    {"pool-burst", "PADDOCK_POOL_BURST", "COUNT",
     "how many more the pool may keep, in all, after scopes found none", .number = &settings.pool_burst,
     .max = 1000},
    {"reserve-disks", "PADDOCK_RESERVE_DISKS", NULL,
     "take each disk's whole size from the host, so that a full host harms no running sandbox",
     .flag = &settings.reserve_disks},
    {"save-on-stop", "PADDOCK_SAVE_ON_STOP", "SECONDS",
     "on SIGTERM, take up to this long to stop every sandbox and save its scope; 0 leaves them running",
     .number = &settings.save_on_stop, .max = 86400},
    {"waive", "PADDOCK_WAIVE", "ITEM", "run without memory, swap, cpu, pids, seccomp or tproxy; repeatable",
     .list = &settings.waived},
    {"pin", "PADDOCK_PINS", "NAME=ADDRESS:PORT[@TENANT[+TENANT]...]",
     "send allowed connections for NAME to this address", .list = &settings.pins},
    {"block", "PADDOCK_BLOCKS", "CIDR", "public addresses that no sandbox may reach, such as the fleet's own",
     .list = &settings.blocks},
    {"nameserver", "PADDOCK_NAMESERVERS", "ADDRESS[:PORT]",
     "resolve sandboxes' names here, in place of resolv.conf", .list = &settings.nameservers},
    {"resolv-conf", "PADDOCK_RESOLV_CONF", "FILE", "where to find name servers",
     .text = &settings.resolv_conf},
    {"egress-ca-file", "PADDOCK_EGRESS_CA_FILE", "FILE",
     "more authorities, in PEM, for the hosts that the proxy verifies", .text = &settings.egress_ca_file},
    {"check", NULL, NULL, "start a trial sandbox, say what this host lacks, and exit",
     .flag = &settings.check},
    {"stop-sandboxes", NULL, NULL, "stop every sandbox of the state folder, and exit",
     .flag = &settings.stop_sandboxes},
    {0},
};

static int check_servers(struct error *err)
{
    size_t i;
    json_t *server;
    if (!json_array_size(settings.servers))
        return fail(err, "invalid_request", "give --server URL, or set PADDOCK_SERVER");
    json_array_foreach (settings.servers, i, server) {
        AUTO_FREE char *copy = xstrdup(json_string_value(server));
        char *url = options_trim(copy);
        bool plain = !strncasecmp(url, "http://", 7);
        if ((!plain && strncasecmp(url, "https://", 8) != 0) || strchr(url, '@'))
            return fail(err, "invalid_request",
                        "--server must start with http:// or https://, and hold no password");
        if (!plaintext_permits_url(url))
            return fail(err, "invalid_request",
                        "%s would get the worker's key unencrypted; use https://, or --allow-plaintext", url);
        for (size_t end = strlen(url); url[end - 1] == '/';)
            url[--end] = '\0';
        json_string_set(server, url);
    }
    return 0;
}

/* The programs that the worker runs have no use for it. Returns a copy, or NULL if it is empty. */
static char *take_secret(const char *variable, const char *value)
{
    char *copy = value && *value ? xstrdup(value) : NULL;
    unsetenv(variable);
    return copy;
}

static int check_waivers(struct error *err)
{
    json_auto_t *known = json_pack("[ssssss]", "memory", "swap", "cpu", "pids", "seccomp", "tproxy");
    for (size_t i = 0; i < json_array_size(settings.waived); i++) {
        const char *item = json_string_value(json_array_get(settings.waived, i));
        if (!json_lists(known, item))
            return fail(err, "invalid_request",
                        "--waive takes memory, swap, cpu, pids, seccomp or tproxy, not \"%s\"", item);
    }
    return 0;
}

static int find_paths(struct error *err)
{
    char own[PATH_MAX];
    if (!realpath("/proc/self/exe", own))
        return fail_errno(err, "find this program");
    const char *program = settings.guest ? settings.guest : PATH("%s/paddock-guest", dirname(own));
    if (!settings.stop_sandboxes && !realpath(program, guest))
        return fail_errno(err, "find %s, which --guest can name", program);
    settings.guest = guest;
    if (settings.check)
        return 0;
    if (file_make_folder(settings.state_dir, 0700, err))
        return -1;
    if (!realpath(settings.state_dir, state_dir))
        return fail_errno(err, "find %s", settings.state_dir);
    settings.state_dir = state_dir;
    return 0;
}

int command_line_parse(int argc, char **argv, struct error *err)
{
    int arguments = options_parse(USAGE, options, argc, argv, err);
    if (arguments)
        return arguments < 0 ? -1
                             : fail(err, "invalid_request", "unexpected argument %s; see --help", argv[0]);
    settings.key = key = take_secret("PADDOCK_WORKER_KEY", settings.key);
    settings.enrolment_token = enrolment_token =
        take_secret("PADDOCK_ENROLMENT_TOKEN", settings.enrolment_token);
    plaintext_allowed = settings.allow_plaintext;
    if (!settings.check && !settings.stop_sandboxes && (check_servers(err) || identity_check(err)))
        return -1;
    if (settings.cgroup &&
        (*settings.cgroup != '/' || !strncmp(settings.cgroup, CGROUP_MOUNT, strlen(CGROUP_MOUNT))))
        return fail(err, "invalid_request",
                    "--cgroup must be a path as /proc/self/cgroup shows them, such as /paddock");
    return check_waivers(err) ? -1 : find_paths(err);
}

void command_line_free(void)
{
    json_decref(TAKE(settings.servers));
    json_decref(TAKE(settings.waived));
    json_decref(TAKE(settings.pins));
    json_decref(TAKE(settings.blocks));
    json_decref(TAKE(settings.nameservers));
    free(TAKE(key));
    free(TAKE(enrolment_token));
}
