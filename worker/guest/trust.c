#include "worker/guest/trust.h"

#include "paddock/base/file.h"
#include "paddock/base/json.h"
#include "paddock/protocol/guest.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <sodium/utils.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define FILE_MAX MIB
#define ALL_MAX (3 * MIB)
#define BEGIN "-----BEGIN CERTIFICATE-----"
#define END "-----END CERTIFICATE-----"
#define PUBLIC_ROOTS GUEST_TRUST_FOLDER "/public.pem"
#define DRAFT GUEST_TRUST_FOLDER "/draft"

static const char *const system_bundles[] = {"/etc/ssl/certs/ca-certificates.crt",
                                             "/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/ca-bundle.pem",
                                             "/etc/ssl/cert.pem"};

static json_t *named;     /* the files that the image's variables name */
static char *written_for; /* the state of the sources, when the lists were last written */

/* A command may have left anything at the path. */
static bool is_bundle(const char *path, struct stat *status)
{
    return !stat(path, status) && S_ISREG(status->st_mode) && status->st_size &&
           status->st_size <= (off_t)FILE_MAX && status->st_mode & S_IROTH;
}

static const char *system_bundle(void)
{
    struct stat status;
    for (size_t i = 0; i < COUNT(system_bundles); i++)
        if (is_bundle(system_bundles[i], &status))
            return system_bundles[i];
    return PUBLIC_ROOTS;
}

static bool save(const char *path, const void *data, size_t size)
{
    unlink(DRAFT);
    AUTO_CLOSE int fd = open(DRAFT, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0644);
    return fd >= 0 && !file_write_all(fd, data, size) && !rename(DRAFT, path);
}

static bool save_text(const char *path, const char *text)
{
    return save(path, text, strlen(text));
}

struct lists {
    struct evbuffer *pem, *java;
    uint32_t count;
};

static void add_number(struct evbuffer *out, uint32_t number)
{
    evbuffer_add(out, &(uint32_t){htonl(number)}, sizeof number);
}

/* An entry of a Java key store: its kind, a name, a time, the certificate's type and its bytes. */
static void add_certificate(struct lists *lists, const char *base64, size_t size)
{
    AUTO_FREE unsigned char *der = xcalloc(size + 1);
    size_t der_size;
    if (sodium_base642bin(der, size, base64, size, " \r\n", &der_size, NULL,
                          sodium_base64_VARIANT_ORIGINAL) ||
        !der_size)
        return;
    evbuffer_add_printf(lists->pem, BEGIN "%.*s" END "\n", (int)size, base64);
    add_number(lists->java, 2);
    evbuffer_add(lists->java, "\0\6", 2);
    evbuffer_add_printf(lists->java, "%06u", lists->count++);
    evbuffer_add(lists->java, "\0\0\0\0\0\0\0\0\0\5X.509", 15);
    add_number(lists->java, (uint32_t)der_size);
    evbuffer_add(lists->java, der, der_size);
}

static void add_file(struct lists *lists, const char *path)
{
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    AUTO_FREE char *text = xcalloc(FILE_MAX + 1);
    if (fd < 0 || file_read_all(fd, text, FILE_MAX) < 0)
        return;
    for (const char *start = text, *end;
         (start = strstr(start, BEGIN)) && (end = strstr(start += strlen(BEGIN), END)) &&
         evbuffer_get_length(lists->pem) < ALL_MAX;
         start = end)
        add_certificate(lists, start, (size_t)(end - start));
}

/* A key store ends with a digest, which is checked only by a program that has been given the store's
 * password. */
static bool write_lists(const json_t *sources)
{
    struct lists lists = {must(evbuffer_new()), must(evbuffer_new()), 0};
    for (size_t i = 0; i < json_array_size(sources); i++)
        add_file(&lists, json_string_value(json_array_get(sources, i)));
    evbuffer_prepend(lists.java, (uint32_t[]){htonl(0xfeedfeed), htonl(2), htonl(lists.count)},
                     3 * sizeof(uint32_t));
    evbuffer_add(lists.java, (char[20]){0}, 20);
    bool saved = save(GUEST_TRUST_BUNDLE, evbuffer_pullup(lists.pem, -1), evbuffer_get_length(lists.pem)) &&
                 save(GUEST_TRUST_JAVA, evbuffer_pullup(lists.java, -1), evbuffer_get_length(lists.java)) &&
                 save_text(GUEST_TRUST_APT, "Acquire::https::CaInfo \"" GUEST_TRUST_BUNDLE "\";\n") &&
                 save_text(GUEST_TRUST_WGET, "ca_certificate = " GUEST_TRUST_BUNDLE "\n");
    evbuffer_free(lists.pem);
    evbuffer_free(lists.java);
    return saved;
}

void trust_refresh(void)
{
    if (!named)
        return;
    json_auto_t *wanted = must(json_pack("[s,s]", GUEST_TRUST_AUTHORITY, system_bundle()));
    json_auto_t *sources = json_array(), *states = json_array();
    size_t i;
    json_t *source;
    json_array_extend(wanted, named);
    json_array_foreach (wanted, i, source) {
        struct stat status;
        if (json_lists(sources, json_string_value(source)) || !is_bundle(json_string_value(source), &status))
            continue;
        json_array_append(sources, source);
        json_array_append_new(states, json_pack("[O,I,I]", source, (json_int_t)status.st_ctim.tv_sec,
                                                (json_int_t)status.st_ctim.tv_nsec));
    }
    AUTO_FREE char *state = json_print(states);
    if ((written_for && !strcmp(state, written_for)) || !write_lists(sources))
        return;
    free(written_for);
    written_for = TAKE(state);
}

void trust_set(const struct frame *order)
{
    json_decref(named);
    named = json_incref(json_get(order->head, "files"));
    free(TAKE(written_for));
    save_text(GUEST_TRUST_AUTHORITY, json_str(order->head, "authority"));
    if (!strcmp(system_bundle(), PUBLIC_ROOTS))
        save(PUBLIC_ROOTS, order->data, order->size);
}
